"""Which stacks of tricks an ablation trains, and how their scores combine into effects."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gtricks.errors import InputError

Stack = frozenset[str]
Mode = Literal["leave-one-out", "add-one", "all-subsets"]

MOST_IN_SUBSETS = 8


class Contrast(NamedTuple):
    name: str
    weights: Mapping[Stack, float]
    note: str = ""


def _names(tricks: Stack) -> str:
    return ", ".join(sorted(tricks))


@dataclass(frozen=True)
class Design:
    recipe: Stack
    kept: Stack  # of those, the ones that are always on
    requires: Mapping[str, Sequence[str]]  # for the recipe's tricks and the candidates
    builds: Callable[[Stack], bool]

    @property
    def subjects(self) -> list[str]:
        return sorted(self.requires.keys() - self._with_needs(self.kept))

    def _with_needs(self, stack: Stack) -> Stack:
        more = stack.union(*(self.requires[name] for name in stack))
        return stack if more == stack else self._with_needs(more)

    def working(self, stack: Stack) -> Stack:
        """Without the tricks that lack one that they need."""
        return frozenset(name for name in stack if self._with_needs(frozenset([name])) <= stack)

    def reference(self, mode: Mode) -> Stack:
        return self._with_needs(self.kept) if mode == "add-one" else self.recipe

    def _added(self, name: str, base: Stack) -> Contrast:
        """A candidate that clashes with one trick takes its place."""
        full = self._with_needs(base | {name})
        without, note = full - {name}, f"with {_names(full - base - {name})}" * (len(full - base) > 1)
        if not self.builds(full):
            swaps = (self.working(full - {other}) for other in sorted(base - self.kept))
            if swapped := next((each for each in swaps if name in each and self.builds(each)), None):
                full, note = swapped, f"in place of {_names(full - swapped)}"
        return Contrast(name, {full: 1, without: -1}, note)

    def _removed(self, name: str) -> Contrast:
        without = self.working(self.recipe - {name})
        dependants = self.recipe - without - {name}
        return Contrast(name, {without | {name}: 1, without: -1}, f"without {_names(dependants)}" * bool(dependants))

    def _shapley(self, *names: str) -> Contrast:
        """Shapley's value of one trick, or his interaction index of two."""
        others, weights = [each for each in self.subjects if each not in names], defaultdict[Stack, float](float)
        for size in range(len(others) + 1):
            share = 1 / ((len(others) + 1) * math.comb(len(others), size))
            for chosen, on in itertools.product(
                itertools.combinations(others, size), itertools.product((True, False), repeat=len(names))
            ):
                stack = self._with_needs(self.kept).union(chosen, itertools.compress(names, on))
                weights[self.working(stack)] += share * (-1) ** on.count(False)
        return Contrast(" + ".join(names), {stack: weight for stack, weight in weights.items() if abs(weight) > 1e-12})

    def effects(self, mode: Mode) -> list[Contrast]:
        if not self.subjects:
            raise InputError("the recipe has no trick to ablate; name candidates with --try TRICK")
        if mode == "all-subsets":
            if len(self.subjects) > MOST_IN_SUBSETS:
                raise InputError(
                    f"all subsets of {len(self.subjects)} tricks are too many, and the limit is {MOST_IN_SUBSETS} "
                    "tricks; hold some fixed with --keep TRICK"
                )
            return list(map(self._shapley, self.subjects))
        base = self.reference(mode)
        return [self._removed(name) if name in base else self._added(name, base) for name in self.subjects]

    def interactions(self, mode: Mode) -> list[Contrast]:
        pairs = itertools.combinations(self.subjects, 2) if mode == "all-subsets" else ()
        return [self._shapley(*pair) for pair in pairs]
