"""Which tricks and settings are best here. No test row is ever predicted or scored."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gtricks.errors import InputError, TrainingError, Unusable
from gtricks.files import write
from gtricks.recipe import Recipe
from gtricks.study.folder import StudyFolder
from gtricks.study.report import save_report, tuning_report
from gtricks.study.space import Space
from gtricks.study.study import Runs, Study, StudyObserver, crossed_score
from gtricks.study.variants import Candidates, Variants, count_parameters, with_seeds
from gtricks.train.executors import Workforce

if TYPE_CHECKING:
    from gtricks.study.search import Search, Trial

FRESH_REPLICATES = 3  # at least
_SHOWN = 8


def tune(
    recipe: Recipe,
    out: Path | str | None = None,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    max_parameters: int | None = None,
    confirm: int = 0,
    try_tricks: Candidates = (),
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
    threads: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    resume: bool = False,
    observer: StudyObserver | None = None,
) -> dict[str, Any]:
    """Search within the budget, write `best.toml`, and return what `study.json` holds."""
    from gtricks.study.search import Budget, Search  # needs the extra

    if trials is None and minutes is None:
        raise InputError("tune needs a budget: add --trials N or --minutes M")
    for option, value in (
        ("trials", trials),
        ("minutes", minutes),
        ("max-parameters", max_parameters),
        ("confirm", confirm or None),
    ):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{option} must be more than 0, not {value}")
    workforce, variants = Workforce(device, threads, jobs, ray), Variants(recipe, plugins)
    StudyFolder.check_choice(out, resume)
    variants.add(try_tricks, "--try")
    space, study = Space(variants), Study("tune", recipe, observer or StudyObserver())
    search = Search(study, space, Budget(trials or math.inf, 60 * (minutes or math.inf), max_parameters))
    search.build(space.start())
    _check_candidates(study, variants)
    if len(study.problem.splits_used) > 1:
        study.notes.append(("note", "one split's test rows are other splits' training or validation rows"))
    fixed = {
        "searched_tricks": sorted(variants.tricks),
        "tried_options": variants.settled(),
        "plugin_files": variants.code(),
        "max_parameters": max_parameters,
        "seeds": recipe.train.seeds,
    }
    with study.opened(out, resume, workforce, trials or 10**4, fixed):
        space.restore(study.result.setdefault("space", space.table()))  # a later release may have other ranges
        search.run()
        if not search.ranked():
            raise TrainingError(f"no trial ended well; the first failed thus: {search.trials[0].error}")
        leaders, runs = _confirmed(search, confirm) if confirm else _unconfirmed(search)
        best = search.trials[leaders[0]["number"]]
        _write_best(study, search.recipes[best.number], best)
        study.result |= {
            "val": best.val,
            "trial": best.number,
            "confirmed": bool(confirm),
            "leaders": leaders,
            "status": "done",
        }
        save_report(study.folder.path, tuning_report(study.result), runs)
    return study.result | {"best": str(study.folder.path / "best.toml")}


def _check_candidates(study: Study, variants: Variants) -> None:
    """One that can act neither beside the recipe's tricks nor alone would silently never be tried."""
    for name in variants.tricks.keys() - variants.recipe.tricks.keys():
        own, faults = {name, *variants.tricks[name].requires}, []
        for stack in (own, own | set(variants.recipe.tricks)):
            try:
                count_parameters(study.problem, variants.make(stack))
            except InputError as error:
                faults.append(error.reason if isinstance(error, Unusable) else error)
        if len(faults) == 2:
            raise InputError(f"{name} cannot be tried: {faults[-1]}")


def _name(trial: "Trial") -> str:
    return f"trial {trial.number}" if trial.number else "the start"


def _leaders(study: Study, trials: list["Trial"], runs: dict[str, Runs]) -> list[dict[str, Any]]:
    """Each beside the start."""
    leaders = []
    for trial in trials:
        own = runs[_name(trial)]
        gain = study.estimate([(1, own), (-1, runs["the start"])]) if trial.number and "the start" in runs else None
        low, high = gain.interval() if gain else (None, None)
        leaders.append(
            {
                "name": _name(trial),
                **trial.model_dump(include={"number", "val", "parameters", "changes"}),
                "crossed_val": crossed_score(own),
                "gain": gain and gain.mean,
                "low": low,
                "high": high,
                "epoch_seconds": statistics.median(
                    [run.summary()["epoch_seconds"] for run in own if run] or [trial.seconds]
                ),
            }
        )
    return leaders


def _finalists(search: "Search", count: int) -> list["Trial"]:
    ranked = search.ranked()
    return [trial for place, trial in enumerate(ranked) if place < count or trial.number == 0]


def _unconfirmed(search: "Search") -> tuple[list[dict[str, Any]], dict[str, Runs]]:
    study, trials = search.study, _finalists(search, _SHOWN)
    runs: dict[str, Runs] = {
        _name(trial): [study.finished(search.recipes[trial.number], each) for each in study.problem.replicates]
        for trial in trials
    }
    return _leaders(study, trials, runs), runs


def _confirmed(search: "Search", count: int) -> tuple[list[dict[str, Any]], dict[str, Runs]]:
    """The fresh seeds fall on the splits that the search used, so that they too meet no test row."""
    study, trials = search.study, _finalists(search, count)
    recipe, splits = study.problem.recipe, len(study.problem.data.splits)
    stride = splits * (max(recipe.train.seeds) // splits + 1000)
    rounds = range(1, math.ceil(FRESH_REPLICATES / len(study.problem.replicates)) + 1)
    fresh = with_seeds(recipe, [seed + stride * number for number in rounds for seed in recipe.train.seeds])
    recipes = {_name(trial): search.recipes[trial.number] for trial in trials}
    runs = study.train(recipes, study.problem.variant(fresh).replicates, test=False)
    study.result["fresh_seeds"] = fresh.train.seeds

    def merit(leader: dict[str, Any]) -> tuple[int, float]:
        return sum(map(bool, runs[leader["name"]])), study.sign * (leader["crossed_val"] or 0)

    return sorted(_leaders(study, trials, runs), key=merit, reverse=True), runs


def _write_best(study: Study, recipe: Recipe, trial: "Trial") -> None:
    train = recipe.train.model_copy(update={"threads": trial.threads})
    described = f"{recipe.name}, tuned on {recipe.data_name}: validation {study.result['metric']} {trial.val:.4f}"
    comment = "# train.threads makes the score repeat exactly. Remove it to train on every core.\n"
    write(study.folder.path / "best.toml", comment + replace(recipe, description=described, train=train).toml())
