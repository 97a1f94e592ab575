"""Study folders on disk. docs/studies.md describes the format."""

import hashlib
import json
import shutil
from pathlib import Path

from pydantic import BaseModel

from gtricks.data.cache import digest_files
from gtricks.files import write
from gtricks.recipe import Recipe
from gtricks.train import Progress
from gtricks.train.output_folder import OutputFolder
from gtricks.train.problem import Replicate


class Record(BaseModel):
    """What a study keeps of one training."""

    progress: Progress
    error: str | None = None


def fingerprint(recipe: Recipe) -> str:
    """The same for recipes that train alike on the same data, whatever their seeds."""
    table = {
        key: value
        for key, value in recipe.table(defaults=False).items()
        if key not in ("description", "data", "requires", "search")
    }
    table["train"] = {key: value for key, value in table["train"].items() if key not in ("seeds", "threads")}
    code = digest_files(plugin.file for _, plugin in sorted(recipe.outside.items()) if plugin.file)
    return hashlib.sha256(json.dumps([table, code], sort_keys=True).encode()).hexdigest()[:12]


class StudyFolder(OutputFolder):
    kind, index, format = "study", "study.json", 1

    def variant(self, recipe: Recipe) -> Path:
        return self.path / "runs" / fingerprint(recipe)

    def add_variant(self, recipe: Recipe) -> Path:
        folder = self.variant(recipe)
        write(folder / "recipe.toml", recipe.toml())
        return folder

    def record(self, recipe: Recipe, replicate: Replicate) -> Record | None:
        path = self.variant(recipe) / f"{replicate.name}.json"
        return self.parsed(path, Record.model_validate_json) if path.exists() else None

    def keep(self, recipe: Recipe, replicate: Replicate, record: Record) -> None:
        """In place of the training's checkpoint."""
        folder = self.variant(recipe)
        write(folder / f"{replicate.name}.json", record.model_dump_json())
        shutil.rmtree(folder / replicate.name, ignore_errors=True)
