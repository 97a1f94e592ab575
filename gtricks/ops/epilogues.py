"""What follows a convolution or a linear map: norm, activation, dropout and skip, as one op."""

from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.kernels.epilogue import (
    ACTIVATIONS,
    BATCH_STATISTICS,
    NO_NORM,
    RUNNING_STATISTICS,
    epilogue_backward,
    epilogue_forward,
)
from gtricks.ops.kernels.team import ABSENT, Floats, team_size
from gtricks.ops.random import Drop
from gtricks.ops.tape import Tape, as_array, empty, expect, primitive

Activation = Literal["relu", "gelu"]
_NOTHING = (ABSENT,) * 4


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
    (rows, grad_x), (base, grad_skip) = tape.read(x), tape.read(skip)
    count, width = rows.shape
    expect("skip", base, count, width)
    threads = team_size(rows.size)
    if norm is None:
        kind, arrays, settings, stats, sources = NO_NORM, _NOTHING, (0.0, 0.0), ABSENT, [grad_x, grad_skip]
    else:
        kind = BATCH_STATISTICS if norm.training and count > 1 else RUNNING_STATISTICS
        (weight, grad_weight), (bias, grad_bias) = tape.read(norm.weight), tape.read(norm.bias)
        arrays = (weight, bias, as_array(norm.running_mean), as_array(norm.running_var))
        expect("x", rows, count, weight.shape[1])
        settings, stats, sources = (
            (norm.eps, norm.momentum),
            empty(4 * threads, width),
            [grad_x, grad_skip, grad_weight, grad_bias],
        )
    how = (kind, ACTIVATIONS.index(activation), *((drop.key, drop.threshold) if drop else (0, 0)))
    out = empty(count, width)
    epilogue_forward(threads, rows, how, arrays, settings, stats, base, out)
    if norm is None and activation is None:
        rows = ABSENT  # the mask alone needs no input

    def backward(grad: Floats) -> None:
        grad_skip.add(grad)
        result, for_norm = empty(count, width), ABSENT if norm is None else empty(2, width)
        epilogue_backward(threads, grad, rows, how, arrays, stats, result, for_norm)
        grad_x.add(result)
        if norm is not None:
            grad_weight.add(for_norm[:1])
            grad_bias.add(for_norm[1:])

    return tape.write(backward, sources, out)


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
        x = {"relu": F.relu, "gelu": F.gelu}[activation](x)
    if drop is not None:
        x = drop(x)
    return x if skip is None else x + skip
