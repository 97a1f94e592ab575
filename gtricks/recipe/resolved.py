"""A recipe with every key checked and every plugin loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import tomli_w
from pydantic import ValidationError

from gtricks import registry
from gtricks.data import Source
from gtricks.data.own.geometric import PythonData
from gtricks.data.own.options import OwnData
from gtricks.errors import InputError, suggestion
from gtricks.hooks import Trick
from gtricks.model import Backbone, Encoder, Head
from gtricks.options import Options
from gtricks.recipe.draft import Draft, Key, Overrides, Table, locate
from gtricks.recipe.training import Training

T = TypeVar("T", bound=Options)
_SECTIONS = ("description", "extends", "data", "encoder", "backbone", "head", "tricks", "train")


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    data_name: str
    data: Source
    backbone_name: str
    backbone: Backbone
    encoder: Encoder
    head: Head
    tricks: Mapping[str, Trick]
    train: Training

    def table(self) -> Table:
        """With every default written out, so that it means the same in a later release."""

        def dump(options: Options) -> Table:
            return options.model_dump(mode="json", exclude_none=True)

        return {
            "description": self.description,
            "data": dump(self.data)
            if isinstance(self.data, OwnData | PythonData)
            else {"name": self.data_name, **dump(self.data)},
            "encoder": dump(self.encoder),
            "backbone": {"name": self.backbone_name, **dump(self.backbone)},
            "head": dump(self.head),
            "tricks": {name: dump(trick) or True for name, trick in self.tricks.items()},
            "train": dump(self.train),
        }

    def toml(self) -> str:
        return tomli_w.dumps(self.table())


def load_recipe(name: str | Path, overrides: Overrides | None = None) -> Recipe:
    """From a path, or a shipped recipe's name."""
    draft = Draft(locate(name))
    draft.override(overrides or Overrides())
    return _Checker(draft).recipe()


class _Checker:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    def error(self, key: Key, problem: str) -> InputError:
        return InputError(f"{self.draft.origin(key)}: {'.'.join(key)}{problem}")

    def recipe(self) -> Recipe:
        for key in self.draft.table:
            if key not in _SECTIONS or key == "extends":
                raise self.error((key,), f" is unknown; {self._hint(key, _SECTIONS)}")
        description = self.draft.table.get("description", "")
        if not isinstance(description, str):
            raise self.error(("description",), " must be text in quotes")
        return Recipe(
            self.draft.path.stem,
            description,
            *self.source(),
            *self.plugin("backbone", "backbone", Backbone),
            self.options(Encoder, ("encoder",), self.section("encoder")),
            self.options(Head, ("head",), self.section("head")),
            self.tricks(),
            self.options(Training, ("train",), self.section("train")),
        )

    def section(self, name: str) -> Table:
        table = self.draft.table.get(name, {})
        if not isinstance(table, dict):
            raise self.error((name,), f" must be a table: write [{name}], and its keys below it")
        return dict(table)

    def load(self, kind: registry.Kind, name: str, key: Key, base: type[T]) -> type[T]:
        try:
            found = registry.load(kind, name)
        except InputError as error:
            raise self.error(key, f": {error}") from error
        if not (isinstance(found, type) and issubclass(found, base)):
            raise self.error(key, f": the {kind} {name} is not a subclass of {base.__module__}.{base.__name__}")
        return found

    def plugin(self, section: str, kind: registry.Kind, base: type[T]) -> tuple[str, T]:
        table = self.section(section)
        name = table.pop("name", None)
        if not isinstance(name, str):
            strays = f" (the table has {', '.join(table)})" if table else ""
            raise self.error((section, "name"), f" must be set{strays}; choose from {', '.join(registry.names(kind))}")
        return name, self.options(self.load(kind, name, (section, "name"), base), (section,), table)

    def source(self) -> tuple[str, Source]:
        table = self.section("data")
        if "path" in table and "name" in table:
            raise self.error(("data",), " has both a name and a path; keep one")
        if "path" in table:
            own = self.options(OwnData, ("data",), table)
            return Path(own.path).name, own
        if "python" in table:
            return "your data", self.options(PythonData, ("data",), table)
        if "name" not in table:
            raise self.error(("data",), ' needs a name or a path, such as path = "molecules.csv"; or add --data')
        if "target" in table:
            raise self.error(("data", "target"), f" is for your own files, and {table['name']} has its own target")
        return self.plugin("data", "dataset", Source)

    def tricks(self) -> dict[str, Trick]:
        tricks = {}
        for name, value in sorted(self.section("tricks").items()):
            key = ("tricks", name)
            if name not in registry.names("trick"):
                raise self.error(key, f" is not an installed trick; {suggestion(name, registry.names('trick'))}")
            if value is False:
                continue
            kind = self.load("trick", name, key, Trick)
            if not isinstance(value, bool | dict):
                example = (
                    f", or a table of options such as {{ {next(iter(kind.model_fields))} = ... }}"
                    if kind.model_fields
                    else ""
                )
                raise self.error(key, f" = {value!r}: write true or false{example}")
            tricks[name] = self.options(kind, key, value if isinstance(value, dict) else {})
        return tricks

    def options(self, kind: type[T], place: Key, table: Table) -> T:
        try:
            return kind.model_validate(table)
        except ValidationError as error:
            raise InputError("\n".join(str(self._explain(kind, place, each)) for each in error.errors())) from error

    def _explain(self, kind: type[Options], place: Key, problem: Any) -> InputError:
        key = (*place, *map(str, problem["loc"][:1]))
        if problem["type"] == "extra_forbidden":
            return self.error(key, f" is unknown; {self._hint(key[-1], list(kind.model_fields))}")
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return self.error(
            key,
            f" = {problem['input']!r}: {reason}" if problem["loc"] and problem["type"] != "missing" else f": {reason}",
        )

    @staticmethod
    def _hint(word: str, known: Any) -> str:
        if word in _SECTIONS[:2]:
            return "it belongs at the top of a recipe file, before any table"
        homes = {
            "train": Training.model_fields,
            "backbone": Backbone.model_fields,
            "head": Head.model_fields,
            "tricks": registry.names("trick"),
        }
        home = next((section for section, keys in homes.items() if word in keys), None)
        return f"did you mean {home}.{word}?" if home else suggestion(word, known)
