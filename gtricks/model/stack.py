"""A recipe's tricks behind a pluggy manager of their own, asked in a fixed order."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pluggy

from gtricks import hooks
from gtricks.data import Graphs
from gtricks.data.cache import prepare_graphs
from gtricks.errors import InputError, Refusal, Unusable, suggestion
from gtricks.hooks import Trick
from gtricks.model.randomness import seeded
from gtricks.registry import hook_names


def refusal(name: str, reason: object) -> InputError:
    fault = f"the trick {name} cannot be used here: {reason}"
    error = Unusable(f"{fault}. To leave it out, add --without {name}")
    error.reason = fault
    return error


def new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("gtricks")
    manager.add_hookspecs(hooks)
    return manager


def register(manager: pluggy.PluginManager, name: str, trick: Trick) -> None:
    """pluggy alone would pass over a misspelt hook, and over one that lacks its marker."""
    try:
        manager.register(trick, name)
    except pluggy.PluginValidationError as error:
        raise Refusal(" ".join(str(error).split())) from error
    implemented = {caller.name for caller in manager.get_hookcallers(trick) or ()}
    for hook in implemented - set(hook_names()):
        raise Refusal(f"{hook} is no hook; {suggestion(hook, hook_names())}")
    for hook in set(hook_names()) - implemented:
        if callable(getattr(type(trick), hook, None)):
            raise Refusal(f"its method {hook} lacks @hookimpl")


class TrickStack:
    def __init__(self, tricks: Mapping[str, Trick], seed: int = 0, *, cached: bool = True) -> None:
        self.tricks = dict(sorted(tricks.items(), key=lambda item: (item[1].phase, item[0])))
        self.seed, self._cached = seed, cached
        self._acted: set[str] = set()
        self._manager = new_manager()
        for name, trick in self.tricks.items():
            if lacking := [other for other in trick.requires if other not in tricks]:
                raise refusal(name, f"it needs {lacking[0]}, which --with {lacking[0]} adds")
            try:
                register(self._manager, name, trick)
            except Refusal as error:
                raise refusal(name, error) from error

    def implementing(self, hook: str) -> list[str]:
        found = {impl.plugin_name for impl in getattr(self._manager.hook, hook).get_hookimpls()}
        return [name for name in self.tricks if name in found]

    def is_local(self, hooks: Iterable[str]) -> bool:
        return all(self.tricks[name].local for hook in hooks for name in self.implementing(hook))

    def _ask(self, name: str, hook: str, **arguments: Any) -> Any:
        others = [trick for other, trick in self.tricks.items() if other != name]
        try:
            return next(iter(self._manager.subset_hook_caller(hook, others)(**arguments)), None)
        except Refusal as reason:
            raise refusal(name, reason) from reason

    def collect(self, hook: str, *place: int | str, **arguments: Any) -> dict[str, Any]:
        """Each trick's answer, by name. A trick draws its initial weights from a seed of its own for this `place`."""
        answers = {}
        for name in self.implementing(hook):
            with seeded(self.seed, name, hook, *place):
                answer = self._ask(name, hook, **arguments)
            if answer is not None:
                answers[name] = answer
        self._acted.update(answers)
        return answers

    def exclusive(self, hook: str, *place: int | str, **arguments: Any) -> Any:
        answers = self.collect(hook, *place, **arguments)
        if len(answers) > 1:
            first, second, *_ = answers
            raise InputError(
                f"the tricks {first} and {second} both fill {hook}; add --without {first} or --without {second}"
            )
        return next(iter(answers.values()), None)

    def prepare(self, graphs: Graphs) -> Graphs:
        for name in self.implementing("prepare"):
            with seeded(name, "prepare"):
                prepare = partial(self._ask, name, "prepare")
                result = prepare_graphs(self.tricks[name], prepare, graphs) if self._cached else prepare(graphs=graphs)
            graphs = graphs if result is None else result
        return graphs

    def check_all_acted(self) -> None:
        """Call after every hook has been asked: a trick that is on must never be silently idle."""
        for name in self.tricks:
            if name not in self._acted and name not in self.implementing("prepare"):
                raise refusal(name, "it finds nothing to act on in this model")
