"""A whole run: from a recipe to a run folder."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gtricks.errors import InputError, TrainingError
from gtricks.recipe import Recipe
from gtricks.train.curves import save_curves
from gtricks.train.folder import RunFolder
from gtricks.train.hardware import choose_device, environment, use_threads
from gtricks.train.loop import Trainer, pads
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer, Progress
from gtricks.train.records import write_inputs, write_out_of_fold
from gtricks.train.tensorboard import Logs


def _spread(scores: Iterable[float | None]) -> dict[str, float] | None:
    known = [score for score in scores if score is not None]
    return (
        {"mean": statistics.fmean(known), "std": statistics.stdev(known) if len(known) > 1 else 0.0} if known else None
    )


def _differences(old: Any, new: Any, place: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in old | new for line in _differences(old.get(key), new.get(key), f"{place}.{key}")]
    # Data may move; its hash says whether it is the same.
    return [] if old == new or place in (".description", ".data.path") else [f"{place[1:]} was {old} and is now {new}"]


def _check_resumable(folder: RunFolder, recipe: Recipe, data_hash: str) -> None:
    stored = folder.path / "recipe.toml"
    files = [plugin.file for plugin in recipe.outside.values() if plugin.file]
    before = RunFolder(folder.path, files).recipe() if stored.exists() else recipe
    changed = _differences(before.table() | {"requires": None}, recipe.table() | {"requires": None})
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
    resume: bool = False,
    tensorboard: bool = False,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Train every replicate, and return what `result.json` holds. Nothing is written until all input is checked."""
    observer, where = observer or Observer(), choose_device(device)
    use_threads(threads)
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    if out is not None and not resume:
        RunFolder(out).check_free()
    logs = Logs() if tensorboard else None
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
    pads(learner, recipe.train, where)
    problem.feed(first.split, where)

    folder = RunFolder.fresh(recipe.name) if out is None else RunFolder(out)
    result: dict[str, Any] = {
        "run": str(folder.path),
        "status": "running",
        "level": shapes.level,
        "task": shapes.task,
        "metric": problem.task.metric_name,
        "parameters": learner.count_parameters(),
        "sizes": {part: len(rows) for part, rows in problem.data.splits[first.split]._asdict().items()},
        **dict.fromkeys(("val", "test", "trivial")),
        "seeds": [],
        "replicates": [replicate._asdict() for replicate in problem.replicates],
        "data_hash": problem.digest(),
        **environment(where),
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
        trained: list[Progress] = []
        tested = []
        try:
            for replicate in problem.replicates:
                learner = learner if replicate == first else problem.learner(replicate)
                trainer = Trainer(
                    learner,
                    recipe.train,
                    problem.feed(replicate.split, where),
                    Progress(seed=replicate.seed, split=replicate.split),
                )
                try:
                    tested.append(trainer.fit(folder.replicate(replicate.name, logs), observer))
                finally:
                    trained.append(trainer.progress)
                    if logs is not None:
                        logs.close()
                _record(folder, result, trained)
            if problem.unfitted.cross_validated:
                write_out_of_fold(folder, problem, [each for each in tested if each is not None])
            result["status"] = "done"
        except KeyboardInterrupt:
            result["status"] = "interrupted"
            raise
        except TrainingError as error:
            result |= {"status": "failed", "error": str(error)}
            raise TrainingError(f"{error}. The run folder is {folder.path}") from error
        finally:
            _record(folder, result, trained)
            if drawable := [progress for progress in trained if progress.history]:
                save_curves(
                    folder.path / "curves.png", f"{recipe.name} on {recipe.data_name}", result["metric"], drawable
                )
    return result


def _record(folder: RunFolder, result: dict[str, Any], trained: list[Progress]) -> None:
    summaries = [*result["seeds"], *(each.summary() for each in trained if each.finished)]
    result["seeds"] = seeds = list({(each["seed"], each["split"]): each for each in summaries}.values())
    result |= {part: _spread(each[part] for each in seeds) for part in ("val", "test")}
    result["trivial"] = {part: _spread(each["trivial"][part] for each in seeds) for part in ("val", "test")}
    folder.write_result(result)
