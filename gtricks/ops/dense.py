"""Ops on rows alone: linear maps, sums and concatenation."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.kernels.matmul import linear_backward, linear_forward
from gtricks.ops.kernels.team import ABSENT, Floats, team_size
from gtricks.ops.tape import Tape, empty, expect, primitive, summed


def _linear(tape: Tape, x: Any, /, weight: Any, bias: Any = None, add: Any = None) -> Any:
    (rows, grad_x), (matrix, grad_weight) = tape.read(x), tape.read(weight)
    (offset, grad_bias), (base, grad_add) = tape.read(bias), tape.read(add)
    count, (outputs, inputs) = len(rows), matrix.shape
    expect("x", rows, count, inputs)
    expect("bias", offset, 1, outputs)
    expect("add", base, count, outputs)
    out, threads = empty(count, outputs), team_size(count * matrix.size // 32)
    linear_forward(threads, rows, matrix, offset, base, out)

    def backward(grad: Floats) -> None:
        shares = empty(threads, matrix.size + outputs)
        result = empty(count, inputs) if grad_x.wanted else ABSENT
        linear_backward(threads, grad, rows, matrix, grad_x.take(), result, shares)
        grad_x.add(result)
        grad_weight.add(shares[0, :-outputs].reshape(outputs, inputs))
        grad_bias.add(shares[:1, -outputs:])
        grad_add.add(grad)

    return tape.write(backward, (grad_weight, grad_x, grad_bias, grad_add), out)


@primitive(_linear, unless=lambda x, *_, **__: x.dim() != 2)
def linear(x: Tensor, /, weight: Tensor, bias: Tensor | None = None, add: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias + add`, for x [rows, in], weight [out, in] and add [rows, out]."""
    out = F.linear(x, weight, bias)
    return out if add is None else out + add


def _add(tape: Tape, a: Any, b: Any, /) -> Any:
    (left, grad_a), (right, grad_b) = tape.read(a), tape.read(b)

    def backward(grad: Floats) -> None:
        grad_a.add(grad)
        grad_b.add(grad)

    return tape.write(backward, (grad_a, grad_b), summed(left, right))


@primitive(_add, unless=lambda a, b: True)  # alone, it gains nothing over torch
def add(a: Tensor, b: Tensor, /) -> Tensor:
    """The sum of two matrices of one shape."""
    return a + b


def _concat(tape: Tape, *parts: Any) -> Any:
    arrays, grads = zip(*map(tape.read, parts), strict=True)
    widths = [array.shape[1] for array in arrays]

    def backward(grad: Floats) -> None:
        start = 0
        for width, place in zip(widths, grads, strict=True):
            if place.wanted:
                place.add(np.ascontiguousarray(grad[:, start : start + width]))
            start += width

    return tape.write(backward, grads, np.concatenate(arrays, 1, out=empty(len(arrays[0]), sum(widths))))


@primitive(_concat, unless=lambda *parts: True)
def concat(*parts: Tensor) -> Tensor:
    """Matrices side by side."""
    return torch.cat(parts, 1)
