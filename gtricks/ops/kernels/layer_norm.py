"""LayerNorm. `stats` has each row's mean and 1 / deviation."""

import numpy as np

from gtricks.ops.kernels.rows import optional
from gtricks.ops.kernels.simd import LANES, columns, item, load, store, total_of, within, zeros
from gtricks.ops.kernels.team import Floats, Kernel, share


@Kernel
def layer_norm_forward(
    me: int, size: int, x: Floats, weight: Floats, bias: Floats, eps: float, stats: Floats, out: Floats
) -> None:
    width = x.shape[1]
    first, last = share(len(x), me, size)
    for row in range(first, last):
        total = squares = zeros(columns(0, 0, LANES))
        for start in range(0, width, LANES):
            total += load(x, row, columns(start, width, LANES))
        mean = np.float32(total_of(total) / width)
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            centred = within(load(x, row, cols) - mean, cols)
            squares += centred * centred
        inverse = np.float32(1 / np.sqrt(total_of(squares) / width + eps))
        stats[row, 0], stats[row, 1] = mean, inverse
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            store(out, row, cols, (load(x, row, cols) - mean) * inverse * load(weight, 0, cols) + load(bias, 0, cols))


@Kernel
def layer_norm_backward(
    me: int,
    size: int,
    grad: Floats,
    x: Floats,
    weight: Floats,
    stats: Floats,
    base: Floats,
    grad_x: Floats,
    for_weight: Floats,
    for_bias: Floats,
) -> None:
    width = x.shape[1]
    first, last = share(len(x), me, size)
    for_weight[me] = 0
    for_bias[me] = 0
    for row in range(first, last):
        mean, inverse = item(stats, row, 0), item(stats, row, 1)
        total = along = zeros(columns(0, 0, LANES))
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            part, unit = load(grad, row, cols), (load(x, row, cols) - mean) * inverse
            store(for_weight, me, cols, load(for_weight, me, cols) + part * unit)
            store(for_bias, me, cols, load(for_bias, me, cols) + part)
            total += part * load(weight, 0, cols)
            along += part * load(weight, 0, cols) * unit
        offset, slope = np.float32(total_of(total) / width), np.float32(total_of(along) / width) * inverse
        for start in range(0, width if len(grad_x) else 0, LANES):
            cols = columns(start, width, LANES)
            part = load(grad, row, cols) * load(weight, 0, cols) - offset - (load(x, row, cols) - mean) * slope
            store(grad_x, row, cols, part * inverse + optional(base, row, cols))
