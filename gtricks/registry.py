"""Finds plugins and shipped recipes. Listing them imports neither a plugin nor torch."""

import ast
import functools
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import re
import sys
import tomllib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gtricks.errors import InputError, suggestion

Kind = Literal["trick", "backbone", "dataset"]
KINDS: tuple[Kind, ...] = ("trick", "backbone", "dataset")
FILE_MODULES = "gtricks_file_"  # how the names of the modules made from --plugin files start
GROUPS = ("tricks", "backbones", "datasets", "recipes")
_BASES: dict[str, Kind] = {"Trick": "trick", "Backbone": "backbone", "Source": "dataset"}


class Entry(NamedTuple):
    name: str
    kind: str
    summary: str
    package: str
    hooks: tuple[str, ...] = ()
    problem: str | None = None  # as far as the source shows without running it


class Plugin(NamedTuple):
    """Where a plugin's class is: in an installed package's module, or in a file."""

    name: str
    attribute: str
    module: str | None = None
    package: str | None = None
    version: str | None = None
    file: Path | None = None

    @property
    def provider(self) -> str:
        return f"the file {self.file}" if self.file else f"the package {self.package}"

    @property
    def is_built_in(self) -> bool:
        return self.package == "gtricks"

    def load(self) -> Any:
        try:
            module = _import_file(self.file) if self.file else importlib.import_module(str(self.module))
            return functools.reduce(getattr, self.attribute.split("."), module)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.name} of {self.provider} fails to load: {error!r}") from error

    def source(self) -> str:
        return importlib.util.decode_source((self.file or _find_module(str(self.module))).read_bytes())


def _import_file(path: Path) -> Any:
    source = path.read_bytes()
    name = f"{FILE_MODULES}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = type(sys)(name)  # pydantic and inspect look for it there
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _find_module(module: str) -> Path:
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:  # find_spec on a dotted name would import the parents
        spec = spec and importlib.machinery.PathFinder.find_spec(part, spec.submodule_search_locations or [])
    if spec is None or spec.origin is None:
        raise OSError(f"there is no module {module}")
    return Path(spec.origin)


@functools.cache
def _installed() -> dict[str, list[Plugin]]:
    found: dict[str, list[Plugin]] = {}
    for package in {each.name: each for each in reversed(list(_providers()))}.values():  # the first on the path counts
        for point in package.entry_points:
            found.setdefault(point.group, []).append(
                Plugin(point.name, point.attr or "", point.module, package.name, package.version)
            )
    return found


def _providers() -> Iterable[importlib.metadata.Distribution]:
    return (
        each
        for each in importlib.metadata.distributions()
        if any(point.group.startswith("gtricks.") for point in each.entry_points)
    )


def _in_file(path: Path) -> list[tuple[Kind, Plugin]]:
    """A file's only plugin is named after the file, and each of several after its class."""
    try:
        tree = ast.parse(path.read_bytes(), path)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"--plugin {path} cannot be read: {error}") from error
    kinds = dict(_BASES)
    classes = []
    for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        if kind := next(filter(None, (kinds.get(ast.unparse(base).rpartition(".")[2]) for base in node.bases)), None):
            kinds[node.name] = kind
            classes += [node.name] * (not node.name.startswith("_"))
    if not classes:
        raise InputError(f"--plugin {path} defines no subclass of Trick, Backbone or Source")
    names = (
        [path.stem] if len(classes) == 1 else [re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower() for name in classes]
    )
    return [(kinds[each], Plugin(name, each, file=path.absolute())) for name, each in zip(names, classes, strict=True)]


@functools.cache
def hook_names() -> list[str]:
    return [
        node.name
        for node in ast.parse(Path(__file__).with_name("hooks.py").read_bytes()).body
        if isinstance(node, ast.FunctionDef)
    ]


class Registry:
    """The installed plugins, and those in `files`. Only a plugin that is asked for is imported."""

    def __init__(self, files: Iterable[str | Path] = (), outside: Iterable[str] = ()) -> None:
        """`outside` are the names that a stored recipe had from elsewhere: a later built-in must not stand in."""
        self._outside = set(outside)
        self.from_files = [found for file in dict.fromkeys(map(Path, files)) for found in _in_file(file)]
        for kind, plugin in self.from_files:
            if any(other.is_built_in for other in self._candidates(kind, plugin.name)):
                raise InputError(
                    f"--plugin {plugin.file}: {plugin.name} is the name of a built-in {kind}; rename yours"
                )

    def _plugins(self, kind: Kind) -> list[Plugin]:
        installed = _installed().get(f"gtricks.{kind}s", ())
        return [
            *(plugin for each, plugin in self.from_files if each == kind),
            *(each for each in installed if not (each.is_built_in and each.name in self._outside)),
        ]

    def _candidates(self, kind: Kind, name: str) -> list[Plugin]:
        return [plugin for plugin in self._plugins(kind) if plugin.name == name]

    def names(self, kind: Kind) -> list[str]:
        return sorted({plugin.name for plugin in self._plugins(kind)})

    def find(self, kind: Kind, name: str) -> Plugin:
        """A built-in keeps its name whoever else claims it, and a file stands in for an installed package."""
        every = self._candidates(kind, name)
        if not every:
            raise InputError(f"there is no {kind} named {name}; {suggestion(name, self.names(kind))}")
        first, *rivals = [each for each in every if each.is_built_in] or [each for each in every if each.file] or every
        if rivals:
            raise InputError(f"{first.provider} and {rivals[0].provider} both provide the {kind} {name}; remove one")
        return first

    def families(self) -> list[str | None]:
        return [family.package for family in _installed().get("gtricks.backbone_families", ())]

    def load(self, kind: Kind, name: str) -> tuple[Any, Plugin]:
        """A backbone that is not installed by that name may belong to a family, as PyTorch Geometric's do."""
        if kind == "backbone" and not self._candidates(kind, name):
            families = [(family.load(), family) for family in _installed().get("gtricks.backbone_families", ())]
            for family, plugin in families:
                if (found := family.backbone(name)) is not None:
                    return found, plugin._replace(name=name)
            known = [*self.names(kind), *(each for family, _ in families for each in family.names())]
            raise InputError(f"there is no backbone named {name}; {suggestion(name, known)}")
        plugin = self.find(kind, name)
        return plugin.load(), plugin

    def describe(self, kind: Kind, plugin: Plugin) -> Entry:
        entry = Entry(plugin.name, kind, "", plugin.package or str(plugin.file))
        try:
            module = ast.parse(plugin.source())
            if (winner := self.find(kind, plugin.name)) != plugin:
                raise InputError(f"its name is taken by {winner.provider}")
        except (OSError, SyntaxError, ValueError, InputError) as error:
            return entry._replace(problem=str(error))
        found = next(
            (node for node in module.body if isinstance(node, ast.ClassDef) and node.name == plugin.attribute), module
        )
        methods = (node for node in found.body if isinstance(node, ast.FunctionDef))
        hooks = tuple(
            node.name
            for node in methods
            if any(re.search(r"hookimpl(?!.*specname)", ast.unparse(mark)) for mark in node.decorator_list)
        )
        problem = next(
            (f"{hook} is no hook; {suggestion(hook, hook_names())}" for hook in hooks if hook not in hook_names()), None
        )
        return entry._replace(summary=(ast.get_docstring(found) or "").partition("\n")[0], hooks=hooks, problem=problem)

    def entries(self, kind: Kind) -> list[Entry]:
        return [self.describe(kind, plugin) for plugin in sorted(self._plugins(kind), key=lambda plugin: plugin.name)]


def shipped_recipes() -> dict[str, Path]:
    """By name, such as `gnn_plus/zinc_gin`. Files that start with an underscore are only there to be extended."""
    root = Path(str(files("gtricks_recipes")))
    paths = sorted(root.rglob("[!_]*.toml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def installed(group: str, plugins: Iterable[str | Path] = ()) -> list[Entry]:
    """The tricks, backbones, datasets or recipes that there are, with those in the `plugins` files."""
    if group not in GROUPS:
        raise InputError(f"cannot list {group}; {suggestion(group, GROUPS)}")
    if group != "recipes":
        return Registry(plugins).entries(KINDS[GROUPS.index(group)])
    return [
        Entry(name, "recipe", tomllib.loads(path.read_text("utf-8"))["description"], "gtricks")
        for name, path in shipped_recipes().items()
    ]
