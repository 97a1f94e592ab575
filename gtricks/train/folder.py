"""Run folders on disk. docs/run-folders.md describes the format; nothing in it is ever unpickled."""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
from safetensors import SafetensorError
from torch import Tensor

from gtricks.data import Layout
from gtricks.data.cache import read_tensors, write_tensors
from gtricks.errors import InputError
from gtricks.files import PARTIAL_FILES, write
from gtricks.model import Model
from gtricks.recipe import Overrides, Recipe, load_recipe
from gtricks.train.learner import Learner
from gtricks.train.progress import Epoch, Progress
from gtricks.train.tensorboard import Logs

FORMAT = 1
T = TypeVar("T")


class Checkpoint(NamedTuple):
    progress: Progress
    learner: Mapping[str, Tensor]
    optimizer: Mapping[str, Tensor]
    best: dict[str, Tensor]


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        return read_tensors(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


class ReplicateFolder:
    def __init__(self, path: Path, logs: Logs | None = None) -> None:
        self._path, self._logs = path, logs
        self.best, self.last, self.history = path / "best.safetensors", path / "last.safetensors", path / "history.csv"

    def log(self, metric: str, progress: Progress) -> None:
        if self._logs is not None:
            self._logs.add(self._path, metric, progress)

    def save_best(self, best: Mapping[str, Tensor], progress: Progress) -> None:
        if best:
            write_tensors(self.best, best)
            rows = [Epoch.model_fields, *(epoch.model_dump().values() for epoch in progress.history)]
            write(self.history, "".join(",".join(map(str, row)) + "\n" for row in rows))

    def save(self, checkpoint: Checkpoint) -> None:
        """The checkpoint has its own copy of the best weights, so a kill between two files leaves it whole."""
        progress, *parts = checkpoint
        named = {
            f"{part}.{name}": value
            for part, state in zip(Checkpoint._fields[1:], parts, strict=True)
            for name, value in state.items()
        }
        write_tensors(self.last, named, {"progress": progress.model_dump_json()})
        self.save_best(checkpoint.best, progress)

    def load(self) -> Checkpoint | None:
        if not self.last.exists():
            return None
        tensors, texts = _read(self.last)
        learner, optimizer, best = (
            {name.split(".", 1)[1]: value.clone() for name, value in tensors.items() if name.startswith(f"{part}.")}
            for part in Checkpoint._fields[1:]
        )
        return Checkpoint(Progress.model_validate_json(texts["progress"]), learner, optimizer, best)


class RunFolder:
    def __init__(self, path: Path | str, plugins: Sequence[str | Path] = ()) -> None:
        self.path, self._plugins = Path(path), plugins

    @classmethod
    def fresh(cls, name: str) -> "RunFolder":
        """A new folder under `runs`, which no other process can have been given."""
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for attempt in itertools.count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                break
        return cls(path)

    def check_free(self) -> None:
        if self.path.exists() and (
            not self.path.is_dir() or any(not entry.name.startswith(".") for entry in self.path.iterdir())
        ):
            cure = (
                "add --resume to go on with that run, or choose another --out"
                if self.exists()
                else "choose another --out"
            )
            raise InputError(f"{self.path} is not an empty folder; {cure}")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"another process is writing to {self.path}") from error
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}; choose another --out") from error
        with lock:
            for left_by_a_kill in self.path.rglob(PARTIAL_FILES):
                left_by_a_kill.unlink()
            yield

    def exists(self) -> bool:
        return (self.path / "result.json").is_file()

    def replicate(self, name: str, logs: Logs | None = None) -> ReplicateFolder:
        return ReplicateFolder(self.path / name, logs)

    def split(self, split: int) -> Path:
        return self.path / f"split-{split}"

    def tables(self) -> list[Path]:
        return [self.path / "split.csv", self.path / "out_of_fold.csv", *self.path.glob("*/history.csv")]

    def _parsed(self, path: Path, parse: Callable[[bytes], T]) -> T:
        try:
            return parse(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {error}") from error

    def layout(self, split: int) -> Layout:
        return self._parsed(self.split(split) / "layout.json", Layout.model_validate_json)

    def training(self, split: int) -> Any:
        return self._parsed(self.split(split) / "training.json", json.loads)

    def write_recipe(self, recipe: Recipe) -> None:
        write(self.path / "recipe.toml", recipe.toml())

    def recipe(self) -> Recipe:
        return load_recipe(self.path / "recipe.toml", Overrides(plugins=self._plugins))

    def write_result(self, result: Mapping[str, Any]) -> None:
        stored = {
            "format": FORMAT,
            **{key: value for key, value in result.items() if key != "run"},
        }  # the folder may move
        write(self.path / "result.json", json.dumps(stored, indent=2) + "\n")

    def result(self) -> dict[str, Any]:
        try:
            result: dict[str, Any] = json.loads((self.path / "result.json").read_bytes())
            version = int(result["format"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.path} is not a run folder: result.json cannot be read ({error})") from error
        if version > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this gtricks reads up to {FORMAT}; upgrade gtricks"
            )
        return {"run": str(self.path), **result}

    def model(self, seed: int | None = None, split: int | None = None) -> Model:
        """With its best weights, in evaluation mode. It needs nothing from outside the folder."""
        fitting = (
            each
            for each in self.result()["replicates"]
            if seed in (None, each["seed"]) and split in (None, each["split"])
        )
        if (found := next(fitting, None)) is None:
            raise InputError(f"{self.path} has no model of that seed and split")
        model, path = (
            Learner(self.recipe(), self.layout(found["split"]).shapes, found["seed"]).model,
            self.replicate(found["name"]).best,
        )
        try:
            model.load_state_dict(_read(path)[0])
        except RuntimeError as error:
            raise InputError(f"{path} does not fit {self.path / 'recipe.toml'}; has that been edited?") from error
        return model.eval()
