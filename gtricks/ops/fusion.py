"""When ops take the fast path, and the recordings that they keep for it.

On small graphs Python costs as much as the kernels. So a function of ops is recorded once for each kind of input, and
later calls only put new addresses and row counts into the recording.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from gtricks.ops.context import holding
from gtricks.ops.precision import rounds_factors
from gtricks.ops.replay import Recording
from gtricks.ops.tape import OPEN, Tape

P = ParamSpec("P")
R = TypeVar("R")

_KERNELS_ON = ContextVar("kernels", default=True)
_MOST_RECORDINGS = 64


@functools.cache
def _sort(kind: type) -> str:
    if issubclass(kind, Tensor) or hasattr(kind, "words"):
        return "tensor" if issubclass(kind, Tensor) else "changing"
    if issubclass(kind, tuple | list | dict):
        return "dict" if issubclass(kind, dict) else "sequence"
    return "record" if dataclasses.is_dataclass(kind) else "constant"


def _key(things: Iterable[Any], found: dict[int, tuple[int, Any]]) -> Hashable:
    """All about the arguments that a recording depends on. What may change from call to call is put in `found`."""
    key = []
    for thing in things:
        sort = _sort(type(thing))  # type: ignore[arg-type]
        if sort == "constant":
            key.append(thing)
        elif sort == "tensor":
            place, learned = found.setdefault(id(thing), (len(found), thing))[0], thing.requires_grad
            key.append((place, tuple(thing.shape)[not (learned and thing.is_leaf) :], learned))
        elif sort == "changing":
            key.append((found.setdefault(id(thing), (len(found), thing))[0], type(thing)))
        elif sort == "sequence":
            key.append(_key(thing, found))
        else:
            named = thing if sort == "dict" else vars(thing)
            key.append((*named, _key(named.values(), found)) if named else ())
    return tuple(key)


class Fused:
    """A function that touches its tensors through ops alone, and returns one result or a tuple of them.

    `state` are the other tensors that it reads: contiguous, and of fixed shapes.
    """

    def __init__(self, function: Callable[..., Any], state: Sequence[Tensor] = ()) -> None:
        self.function, self.state = function, state
        self._recordings: dict[Hashable, Recording] = {}

    def __call__(self, *args: Any, _mode: Hashable = None, **kwargs: Any) -> Any:
        """`_mode` stands for whatever else decides what the function does."""
        found: dict[int, tuple[int, Any]] = {}
        key = _key((args, kwargs), found), _mode, torch.is_grad_enabled(), rounds_factors()
        given = [thing for _, thing in found.values()]
        if (recording := self._recordings.get(key)) is not None:
            objects = [*self.state, *given]
            recording.compute(objects)
            if (run := recording.bind(objects)) is not None:
                return run()
        tape = Tape([*self.state, *given], len(self.state))
        with holding(OPEN, tape):
            returned = self.function(*args, **kwargs)
        recording = Recording(tape, returned)
        if tape.reusable:
            if len(self._recordings) >= _MOST_RECORDINGS:
                self._recordings.clear()
            self._recordings[key] = recording
        run = recording.bind(tape.objects)
        assert run is not None
        return run()


def kernels_on() -> bool:
    return not torch.compiler.is_compiling() and _KERNELS_ON.get()


def has_kernels(x: Tensor) -> bool:
    """Whether ops on `x` take the fast path: float32 on the CPU."""
    return x.is_cpu and x.dtype is torch.float32 and kernels_on()


def plain_torch() -> contextlib.AbstractContextManager[None]:
    """Use the torch definition of every op, as second derivatives and `torch.func` need."""
    return holding(_KERNELS_ON, False)


def primitive(record: Callable[..., Any], unless: Callable[..., bool]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Give a torch definition its fast form, `record(tape, *args)`, for all lone calls that `unless` does not pick."""

    def decorate(definition: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(definition)
        def op(*args: P.args, **kwargs: P.kwargs) -> R:
            if not torch.compiler.is_compiling() and (tape := OPEN.get()) is not None:
                return cast(R, record(tape, *args, **kwargs))
            if has_kernels(cast(Tensor, args[0])) and not unless(*args, **kwargs):
                return cast(R, alone(*args, **kwargs))
            return definition(*args, **kwargs)

        alone: Any = Fused(op)
        return op

    return decorate
