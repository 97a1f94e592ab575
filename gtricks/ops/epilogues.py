"""What follows a convolution or a linear map: norm, activation, dropout and skip, as one op."""

import functools
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.fusion import primitive
from gtricks.ops.kernels.dropout import drop_entries
from gtricks.ops.kernels.epilogue import (
    ACTIVATIONS,
    BATCH_STATISTICS,
    NO_NORM,
    RUNNING_STATISTICS,
    epilogue_backward,
    epilogue_forward,
)
from gtricks.ops.program import ABSENT, ONE, THREADS, Matrix
from gtricks.ops.random import Drop
from gtricks.ops.sparse import read_sparse
from gtricks.ops.tape import Deferred, Tape

Activation = Literal["relu", "gelu"]


class BatchStatistics(NamedTuple):
    """BatchNorm's parameters and state. With fewer than two rows, training too uses the running statistics."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    training: bool
    mask: Tensor | None = None  # the rows that count, if some are padding
    eps: float = 1e-5
    momentum: float = 0.1

    def __call__(self, x: Tensor) -> Tensor:
        if self.mask is None or not self.training:
            training = self.training and len(x) > 1
            return F.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, training, self.momentum, self.eps
            )
        real, count = self.mask[:, None], self.mask.sum().to(x.dtype)
        enough, count = count > 1, count.clamp(min=2)
        mean = torch.where(enough, torch.where(real, x, 0.0).sum(0) / count, self.running_mean)
        centred = torch.where(real, x - mean, 0.0)
        variance = torch.where(enough, centred.square().sum(0) / count, self.running_var)
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(torch.where(enough, variance * count / (count - 1), variance), self.momentum)
        return centred * (variance + self.eps).rsqrt() * self.weight + self.bias


def _epilogue(
    tape: Tape,
    x: Any,
    /,
    norm: BatchStatistics | None = None,
    activation: Activation | None = None,
    drop: Drop | None = None,
    skip: Any = None,
) -> Any:
    if drop and not (norm or activation or skip is not None) and (entries := read_sparse(tape, x)) is not None:
        kept = tape.new(entries.count, 1)
        tape.call(
            drop_entries, entries.weight, *entries.forward, entries.nodes, entries.sources, *tape.read_words(drop), kept
        )
        return Deferred(
            entries._replace(weight=kept), functools.cache(lambda: _epilogue(tape, tape.read(x), drop=drop))
        )
    x, skip = tape.read(x), tape.read(skip)
    weight, bias, mean, variance = (tape.read(part) for part in (norm[:4] if norm else [None] * 4))
    rows, width = x.matrix[1:]
    tape.expect("skip", skip.matrix, rows, width)
    for part in (weight, bias, mean, variance):
        tape.expect("the norm", part.matrix, ONE, width)
    kind = NO_NORM if norm is None else BATCH_STATISTICS if norm.training else RUNNING_STATISTICS
    stats, out = tape.new(THREADS, 4 * width) if norm else ABSENT, tape.new(rows, width)
    how = (
        kind,
        ACTIVATIONS.index(activation),
        *(tape.read_words(drop) if drop else (0, 0)),
        weight.matrix,
        bias.matrix,
        stats,
    )
    settings = (float(norm.eps), float(norm.momentum)) if norm else (0, 0)
    tape.call(epilogue_forward, x.matrix, *how, mean.matrix, variance.matrix, *settings, skip.matrix, out)

    def backward(grad: Matrix) -> None:
        skip.grad.add(grad)
        result, inputs = tape.new(rows, width), x.matrix if norm or activation else ABSENT  # the mask alone needs none
        if activation == "relu" and norm is None and skip.matrix is ABSENT and out.address in tape.temporaries:
            inputs = out  # it has the same signs, the next op keeps it anyway, and no caller can change it
        tape.call(epilogue_backward, inputs, *how, grad, result, *weight.grad.extend(), *bias.grad.extend())
        x.grad.add(result)

    return tape.write(backward, (x, skip, weight, bias), out)


def _unusual(x: Tensor, norm: BatchStatistics | None = None, *_: Any, **__: Any) -> bool:
    return x.dim() != 2 or (norm is not None and norm.mask is not None)


@primitive(_epilogue, unless=_unusual)
def epilogue(
    x: Tensor,
    /,
    norm: BatchStatistics | None = None,
    activation: Activation | None = None,
    drop: Drop | None = None,
    skip: Tensor | None = None,
) -> Tensor:
    """`drop(activation(norm(x))) + skip` for x [rows, width], leaving out the parts that are None."""
    if norm is not None:
        x = norm(x)
    if activation is not None:
        x = getattr(F, activation)(x)
    if drop is not None:
        x = drop(x)
    return x if skip is None else x + skip
