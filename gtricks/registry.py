"""Finds plugins and shipped recipes. Listing them imports neither a plugin nor torch."""

import ast
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gtricks.errors import InputError, suggestion

Kind = Literal["trick", "backbone", "dataset"]
KINDS: tuple[Kind, ...] = ("trick", "backbone", "dataset")
GROUPS = ("tricks", "backbones", "datasets", "recipes")


class Entry(NamedTuple):
    name: str
    kind: str
    summary: str
    package: str
    hooks: tuple[str, ...] = ()


@functools.cache
def _entry_points() -> Any:
    return importlib.metadata.entry_points()


def _points(kind: Kind) -> list[importlib.metadata.EntryPoint]:
    return sorted(_entry_points().select(group=f"gtricks.{kind}s"), key=lambda point: point.name)


def _package(point: importlib.metadata.EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def names(kind: Kind) -> list[str]:
    return [point.name for point in _points(kind)]


def require(kind: Kind, name: str) -> None:
    if name not in names(kind):
        raise InputError(f"there is no {kind} named {name}; {suggestion(name, names(kind))}")


def load(kind: Kind, name: str) -> Any:
    """Import one plugin's class, and no other: a broken plugin harms only the recipes that use it."""
    require(kind, name)
    point, *rivals = (point for point in _points(kind) if point.name == name)
    if rivals:
        raise InputError(f"{_package(point)} and {_package(rivals[0])} both provide the {kind} {name}; uninstall one")
    try:
        return point.load()
    except Exception as error:
        raise InputError(f"the {kind} {name} of the package {_package(point)} fails to load: {error!r}") from error


def _source(module: str) -> str:
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:  # find_spec on a dotted name would import the parents
        spec = spec and importlib.machinery.PathFinder.find_spec(part, spec.submodule_search_locations or [])
    if spec is None or spec.origin is None:
        raise OSError(f"no module {module}")
    return importlib.util.decode_source(Path(spec.origin).read_bytes())


def _describe(kind: Kind, point: importlib.metadata.EntryPoint) -> Entry:
    try:
        module = ast.parse(_source(point.module))
    except (OSError, SyntaxError, ValueError) as error:
        return Entry(point.name, kind, f"(cannot be read: {error})", _package(point))
    found = next((node for node in module.body if isinstance(node, ast.ClassDef) and node.name == point.attr), module)
    methods = (node for node in found.body if isinstance(node, ast.FunctionDef))
    hooks = tuple(node.name for node in methods if any("hookimpl" in ast.unparse(mark) for mark in node.decorator_list))
    return Entry(point.name, kind, (ast.get_docstring(found) or "").partition("\n")[0], _package(point), hooks)


def plugin_entries(kind: Kind) -> list[Entry]:
    return [_describe(kind, point) for point in _points(kind)]


def shipped_recipes() -> dict[str, Path]:
    """By name, such as `gnn_plus/zinc_gin`. Files that start with an underscore are only there to be extended."""
    root = Path(str(files("gtricks_recipes")))
    paths = sorted(root.rglob("[!_]*.toml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def installed(group: str) -> list[Entry]:
    """The tricks, backbones, datasets or recipes that there are."""
    if group not in GROUPS:
        raise InputError(f"cannot list {group}; {suggestion(group, GROUPS)}")
    if group != "recipes":
        return plugin_entries(KINDS[GROUPS.index(group)])
    return [
        Entry(name, "recipe", tomllib.loads(path.read_text("utf-8"))["description"], "gtricks")
        for name, path in shipped_recipes().items()
    ]
