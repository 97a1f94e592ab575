"""Which tricks help here."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from gtricks.errors import InputError, TrainingError, Unusable, suggestion
from gtricks.recipe import Recipe
from gtricks.study.designs import Contrast, Design, Mode, Stack
from gtricks.study.folder import StudyFolder
from gtricks.study.inference import verdicts
from gtricks.study.report import ablation_report, save_report
from gtricks.study.study import Runs, Study, StudyObserver, complete, crossed_score
from gtricks.study.variants import Candidates, Variants, count_parameters, listed, resized, with_seeds
from gtricks.train import Progress
from gtricks.train.executors import Workforce

DEFAULT_SEEDS = 5


def ablate(
    recipe: Recipe,
    out: Path | str | None = None,
    *,
    mode: str = "leave-one-out",
    try_tricks: Candidates = (),
    keep: str | Sequence[str] = (),
    seeds: int | None = None,
    match_parameters: bool = False,
    test: bool = False,
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
    threads: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    resume: bool = False,
    observer: StudyObserver | None = None,
) -> dict[str, Any]:
    """Each trick's effect on the validation score, with an interval and a verdict: what `study.json` holds."""
    chosen: Mode | None = next((each for each in get_args(Mode) if each == mode), None)
    if chosen is None:
        raise InputError(f"--mode {mode} is unknown; choose from {', '.join(get_args(Mode))}")
    workforce, variants = Workforce(device, threads, jobs, ray), Variants(recipe, plugins)
    StudyFolder.check_choice(out, resume)
    variants.add(try_tricks, "--try")
    for name in set(listed(keep)) - set(recipe.tricks):
        raise InputError(f"--keep {name}: the recipe has no such trick; {suggestion(name, recipe.tricks)}")
    study = _with_replicates(Study("ablate", recipe, observer or StudyObserver()), seeds)
    variants.recipe = study.problem.recipe
    plan = _Plan(study, variants, chosen, frozenset(listed(keep)), match_parameters)
    study.result |= {"mode": mode, "match_parameters": match_parameters}
    with study.opened(out, resume, workforce, len(plan.recipes) * len(study.problem.replicates), {}):
        named = {plan.name(stack): each for stack, each in plan.recipes.items()}
        runs = study.train(named, study.problem.replicates, test=True)
        if not any(map(any, runs.values())):
            raise TrainingError(f"every run failed, the first thus: {study.result['failed'][0]['error']}")
        study.result |= plan.findings({stack: runs[plan.name(stack)] for stack in plan.recipes}, test)
        study.result["status"] = "done"
        save_report(study.folder.path, ablation_report(study.result), runs)
    return study.result


def _with_replicates(study: Study, seeds: int | None) -> Study:
    recipe = study.problem.recipe
    if seeds is not None or len(study.problem.replicates) == 1:
        study.use(with_seeds(recipe, range(DEFAULT_SEEDS if seeds is None else seeds)))
    if len(study.problem.replicates) == 1:
        raise InputError(f"--seeds 1: an interval needs at least 2 seeds, and {DEFAULT_SEEDS} or more are better")
    if not study.groups[0].count:
        raise InputError(
            f"{study.problem.sizes()['val']} validation rows are too few to judge a trick: it takes 4, and for "
            "roc_auc or ap 4 of each class. Use a split with more of them, such as by data.fractions without data.folds"
        )
    return study


class _Plan:
    """Every variant is built before any is trained."""

    def __init__(self, study: Study, variants: Variants, mode: Mode, kept: Stack, match_parameters: bool) -> None:
        self.study, self.variants, problem = study, variants, study.problem
        size = count_parameters(problem, problem.recipe)
        self.sizes: dict[Stack, int] = {}
        requires = {name: trick.requires for name, trick in variants.tricks.items()}
        design = Design(frozenset(problem.recipe.tricks), kept, requires, lambda stack: not self._fault(stack))
        self.reference, self.effects, self.pairs = (
            design.reference(mode),
            design.effects(mode),
            design.interactions(mode),
        )
        self.recipes: dict[Stack, Recipe] = {}
        for stack in [self.reference, *(stack for each in [*self.effects, *self.pairs] for stack in each.weights)]:
            if stack not in self.recipes:
                self._check(stack)
                self.recipes[stack] = recipe = variants.make(stack)
                if match_parameters:
                    self.recipes[stack] = recipe = resized(problem, recipe, size)
                    self.sizes[stack] = count_parameters(problem, recipe)

    def _fault(self, stack: Stack) -> InputError | None:
        try:
            if stack not in self.sizes:
                self.sizes[stack] = count_parameters(self.study.problem, self.variants.make(stack))
        except InputError as error:
            return error
        return None

    def _check(self, stack: Stack) -> None:
        if fault := self._fault(stack):
            missing = sorted(set(self.variants.recipe.tricks) - stack)
            cure = "Leave out that --try" if stack - set(self.variants.recipe.tricks) else ""
            cure = cure or f"Hold what it needs fixed, as with --keep {missing[0]}"
            raise InputError(
                f'the variant "{self.name(stack)}" cannot be trained: '
                f"{fault.reason if isinstance(fault, Unusable) else fault}. {cure}"
            )

    def name(self, stack: Stack) -> str:
        own = frozenset(self.variants.recipe.tricks)
        if stack == own or not stack:
            return "the recipe" if stack == own else "no tricks"
        if len(stack) < len(own - stack):
            return f"only {', '.join(sorted(stack))}"
        changes = (("with", stack - own), ("without", own - stack))
        return "; ".join(f"{word} {', '.join(sorted(names))}" for word, names in changes if names)

    def findings(self, runs: Mapping[Stack, Runs], test: bool) -> dict[str, Any]:
        return {
            "tricks": self._judged(self.effects, runs, test),
            "interactions": self._judged(self.pairs, runs, test),
            "variants": [
                {
                    "name": self.name(stack),
                    "tricks": sorted(stack),
                    "hidden": recipe.backbone.hidden,
                    "parameters": self.sizes[stack],
                    "runs": sum(map(bool, runs[stack])),
                    "val": crossed_score(runs[stack]),
                    "best_val": _mean([(1, runs[stack])], lambda run: run.val),
                    **({"test": _mean([(1, runs[stack])], lambda run: run.test)} if test else {}),
                    "epoch_seconds": _mean([(1, runs[stack])], _epoch_seconds),
                    "folder": self.study.folder.variant(recipe).relative_to(self.study.folder.path).as_posix(),
                }
                for stack, recipe in self.recipes.items()
            ],
        }

    def _judged(self, contrasts: list[Contrast], runs: Mapping[Stack, Runs], test: bool) -> list[dict[str, Any]]:
        study, rows = self.study, []
        terms = [[(weight, runs[stack]) for stack, weight in each.weights.items()] for each in contrasts]
        estimates = list(map(study.estimate, terms))
        folds = len(study.problem.replicates) // len(study.problem.recipe.train.seeds)
        for contrast, own, estimate, verdict in zip(contrasts, terms, estimates, verdicts(estimates), strict=True):
            pairs = estimate.replicates if estimate else 0
            low, high = estimate.interval() if estimate and pairs > 1 else (None, None)
            needed = estimate and pairs > 1 and verdict == "unclear" and estimate.replicates_to_settle(len(contrasts))
            lost = len(study.problem.replicates) - pairs
            rows.append(
                {
                    "name": contrast.name,
                    "effect": estimate and estimate.mean,
                    "low": low,
                    "high": high,
                    "verdict": verdict,
                    "seeds_needed": -(-needed // folds) if needed else None,
                    "pairs": pairs,
                    "parameters": round(sum(weight * self.sizes[stack] for stack, weight in contrast.weights.items())),
                    "epoch_seconds": _mean(own, _epoch_seconds),
                    **({"test_effect": _mean(own, lambda run: run.test and study.sign * run.test)} if test else {}),
                    "note": "; ".join(filter(None, [contrast.note, f"{lost} lost to failed runs" * bool(lost)])),
                }
            )
        return rows


def _epoch_seconds(run: Progress) -> float:
    return float(run.summary()["epoch_seconds"])


def _mean(terms: Sequence[tuple[float, Runs]], measure: Callable[[Progress], float | None]) -> float | None:
    rows = [[(weight, measure(run)) for weight, run in row] for row in complete(terms)]
    sums = [sum(weight * (value or 0) for weight, value in row) for row in rows if row[0][1] is not None]
    return statistics.fmean(sums) if sums else None
