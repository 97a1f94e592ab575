"""Normalising each row."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.fusion import primitive
from gtricks.ops.kernels.layer_norm import layer_norm_backward, layer_norm_forward
from gtricks.ops.program import ONE, THREADS, Matrix
from gtricks.ops.tape import Tape


def _layer_norm(tape: Tape, x: Any, /, weight: Any, bias: Any, eps: float = 1e-5) -> Any:
    x, weight, bias = map(tape.read, (x, weight, bias))
    rows, width = x.matrix[1:]
    tape.expect("weight", weight.matrix, ONE, width)
    tape.expect("bias", bias.matrix, ONE, width)
    stats, out = tape.new(rows, 2), tape.new(rows, width)
    tape.call(layer_norm_forward, x.matrix, weight.matrix, bias.matrix, float(eps), stats, out)

    def backward(grad: Matrix) -> None:
        for_weight, for_bias = tape.new(THREADS, width), tape.new(THREADS, width)
        tape.call(layer_norm_backward, grad, x.matrix, weight.matrix, stats, *x.grad.extend(), for_weight, for_bias)
        weight.grad.add_shares(for_weight)
        bias.grad.add_shares(for_bias)

    return tape.write(backward, (x, weight, bias), out)


@primitive(_layer_norm, unless=lambda x, *_, **__: x.dim() != 2)
def layer_norm(x: Tensor, /, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with each row's own mean and variance."""
    return F.layer_norm(x, weight.shape, weight, bias, eps)
