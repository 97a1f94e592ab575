"""Recipes that differ from a given one in tricks, options or width."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gtricks.data.cache import digest_files
from gtricks.errors import InputError
from gtricks.hooks import Trick
from gtricks.recipe import Recipe, load_trick, with_options
from gtricks.registry import Registry
from gtricks.train.problem import Problem

Candidates = str | Sequence[str] | Mapping[str, Mapping[str, Any]]  # names, or the options for each

TABLES = ("backbone", "encoder", "head", "train")
_LARGEST_GAP = 64  # between two widths that build, as with 64 heads


class Variants:
    """`tricks` are the recipe's and the candidates."""

    def __init__(self, recipe: Recipe, plugins: Sequence[str | Path]) -> None:
        self.recipe, self.tricks, self._outside = recipe, dict(recipe.tricks), dict(recipe.outside)
        self._registry = Registry(
            [*plugins, *(each.file for each in recipe.outside.values() if each.file and not plugins)], recipe.outside
        )

    def add(self, candidates: Candidates, origin: str) -> None:
        """With the tricks that they need."""
        given = candidates if isinstance(candidates, Mapping) else {name: {} for name in listed(candidates)}
        for name, options in given.items():
            if name in self.tricks:
                if options:
                    raise InputError(f"{origin} {name}: the recipe has that trick already; leave out {origin} {name}")
                continue
            self.tricks[name] = load_trick(self._registry, name, options, origin)
            if not (plugin := self._registry.find("trick", name)).is_built_in:
                self._outside[name] = plugin
        for name in given:
            self.add([each for each in self.tricks[name].requires if each not in self.tricks], origin)

    def settled(self) -> dict[str, Any] | None:
        """The options that were given for candidates, by dotted key."""
        tried = {name: trick for name, trick in self.tricks.items() if name not in self.recipe.tricks}
        given = {
            f"tricks.{name}.{key}": getattr(trick, key)
            for name, trick in tried.items()
            for key in trick.model_fields_set
        }
        return given or None

    def code(self) -> str | None:
        """A hash of the plugin files."""
        files = [plugin.file for _, plugin in sorted(self._outside.items()) if plugin.file]
        return digest_files(files)[:12] if files else None

    def make(self, stack: Iterable[str], settings: Mapping[str, Any] | None = None, origin: str = "search") -> Recipe:
        """With exactly these tricks, and the dotted `settings` for the options of them and of `TABLES`."""
        changes = defaultdict[str, dict[str, Any]](dict)
        for key, value in (settings or {}).items():
            changes[key.rpartition(".")[0]][key.rpartition(".")[2]] = value

        def changed(options: Any, place: str) -> Any:
            return with_options(options, place, changes[place], origin) if changes[place] else options

        tricks: dict[str, Trick] = {name: changed(self.tricks[name], f"tricks.{name}") for name in sorted(stack)}
        return replace(
            self.recipe,
            tricks=tricks,
            outside={name: each for name, each in self._outside.items() if name in tricks or name not in self.tricks},
            search={},
            **{table: changed(getattr(self.recipe, table), table) for table in TABLES},
        )


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def with_seeds(recipe: Recipe, seeds: Iterable[int]) -> Recipe:
    return replace(recipe, train=with_options(recipe.train, "train", {"seeds": list(seeds)}, "--seeds"))


def count_parameters(problem: Problem, recipe: Recipe) -> int:
    """Raises InputError if the recipe cannot be trained on that problem's data."""
    variant = problem.variant(recipe)
    return variant.learner(variant.replicates[0]).count_parameters()


def resized(problem: Problem, recipe: Recipe, parameters: int, *, at_most: bool = False) -> Recipe:
    """With the width that comes nearest to that many parameters."""

    @functools.cache
    def built(width: int) -> tuple[float, Recipe | None]:
        """The first width from this one on that builds."""
        for hidden in range(width, width + _LARGEST_GAP + recipe.backbone.hidden):
            try:
                other = replace(recipe, backbone=with_options(recipe.backbone, "backbone", {"hidden": hidden}, ""))
                return count_parameters(problem, other), other
            except InputError:
                continue
        return float("inf"), None

    end = recipe.backbone.hidden
    while built(end)[0] <= parameters and built(2 * end)[0] > built(end)[0]:
        end *= 2
    above = bisect.bisect_right(range(end + 1), float(parameters), 1, key=lambda width: built(width)[0])
    nearby = [built(width) for width in (above - 1, above) if width]
    fitting = [each for each in nearby if each[0] <= parameters or not at_most]
    if not fitting:
        raise InputError(
            f"at any width, the model has more than {parameters:,} parameters; the least is {built(1)[0]:,}"
        )
    return min(fitting, key=lambda each: abs(each[0] - parameters))[1] or recipe
