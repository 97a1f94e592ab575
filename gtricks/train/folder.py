"""Run folders on disk. docs/run-folders.md describes the format; nothing in it is ever unpickled."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from torch import Tensor

from gtricks.data import Layout
from gtricks.data.cache import read_tensors, write_tensors
from gtricks.errors import InputError
from gtricks.files import write
from gtricks.model import Model
from gtricks.recipe import Overrides, Recipe, load_recipe
from gtricks.train.learner import Learner
from gtricks.train.output_folder import OutputFolder
from gtricks.train.progress import Epoch, Progress
from gtricks.train.tensorboard import Logs

FORMAT = 1


class Checkpoint(NamedTuple):
    progress: Progress
    learner: Mapping[str, Tensor]
    optimizer: Mapping[str, Tensor]
    best: dict[str, Tensor]
    first_half: dict[str, Tensor]  # in a study: the weights that each half of the validation rows finds best
    second_half: dict[str, Tensor]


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

    def epochs(self) -> list[Epoch]:
        try:
            with self.history.open(encoding="utf-8") as file:
                return list(map(Epoch.model_validate, csv.DictReader(file)))
        except (OSError, ValueError) as error:
            raise InputError(f"{self.history} cannot be read: {error}") from error

    def load(self) -> Checkpoint | None:
        if not self.last.exists():
            return None
        tensors, texts = _read(self.last)
        parts = (
            {name.split(".", 1)[1]: value.clone() for name, value in tensors.items() if name.startswith(f"{part}.")}
            for part in Checkpoint._fields[1:]
        )
        return Checkpoint(Progress.model_validate_json(texts["progress"]), *parts)


class RunFolder(OutputFolder):
    kind, index, format = "run", "result.json", FORMAT

    def __init__(self, path: Path | str, plugins: Sequence[str | Path] = ()) -> None:
        super().__init__(path)
        self._plugins = plugins

    def replicate(self, name: str) -> ReplicateFolder:
        return ReplicateFolder(self.path / name)

    def split(self, split: int) -> Path:
        return self.path / f"split-{split}"

    def tables(self) -> list[Path]:
        return [self.path / "split.csv", self.path / "out_of_fold.csv", *self.path.glob("*/history.csv")]

    def layout(self, split: int) -> Layout:
        return self.parsed(self.split(split) / "layout.json", Layout.model_validate_json)

    def training(self, split: int) -> Any:
        return self.parsed(self.split(split) / "training.json", json.loads)

    def write_recipe(self, recipe: Recipe) -> None:
        write(self.path / "recipe.toml", recipe.toml())

    def recipe(self) -> Recipe:
        return load_recipe(self.path / "recipe.toml", Overrides(plugins=self._plugins))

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
