"""From a draft to a recipe: checks every key, loads every plugin, and says where a fault is."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from gtricks import registry
from gtricks.data import Source
from gtricks.data.links import Links
from gtricks.data.own.geometric import PythonData
from gtricks.data.own.options import OwnData
from gtricks.errors import InputError, Refusal, suggestion
from gtricks.hooks import Trick
from gtricks.model import Backbone, Encoder, Head
from gtricks.model.stack import new_manager, register
from gtricks.options import Choices, Options, Range
from gtricks.recipe.draft import Draft, Key, Overrides, Table, locate
from gtricks.recipe.resolved import Recipe
from gtricks.recipe.training import Training

T = TypeVar("T", bound=Options)
_SECTIONS = (
    "description",
    "extends",
    "data",
    "encoder",
    "backbone",
    "head",
    "links",
    "tricks",
    "table_tricks",
    "train",
    "search",
    "requires",
)


def load_recipe(name: str | Path, overrides: Overrides | None = None) -> Recipe:
    """From a path, or a shipped recipe's name."""
    overrides = overrides or Overrides()
    draft = Draft(locate(name), registry.Registry())
    needed = draft.table.get("requires")
    draft.registry = registry.Registry(overrides.plugins, needed if isinstance(needed, dict) else ())
    draft.override(overrides)
    return _Checker(draft).recipe()


def with_options(options: T, place: str, changes: Mapping[str, Any], origin: str) -> T:
    """A checked copy. `place` is the dotted name of its table."""
    draft = Draft(None, registry.Registry())
    draft.merge({place: dict(changes)}, origin)
    return _Checker(draft).options(type(options), (place,), options.model_dump(exclude_unset=True) | dict(changes))


def load_trick(plugins: registry.Registry, name: str, options: Mapping[str, Any], origin: str = "check") -> Trick:
    draft = Draft(None, plugins)
    draft.merge({"tricks": {name: dict(options)}}, "--set" if options else origin)
    return _Checker(draft).tricks()[name]


class _Checker:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.registry = draft, draft.registry
        self.outside: dict[str, registry.Plugin] = {}

    def error(self, key: Key, problem: str) -> InputError:
        return InputError(f"{self.draft.origin(key)}: {'.'.join(key)}{problem}")

    def recipe(self) -> Recipe:
        for key in self.draft.table:
            if key not in _SECTIONS or key == "extends":
                raise self.error((key,), f" is unknown; {self._hint(key, _SECTIONS)}")
        description = self.draft.table.get("description", "")
        if not isinstance(description, str):
            raise self.error(("description",), " must be text in quotes")
        data_name, data = self.source()
        _Checker(self.draft).tricks("table_tricks")  # a fault there must not wait for the first table
        if isinstance(data, OwnData) and Path(data.path).is_file():
            self.add_table_tricks()
        return Recipe(
            self.draft.path.stem,
            description,
            data_name,
            data,
            *self.plugin("backbone", "backbone", Backbone),
            self.options(Encoder, ("encoder",), self.section("encoder")),
            self.options(Head, ("head",), self.section("head")),
            self.tricks(),
            self.options(Training, ("train",), self.section("train")),
            self.outside,
            dict(self.search(("search",), self.section("search"))),
            self.options(Links, ("links",), self.section("links")) if "links" in self.draft.table else None,
        )

    def search(self, place: Key, table: Table) -> Iterator[tuple[str, Choices]]:
        """A dotted key may be quoted, or stand for tables within tables."""
        for name, value in table.items():
            key = (*place, name)
            if isinstance(value, dict) and not value.keys() & Range.model_fields.keys():
                yield from self.search(key, value)
            elif isinstance(value, dict):
                yield ".".join(key[1:]), self.options(Range, key, value)
            else:
                choices = value if isinstance(value, list) else [value]
                if not choices or not all(isinstance(each, bool | int | float | str) for each in choices):
                    raise self.error(key, f" = {value!r}: write a list of values, or {{ low = ..., high = ... }}")
                yield ".".join(key[1:]), list(dict.fromkeys(choices))

    def section(self, name: str) -> Table:
        table = self.draft.table.get(name, {})
        if not isinstance(table, dict):
            raise self.error((name,), f" must be a table: write [{name}], and its keys below it")
        return dict(table)

    def _say_how_to_get(self, kind: registry.Kind, name: str, key: Key) -> None:
        """From the [requires] table, which a run writes. A file named there is never loaded unasked."""
        needed = self.section("requires").get(name)
        if isinstance(needed, dict) and name not in self.registry.names(kind):
            if "file" in needed:
                raise self.error(key, f": {name} came from a file; add --plugin {shlex.quote(str(needed['file']))}")
            if kind != "backbone" or needed.get("package") not in self.registry.families():
                raise self.error(
                    key,
                    f": {name} is missing; install the package {needed.get('package')}, version "
                    f"{needed.get('version')}",
                )

    def load(self, kind: registry.Kind, name: str, key: Key, base: type[T]) -> type[T]:
        self._say_how_to_get(kind, name, key)
        try:
            found, plugin = self.registry.load(kind, name)
        except InputError as error:
            raise self.error(key, f": {error}") from error
        if not (isinstance(found, type) and issubclass(found, base)):
            raise self.error(key, f": {name} of {plugin.provider} is no subclass of {base.__name__}")
        if not plugin.is_built_in:
            self.outside[name] = plugin
        return found

    def plugin(self, section: str, kind: registry.Kind, base: type[T]) -> tuple[str, T]:
        table = self.section(section)
        name = table.pop("name", None)
        if not isinstance(name, str):
            strays = f" (the table has {', '.join(table)})" if table else ""
            raise self.error(
                (section, "name"), f" must be set{strays}; choose from {', '.join(self.registry.names(kind))}"
            )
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

    def add_table_tricks(self) -> None:
        """As if [tricks] extended them."""
        tricks = self.draft.table["tricks"] = self.section("tricks")
        for name, usual in self.section("table_tricks").items():
            own = tricks.setdefault(name, usual)
            if isinstance(own, dict) and isinstance(usual, dict):
                tricks[name] = usual | own

    def tricks(self, section: str = "tricks") -> dict[str, Trick]:
        tricks = {}
        for name, value in sorted(self.section(section).items()):
            key = (section, name)
            if name not in (known := self.registry.names("trick")) and (
                value is not False or name not in self.section("requires")
            ):
                self._say_how_to_get("trick", name, key)
                raise self.error(key, f" is not an installed trick; {suggestion(name, known)}")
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
            try:
                register(new_manager(), name, tricks[name])
            except Refusal as error:
                raise self.error(key, f" of {self.registry.find('trick', name).provider}: {error}") from error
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

    def _hint(self, word: str, known: Any) -> str:
        if word in _SECTIONS[:2]:
            return "it belongs at the top of a recipe file, before any table"
        homes = {
            "train": Training.model_fields,
            "backbone": Backbone.model_fields,
            "head": Head.model_fields,
            "tricks": self.registry.names("trick"),
        }
        home = next((section for section, keys in homes.items() if word in keys), None)
        return f"did you mean {home}.{word}?" if home else suggestion(word, known)
