"""A whole run: from a recipe to a run folder."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gtricks.errors import InputError, TrainingError
from gtricks.recipe import Recipe
from gtricks.recipe.changes import changes_in_words
from gtricks.train.curves import save_curves
from gtricks.train.executors import Executor, Workforce
from gtricks.train.folder import RunFolder
from gtricks.train.hardware import environment
from gtricks.train.jobs import Job, Outcome
from gtricks.train.loop import pads
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer, Progress
from gtricks.train.records import write_inputs, write_out_of_fold
from gtricks.train.team import launched_team
from gtricks.train.tensorboard import Logs


def _spread(scores: Iterable[float | None]) -> dict[str, float] | None:
    known = [score for score in scores if score is not None]
    return (
        {"mean": statistics.fmean(known), "std": statistics.stdev(known) if len(known) > 1 else 0.0} if known else None
    )


def _check_resumable(folder: RunFolder, recipe: Recipe, data_hash: str) -> None:
    stored = folder.path / "recipe.toml"
    files = [plugin.file for plugin in recipe.outside.values() if plugin.file]
    before = RunFolder(folder.path, files).recipe() if stored.exists() else recipe
    changed = changes_in_words(before.table() | {"requires": None}, recipe.table() | {"requires": None})
    if folder.result()["data_hash"] != data_hash:
        changed.append("the data differs")
    if changed:
        raise InputError(f"cannot resume {folder.path}: {'; '.join(changed)}. Its own recipe is {stored}")


def run(
    recipe: Recipe,
    out: Path | str | None = None,
    *,
    device: str = "auto",
    threads: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    devices: int = 1,
    resume: bool = False,
    tensorboard: bool = False,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Train every replicate, and return what `result.json` holds. Nothing is written until all input is checked."""
    with launched_team() as team:
        workforce = Workforce(device, threads, jobs, ray, devices, team)
        if team and not team.leads:
            from gtricks.train.executors.together import follow

            return follow(recipe, workforce.here, team)
        result = _lead(recipe, out, workforce, resume, tensorboard, observer or Observer())
        return team.from_leader(result) if team else result


def _lead(
    recipe: Recipe, out: Path | str | None, workforce: Workforce, resume: bool, tensorboard: bool, observer: Observer
) -> dict[str, Any]:
    RunFolder.check_choice(out, resume)
    if tensorboard:
        Logs()  # refuses if the extra is missing
    problem = Problem(recipe, observer.preparing)
    first = problem.replicates[0]
    notes, learner, shapes = (
        [*problem.data.notes, *problem.check_labels()],
        problem.learner(first),
        problem.layout(first.split).shapes,
    )
    if (
        problem.layout(first.split).columns
        and (shapes.edge.codes or shapes.edge.values)
        and not learner.model.network.encoder.edges
    ):
        notes.append(("note", "the edges have features, but no trick of this recipe encodes them"))
    pads(learner, recipe.train, workforce.here)
    problem.feed(first.split, workforce.here)
    executor = workforce.executor(problem, observer, len(problem.replicates))

    folder = RunFolder.fresh(recipe.name) if out is None else RunFolder(out)
    result: dict[str, Any] = {
        "run": str(folder.path),
        "status": "running",
        "level": shapes.level,
        "task": shapes.task,
        "metric": problem.task.metric_name,
        "parameters": learner.count_parameters(),
        "sizes": problem.sizes(),
        **dict.fromkeys(("val", "test", "trivial")),
        "seeds": [],
        "replicates": [replicate._asdict() for replicate in problem.replicates],
        **problem.digests(),
        **environment(workforce.here, executor.threads, executor.processes),
    }
    with folder.locked():
        if resume and folder.exists():
            _check_resumable(folder, recipe, result["data_hash"])
            result["seeds"] = folder.result()["seeds"]
        else:
            folder.check_free()
        folder.write_result(result)
        folder.write_recipe(recipe)
        write_inputs(folder, problem, notes)
        observer.starting(result, notes)
        todo = [
            Job(recipe, replicate, folder.path / replicate.name, tensorboard=tensorboard)
            for replicate in problem.replicates
        ]
        _train_all(executor, todo, folder, result)
    return result


def _train_all(executor: Executor, jobs: list[Job], folder: RunFolder, result: dict[str, Any]) -> None:
    """The first failure stops them all."""
    problem, ended, failure = executor.problem, dict[Job, Outcome](), None

    def in_order() -> list[Outcome]:
        return [ended[job] for job in jobs if job in ended]

    try:
        with executor:
            executor.submit(*jobs)
            for job, outcome in executor.outcomes():
                ended[job], failure = outcome, failure or outcome.error
                _record(folder, result, [each.progress for each in in_order()])
                if failure:
                    executor.stop()
        if failure:
            raise failure
        if problem.unfitted.cross_validated:
            write_out_of_fold(folder, problem, [each.tested for each in in_order() if each.tested is not None])
        result["status"] = "done"
    except KeyboardInterrupt:
        result["status"] = "interrupted"
        raise
    except TrainingError as error:
        result |= {"status": "failed", "error": str(error)}
        raise TrainingError(f"{error}. The run folder is {folder.path}") from error
    finally:
        _record(folder, result, [each.progress for each in in_order()])
        if drawable := [each.progress for each in in_order() if each.progress.history]:
            title = f"{problem.recipe.name} on {problem.recipe.data_name}"
            save_curves(folder.path / "curves.png", title, result["metric"], drawable)


def _record(folder: RunFolder, result: dict[str, Any], trained: list[Progress]) -> None:
    summaries = [*result["seeds"], *(each.summary() for each in trained if each.finished)]
    known = {(each["seed"], each["split"]): each for each in summaries}
    planned = ((each["seed"], each["split"]) for each in result["replicates"])
    result["seeds"] = seeds = [known[each] for each in planned if each in known]
    result |= {part: _spread(each[part] for each in seeds) for part in ("val", "test")}
    result["trivial"] = {part: _spread(each["trivial"][part] for each in seeds) for part in ("val", "test")}
    folder.write_result(result)
