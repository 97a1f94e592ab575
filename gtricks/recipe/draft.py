"""Reads a recipe's files and the command line into one table, and remembers where each key came from."""

import functools
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gtricks import registry
from gtricks.errors import InputError, suggestion
from gtricks.model import Backbone
from gtricks.recipe.training import MOST_SEEDS

Table = dict[str, Any]
Key = tuple[str, ...]
LARGEST_FILE = 2**20
_SOURCES = ("name", "path", "python")


@dataclass(frozen=True)
class Overrides:
    """The command line's changes to a recipe."""

    settings: Sequence[str | tuple[str, Any]] = ()  # KEY=VALUE, or the two apart
    with_tricks: Sequence[str] = ()
    without_tricks: Sequence[str] = ()
    data: str | Path | Table | None = None  # a name, a path, or a [data] table
    seeds: int | None = None
    targets: Sequence[str] = ()
    plugins: Sequence[str | Path] = ()  # files


def locate(name: str | Path, beside: Path = Path()) -> Path:
    """A file, or else a shipped recipe, with or without `recipes/` and `.toml`."""
    path, shipped = beside / Path(name).expanduser(), registry.shipped_recipes()
    if path.is_file():
        return path
    short = Path(name).as_posix().removeprefix("recipes/").removesuffix(".toml")
    # A bare `name.toml` means the user's own file: if that is missing, ours must not silently stand in for it.
    if short in shipped and Path(name).as_posix() != f"{short}.toml":
        return shipped[short]
    raise InputError(f"{path} is neither a file nor a shipped recipe; {suggestion(short, shipped)}")


def _read(path: Path) -> Table:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is not a recipe: it is larger than {LARGEST_FILE:,} bytes")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text ({error.reason} at byte {error.start}); save it as UTF-8"
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set {text}: write KEY=VALUE, such as --set train.epochs=3")
    try:
        parsed: Any = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        parsed = value  # the shell has taken the quotes off a text
    return key, parsed


def _source(data: str | Path | Table, known: list[str]) -> Table:
    """A name wins over a file or folder that is called the same; `./name` means the latter."""
    if isinstance(data, dict):
        return dict(data)
    bare = isinstance(data, str) and Path(data).name == data and not Path(data).suffix
    return {"name": data} if bare and (data in known or not Path(data).exists()) else {"path": data}


class Draft:
    def __init__(self, path: Path | None, plugins: registry.Registry) -> None:
        self.path, self.registry = path or Path(), plugins
        self.table: Table = {}
        self._origins: dict[Key, str] = {}
        if path is not None:
            self._include(path, [])

    def origin(self, key: Key) -> str:
        """The file or option that last set `key`, or the table around it."""
        return self._origins.get(key) or (self.origin(key[:-1]) if key else str(self.path))

    def _include(self, path: Path, children: list[Path]) -> None:
        if path.resolve() in map(Path.resolve, children):
            raise InputError(f"extends goes in a circle: {' -> '.join(map(str, [*children, path]))}")
        table = _read(path)
        parent = table.pop("extends", None)
        if parent is not None:
            if not isinstance(parent, str):
                raise InputError(f'{path}: extends must be the name of one recipe, such as extends = "gcn_plus"')
            try:
                found = locate(parent, path.parent)
            except InputError as error:
                raise InputError(f"{path}: extends: {error}") from error
            self._include(found, [*children, path])
        self.merge(table, str(path), path.parent)

    def merge(self, table: Table, origin: str, folder: Path = Path()) -> None:
        data = table.get("data")
        if isinstance(data, dict) and isinstance(data.get("path"), str | Path):
            data["path"] = os.path.abspath(folder / Path(data["path"]).expanduser())  # noqa: PTH100 (links keep their names)
        # The options of one data source or backbone mean nothing to another.
        for section, common in (("data", ()), ("backbone", Backbone.model_fields)):
            old, new = self.table.get(section), table.get(section)
            if (
                isinstance(old, dict)
                and isinstance(new, dict)
                and any(key in new and new[key] != old.get(key) for key in _SOURCES)
            ):
                self.table[section] = {key: value for key, value in old.items() if key in common}
        self._merge(self.table, table, (), origin)

    def _merge(self, into: Table, table: Table, place: Key, origin: str) -> None:
        for key, value in table.items():
            self._origins[(*place, key)] = origin
            if isinstance(value, dict):
                if not isinstance(into.get(key), dict):
                    into[key] = {}
                self._merge(into[key], value, (*place, key), origin)
            else:
                into[key] = value

    def override(self, changes: Overrides) -> None:
        if changes.data is not None:
            self.merge({"data": _source(changes.data, self.registry.names("dataset"))}, "--data")
        if changes.seeds is not None:
            if not 1 <= changes.seeds <= MOST_SEEDS:
                raise InputError(f"--seeds must be from 1 to {MOST_SEEDS}, not {changes.seeds}")
            self.merge({"train": {"seeds": list(range(changes.seeds))}}, "--seeds")
        for name in changes.with_tricks:
            self.merge({"tricks": {name: {}}}, "--with")
        # A new name drops the old one's options, so it must come before the options that are meant for it.
        settings = [parse_setting(each) if isinstance(each, str) else each for each in changes.settings]
        for key, value in sorted(settings, key=lambda setting: setting[0].partition(".")[2] not in _SOURCES):
            self.merge(functools.reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value), "--set")
        if changes.targets:
            self.merge({"data": {"target": list(changes.targets)}}, "--target")
        for name in changes.without_tricks:
            if self.origin(("tricks", name)) in ("--with", "--set") and ("tricks", name) in self._origins:
                raise InputError(f"--without {name} contradicts {self.origin(('tricks', name))}; drop one of them")
            self.merge({"tricks": {name: False}}, "--without")
