"""Records a function of ops as a program: its kernel calls, then those of its gradient.

While a tape is open, ops compute nothing. They pass `Value`s to each other, and note their calls and backward steps.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from gtricks.ops.context import holding
from gtricks.ops.kernels.rows import add_rows, column_sums, sum_shares
from gtricks.ops.program import ABSENT, ONE, THREADS, Matrix, Program, Word

T = TypeVar("T")
OPEN: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class Gradient:
    """The gradient of one matrix so far. That of an input is added to memory which the caller supplies."""

    def __init__(self, tape: "Tape", of: Matrix, *, wanted: bool, supplied: bool = False) -> None:
        self.tape, self.of, self.wanted, self.supplied = tape, of, wanted, supplied
        self.sum = of._replace(address=tape.variable()) if supplied else ABSENT

    def extend(self) -> tuple[Matrix, Matrix]:
        """(base, out), for a kernel that stores base plus its own part in out. Both are absent if it is not wanted."""
        base = self.sum
        if self.wanted and not self.supplied:  # never in place: gradients share their matrices
            self.sum = self.tape.new(self.of.rows, self.of.cols)
        return base, self.sum

    def add(self, part: Matrix) -> None:
        if self.wanted and self.sum is ABSENT:
            self.sum = part
        elif self.wanted:
            self.tape.call(add_rows, part, *self.extend())

    def shares(self) -> Matrix:
        """A row for each thread's part of a small gradient, to be passed to `add_shares`."""
        return self.tape.new(THREADS, self.tape.fixed(self.of.rows) * self.of.cols) if self.wanted else ABSENT

    def add_rows_of(self, grad: Matrix) -> None:
        """For a bias."""
        if self.wanted:
            shares = self.shares()
            self.tape.call(column_sums, grad, shares)
            self.add_shares(shares)

    def add_shares(self, shares: Matrix) -> None:
        if self.wanted:
            self.tape.call(sum_shares, shares, *self.extend())


@dataclass(frozen=True, eq=False)
class Value:
    """What stands in for a tensor on a tape. A vector is a matrix of one row."""

    matrix: Matrix
    grad: Gradient


@dataclass(frozen=True, eq=False)
class Deferred:
    """A sparse value, whose dense form is recorded only if an op asks for it."""

    entries: Any
    dense: Callable[[], Value]


class Known(int):
    """The place of an object among those that each run gets or computes."""


class Reader(NamedTuple):
    """How each run gets some of its words: `read(object)` gives them, and what must stay alive for them to hold."""

    source: Known
    read: Callable[[Any], tuple[Sequence[int], Any]]
    words: list[Word]


def matrix_words(tensor: Tensor) -> tuple[tuple[int, int, int], Tensor]:
    if tensor.dtype is not torch.float32 or not tensor.is_cpu:
        raise TypeError(f"expected float32 on the CPU like the other inputs, but got {tensor.dtype} on {tensor.device}")
    tensor = tensor.contiguous()
    rows, cols = tensor.shape if tensor.dim() != 1 else (1, len(tensor))
    return (tensor.data_ptr(), rows, cols), tensor


class Tape(Program):
    def __init__(self, objects: list[Any], state: int) -> None:
        """`objects` are the function's inputs. The first `state` of them are tensors whose shapes never change."""
        super().__init__()
        self.objects, self.state = objects, state
        self.training = torch.is_grad_enabled()
        self.reusable = True
        self.computed: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self.readers: dict[tuple[Known, Any], Reader] = {}
        self.inputs: dict[Known, Value] = {}
        self._places = {id(each): Known(place) for place, each in reversed(list(enumerate(objects)))}
        self._steps: list[tuple[Callable[..., None], list[Gradient]]] = []

    def place(self, thing: Any) -> Known:
        if id(thing) not in self._places:  # made by code that we cannot run again, so this recording serves once
            self.reusable = False
            self.compute(lambda: thing, ())
        return self._places[id(thing)]

    def compute(self, function: Callable[..., T], args: tuple[Any, ...]) -> T:
        changing = (self.place(arg) if isinstance(arg, Tensor) or hasattr(arg, "words") else arg for arg in args)
        self.computed.append((function, tuple(changing)))
        with holding(OPEN, None):
            result = function(*args)
        self._places.setdefault(id(result), Known(len(self.objects)))
        self.objects.append(result)
        return result

    def read_words(self, thing: Any, read: Callable[[Any], tuple[Sequence[int], Any]] | None = None) -> list[Word]:
        """The words that `thing.words()` gives, in this run and in each later one."""
        key = self.place(thing), read or type(thing).words
        if key not in self.readers:
            self.readers[key] = Reader(*key, [self.variable(value) for value in key[1](thing)[0]])
        return self.readers[key].words

    def read(self, x: Any) -> Value:
        """The matrix in a value, tensor or None, and its gradient."""
        if isinstance(x, Value):
            return x
        if isinstance(x, Deferred):
            return x.dense()
        if x is None:
            return Value(ABSENT, Gradient(self, ABSENT, wanted=False))
        place = self.place(x)
        if place not in self.inputs:
            _, rows, cols = matrix_words(x)[0]
            if place < self.state:
                matrix = Matrix(self.variable(), self.constant(rows), cols)
            else:
                address, height, width = self.read_words(x, matrix_words)
                matrix = Matrix(address, ONE if x.dim() == 1 else height, cols)
                self.fixed(width)
            wanted = self.training and x.requires_grad
            self.inputs[place] = Value(matrix, Gradient(self, matrix, wanted=wanted, supplied=wanted))
        return self.inputs[place]

    def write(self, backward: Callable[..., None], sources: Sequence[Value], *results: Matrix) -> Any:
        """Values for `results`. Later, `backward` gets their gradients and hands them on to `sources`."""
        wanted = any(source.grad.wanted for source in sources)
        values = [Value(result, Gradient(self, result, wanted=wanted)) for result in results]
        self._steps.append((backward, [value.grad for value in values]))
        return values[0] if len(values) == 1 else tuple(values)

    def record_backward(self, results: list[Value]) -> list[Word]:
        """Returns the words for the addresses of the results' gradients."""
        given = [result.matrix._replace(address=self.variable()) for result in results]
        for result, matrix in zip(results, given, strict=True):
            result.grad.add(matrix)
        for backward, grads in reversed(self._steps):
            if any(grad.sum is not ABSENT for grad in grads):
                backward(*(grad.sum for grad in grads))
        return [matrix.address for matrix in given]


def each_call(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, for code in a fusable block that must run again at every call, such as torch ops on the batch.

    Of the arguments, tensors and `Edges` follow the batch, and all others are remembered as they are.
    """
    tape = OPEN.get()
    return function(*args) if tape is None else tape.compute(function, args)
