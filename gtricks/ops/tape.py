"""Runs many ops as one node of torch's autograd graph.

On small graphs an `autograd.Function` costs more than the kernel inside it. While a tape is open, ops therefore pass
light `Value`s to each other and note their backward steps on it; `fuse` opens one, and turns the results into tensors.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from gtricks.ops.kernels.epilogue import add_rows
from gtricks.ops.kernels.team import ABSENT, Floats, team_size

P = ParamSpec("P")
R = TypeVar("R")

_OPEN: ContextVar["Tape | None"] = ContextVar("tape", default=None)
_KERNELS_ON = ContextVar("kernels", default=True)
open_tape = _OPEN.get

# glibc gives large blocks back to the system, to fault them in again next step, until it has seen a larger one freed.
np.empty(31 << 20, np.uint8)


def empty(rows: int, cols: int) -> Floats:
    """An uninitialised matrix that starts on a cache line."""
    memory = np.empty(rows * cols + 16, np.float32)
    return np.ndarray((rows, cols), np.float32, memory, -memory.__array_interface__["data"][0] % 64)


def summed(a: Floats, b: Floats) -> Floats:
    if a.shape != b.shape:
        raise ValueError(f"cannot add shapes {a.shape} and {b.shape}")
    out = empty(*a.shape)
    add_rows(team_size(a.size), a, b, out)
    return out


class Gradient:
    """The gradient of one value so far. Arrays are shared between gradients, so none is ever changed in place."""

    __slots__ = ("sum", "wanted")

    def __init__(self, wanted: bool) -> None:
        self.sum, self.wanted = ABSENT, wanted

    def add(self, part: Floats) -> None:
        if self.wanted:
            self.sum = part if self.sum is ABSENT else summed(self.sum, part)

    def take(self) -> Floats:
        """Hand over the sum so far, as to a kernel that adds its own part on the way."""
        total, self.sum = self.sum, ABSENT
        return total


_UNWANTED = Gradient(wanted=False)


class Value:
    """What stands in for a tensor on a tape: a matrix (a vector is one row), and the place for its gradient."""

    __slots__ = ("data", "grad", "read")

    def __init__(self, data: Floats, grad: Gradient) -> None:
        self.data, self.grad, self.read = data, grad, False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def __len__(self) -> int:
        return len(self.data)


def as_array(tensor: Tensor | None) -> Floats:
    """A tensor as kernels take it, sharing its memory where it can."""
    if tensor is None:
        return ABSENT
    array: Floats = tensor.numpy(force=True) if tensor.requires_grad else tensor.numpy()
    if array.dtype != np.float32:
        raise TypeError(f"expected float32 like the other inputs, but got {tensor.dtype}")
    return np.ascontiguousarray(array if array.ndim == 2 else array[None])


class Tape:
    def __init__(self) -> None:
        self.recording = torch.is_grad_enabled()
        self.inputs: dict[int, tuple[Tensor, Floats, Gradient]] = {}
        self.constants: list[Tensor] = []
        self.steps: list[tuple[Callable[..., None], tuple[Gradient, ...]]] = []

    def read(self, x: Any) -> tuple[Floats, Gradient]:
        """The numbers in a value, tensor or None, and where its gradient goes."""
        if type(x) is Value:
            x.read = True
            return x.data, x.grad
        if x is None:
            return ABSENT, _UNWANTED
        if not (self.recording and x.requires_grad):
            self.constants.append(x)
            return as_array(x), _UNWANTED
        known = self.inputs.get(id(x))
        if known is None:
            known = self.inputs[id(x)] = (x, as_array(x), Gradient(wanted=True))
        return known[1], known[2]

    def write(self, backward: Callable[..., None], sources: Sequence[Gradient], *results: Floats) -> Any:
        """Values for `results`. Later, `backward` gets their gradients and hands them on to `sources`."""
        wanted = self.recording and any([source.wanted for source in sources])  # noqa: C419 (faster than a generator)
        grads = tuple([Gradient(wanted) for _ in results])
        if wanted:
            self.steps.append((backward, grads))
        return Value(results[0], grads[0]) if len(results) == 1 else tuple(map(Value, results, grads))


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tape: Tape, results: list[Value], *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = tuple(torch.from_numpy(result.data) for result in results)
        context.steps, context.grads = tape.steps, [result.grad for result in results]
        context.sources = [(grad, tensor.dim()) for tensor, _, grad in tape.inputs.values()]
        context.set_materialize_grads(False)
        # The steps hold views of these, so torch must notice if one is changed in place.
        reread = [out for out, result in zip(outputs, results, strict=True) if result.read]
        context.save_for_backward(*inputs, *tape.constants, *reread)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        _ = context.saved_tensors
        for place, grad in zip(context.grads, grads, strict=True):
            if grad is not None:
                place.add(as_array(grad))
        again = torch._C._autograd._get_current_graph_task_keep_graph()
        steps = list(context.steps) if again else context.steps
        while steps:  # popping frees each step's activations for the next step's gradients
            backward, places = steps.pop()
            sums = [place.take() for place in places]
            if any([each is not ABSENT for each in sums]):  # noqa: C419
                backward(*sums)
        given = {grad.data_ptr() for grad in grads if grad is not None}
        return (None, None, *[_as_gradient(place.take(), dims, given) for place, dims in context.sources])


def _as_gradient(array: Floats, dims: int, given: set[int]) -> Tensor | None:
    if array is ABSENT:
        return None
    tensor = torch.from_numpy(array if dims == 2 else array[0])
    # A skip passes its gradient on as it is, and autograd adds in place to a tensor that it believes unshared.
    if tensor.data_ptr() in given:
        return tensor.clone()
    given.add(tensor.data_ptr())
    return tensor


def fuse(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function that touches its tensors through ops alone, and returns one result or a tuple of them."""
    tape = Tape()
    token = _OPEN.set(tape)
    try:
        returned = function(*args, **kwargs)
    finally:
        _OPEN.reset(token)
    parts = returned if isinstance(returned, tuple) else (returned,)
    values = list({id(part): part for part in parts if type(part) is Value}.values())
    if tape.steps and values:
        tensors = _Node.apply(tape, values, *[known[0] for known in tape.inputs.values()])  # type: ignore[no-untyped-call]
    else:
        tensors = [torch.from_numpy(value.data) for value in values]
    found = dict(zip(map(id, values), tensors, strict=True))
    results = tuple(found.get(id(part), part) for part in parts)
    return cast(R, results if isinstance(returned, tuple) else results[0])


def has_kernels(x: Tensor) -> bool:
    """Whether ops on `x` take the fast path: float32 on the CPU."""
    return x.is_cpu and x.dtype is torch.float32 and kernels_on()


def kernels_on() -> bool:
    return not torch.compiler.is_compiling() and _KERNELS_ON.get()


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    """Use the torch definition of every op, as second derivatives and `torch.func` need."""
    token = _KERNELS_ON.set(False)
    try:
        yield
    finally:
        _KERNELS_ON.reset(token)


def primitive(
    on_tape: Callable[..., Any], unless: Callable[..., bool] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Give a torch definition its fast form, `on_tape(tape, *args)`, for all calls but those that `unless` picks."""

    def decorate(definition: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(definition)
        def op(*args: P.args, **kwargs: P.kwargs) -> R:
            tape = open_tape()
            if tape is not None:
                return on_tape(tape, *args, **kwargs)  # type: ignore[no-any-return]
            if has_kernels(cast(Tensor, args[0])) and not (unless and unless(*args, **kwargs)):
                return fuse(op, *args, **kwargs)
            return definition(*args, **kwargs)

        return op

    return decorate


def expect(name: str, array: Floats, rows: int, cols: int) -> None:
    """Kernels check no bounds, so a wrong shape must stop here."""
    if array is not ABSENT and array.shape != (rows, cols):
        raise ValueError(f"{name} has shape {list(array.shape)}, but [{rows}, {cols}] is needed")
