"""Ops on rows alone: linear maps, sums and concatenation."""

from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.aggregation import record_sum
from gtricks.ops.fusion import primitive
from gtricks.ops.kernels.matmul import CHUNK, linear_backward, linear_forward
from gtricks.ops.kernels.rows import add_rows, copy_columns, transpose
from gtricks.ops.precision import as_factor, rounds_factors
from gtricks.ops.program import ABSENT, ONE, THREADS, Matrix
from gtricks.ops.sparse import read_sparse
from gtricks.ops.tape import Tape

_WORTH_GATHERING = 128  # the width from which a product costs much more than copying its rows


def _transposed(tape: Tape, x: Any) -> Any:
    x = tape.read(x)
    out = tape.new(tape.constant(x.matrix.cols), tape.fixed(x.matrix.rows))
    tape.call(transpose, x.matrix, ABSENT, out)
    return tape.write(lambda grad: tape.call(transpose, grad, *x.grad.extend()), (x,), out)


def _linear(tape: Tape, x: Any, /, weight: Any, bias: Any = None, add: Any = None) -> Any:
    if (entries := read_sparse(tape, x)) is not None:
        product = record_sum(tape, _transposed(tape, weight), entries, None, bias)
        return product if add is None else _add(tape, product, add)
    x, weight, bias, add = map(tape.read, (x, weight, bias, add))
    rows, outputs = x.matrix.rows, tape.fixed(weight.matrix.rows)
    tape.expect("x", x.matrix, rows, weight.matrix.cols)
    tape.expect("bias", bias.matrix, ONE, outputs)
    tape.expect("add", add.matrix, rows, outputs)
    out, rounded = tape.new(rows, outputs), rounds_factors()
    tape.call(linear_forward, rounded, x.matrix, weight.matrix, bias.matrix, add.matrix, out)

    def backward(grad: Matrix) -> None:
        for_weight, for_bias = weight.grad.shares(), bias.grad.shares()
        space = (
            tape.new(THREADS, CHUNK * (outputs + x.matrix.cols))
            if min(outputs, x.matrix.cols) >= _WORTH_GATHERING
            else ABSENT
        )
        tape.call(
            linear_backward, rounded, grad, x.matrix, weight.matrix, *x.grad.extend(), for_weight, for_bias, space
        )
        weight.grad.add_shares(for_weight)
        bias.grad.add_shares(for_bias)
        add.grad.add(grad)

    return tape.write(backward, (x, weight, bias, add), out)


@primitive(_linear, unless=lambda x, *_, **__: x.dim() != 2)
def linear(x: Tensor, /, weight: Tensor, bias: Tensor | None = None, add: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias + add`, for x [rows, in], weight [out, in] and add [rows, out]."""
    if rounds_factors():
        out = F.linear(as_factor(x), as_factor(weight)).to(x.dtype)
        out = out if bias is None else out + bias
    else:
        out = F.linear(x, weight, bias)
    return out if add is None else out + add


def _add(tape: Tape, a: Any, b: Any, /) -> Any:
    a, b = tape.read(a), tape.read(b)
    tape.expect("the second summand", b.matrix, *a.matrix[1:])
    out = tape.new(*a.matrix[1:])
    tape.call(add_rows, a.matrix, b.matrix, out)

    def backward(grad: Matrix) -> None:
        a.grad.add(grad)
        b.grad.add(grad)

    return tape.write(backward, (a, b), out)


@primitive(_add, unless=lambda a, b: True)  # alone, it gains nothing over torch
def add(a: Tensor, b: Tensor, /) -> Tensor:
    """The sum of two matrices of one shape."""
    return a + b


def _concat(tape: Tape, *given: Any) -> Any:
    parts = [tape.read(part) for part in given]
    *starts, width = accumulate((part.matrix.cols for part in parts), initial=0)
    out = tape.new(parts[0].matrix.rows, width)
    for part, start in zip(parts, starts, strict=True):
        tape.expect("a part", part.matrix, out.rows, part.matrix.cols)
        tape.call(copy_columns, part.matrix, 0, out, start, part.matrix.cols)

    def backward(grad: Matrix) -> None:
        for part, start in zip(parts, starts, strict=True):
            if part.grad.wanted:
                piece = tape.new(out.rows, part.matrix.cols)
                tape.call(copy_columns, grad, start, piece, 0, piece.cols)
                part.grad.add(piece)

    return tape.write(backward, parts, out)


@primitive(_concat, unless=lambda *parts: True)
def concat(*parts: Tensor) -> Tensor:
    """Matrices side by side."""
    return torch.cat(parts, 1)
