"""A whole run: from a recipe to a run folder."""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

from gtricks.data import Batcher
from gtricks.data.cache import digest_tensors, load_dataset
from gtricks.errors import InputError, TrainingError
from gtricks.model.stack import TrickStack
from gtricks.recipe import Recipe
from gtricks.train.curves import save_curves
from gtricks.train.feed import Feed
from gtricks.train.folder import RunFolder
from gtricks.train.hardware import choose_device, environment, use_threads
from gtricks.train.learner import Learner
from gtricks.train.loop import Trainer, pads
from gtricks.train.progress import Observer, Progress


def _spread(scores: list[float | None]) -> dict[str, float] | None:
    known = [score for score in scores if score is not None]
    return (
        {"mean": statistics.fmean(known), "std": statistics.stdev(known) if len(known) > 1 else 0.0} if known else None
    )


def _differences(old: Any, new: Any, place: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in old | new for line in _differences(old.get(key), new.get(key), f"{place}.{key}")]
    return [] if old == new or place == ".description" else [f"{place[1:]} was {old} and is now {new}"]


def _check_resumable(folder: RunFolder, recipe: Recipe, data_hash: str) -> None:
    changed = _differences(folder.recipe().table(), recipe.table())
    if folder.result()["data_hash"] != data_hash:
        changed.append("the data differs")
    if changed:
        raise InputError(
            f"cannot resume {folder.path}: {'; '.join(changed)}. Its own recipe is {folder.path / 'recipe.toml'}"
        )


def run(
    recipe: Recipe,
    out: Path | str | None = None,
    *,
    device: str = "auto",
    threads: int | None = None,
    resume: bool = False,
    observer: Observer | None = None,
) -> dict[str, Any]:
    """Train every seed, and return what `result.json` holds. Nothing is written until all input has been checked."""
    observer, where, train = observer or Observer(), choose_device(device), recipe.train
    use_threads(threads)
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    if out is not None and not resume:
        RunFolder(out).check_free()
    shapes = recipe.data.shapes()
    learner = Learner(recipe, shapes, train.seeds[0])
    pads(learner, train, where)
    task = learner.loss.task

    observer.preparing(f"reading {recipe.data_name}")
    data = load_dataset(recipe.data)
    splits = {
        f"split {index} {part}": rows
        for index, split in enumerate(data.splits)
        for part, rows in split._asdict().items()
    }
    data_hash = digest_tensors({**data.graphs.tensors(), "y": data.y, **splits})
    observer.preparing("preparing graphs")
    data = replace(data, graphs=TrickStack(recipe.tricks).prepare(data.graphs))
    used = sorted({seed % len(data.splits) for seed in train.seeds})
    batcher = Batcher(data.graphs, shapes.level, where)
    feeds = {index: Feed(batcher, data.y, data.splits[index], task, train.batch_size) for index in used}

    folder = RunFolder.fresh(recipe.name) if out is None else RunFolder(out)
    result: dict[str, Any] = {
        "run": str(folder.path),
        "status": "running",
        "metric": task.metric_name,
        "parameters": learner.count_parameters(),
        "sizes": {part: len(rows) for part, rows in data.splits[used[0]]._asdict().items()},
        "val": None,
        "test": None,
        "seeds": [],
        "shapes": shapes.model_dump(mode="json"),
        "data_hash": data_hash,
        **environment(where),
    }
    with folder.locked():
        if resume and folder.exists():
            _check_resumable(folder, recipe, data_hash)
            result["seeds"] = folder.result()["seeds"]
        else:
            folder.check_free()
        folder.write_result(result)
        folder.write_recipe(recipe)
        observer.starting(result, [*data.notes, *(note for feed in feeds.values() for note in feed.notes())])
        trained: list[Progress] = []
        try:
            for seed in train.seeds:
                split = seed % len(data.splits)
                learner = learner if seed == train.seeds[0] else Learner(recipe, shapes, seed)
                trainer = Trainer(learner, train, feeds[split], Progress(seed=seed, split=split))
                try:
                    trainer.fit(folder.seed(seed), observer)
                finally:
                    trained.append(trainer.progress)
            result["status"] = "done"
        except KeyboardInterrupt:
            result["status"] = "interrupted"
            raise
        except TrainingError as error:
            result |= {"status": "failed", "error": str(error)}
            raise TrainingError(f"{error}. The run folder is {folder.path}") from error
        finally:
            _record(folder, result, trained, f"{recipe.name} on {recipe.data_name}")
    return result


def _record(folder: RunFolder, result: dict[str, Any], trained: list[Progress], title: str) -> None:
    finished = {
        each["seed"]: each for each in [*result["seeds"], *(each.summary() for each in trained if each.finished)]
    }
    result["seeds"] = list(finished.values())
    result |= {part: _spread([each[part] for each in result["seeds"]]) for part in ("val", "test")}
    folder.write_result(result)
    if drawable := [progress for progress in trained if progress.history]:
        save_curves(folder.path / "curves.png", title, result["metric"], drawable)
