"""Norm, activation, dropout and skip in one pass. Backward recomputes the activation and the mask from the input.

`how` is (norm, activation, dropout key, dropout threshold). `norm` is (weight, bias, running mean, running variance),
each of one row. `stats` has four rows a thread: two for its share of a sum, and its own copy of the mean and of
1 / deviation, which spares a second barrier.
"""

import math

import numpy as np

from gtricks.ops.kernels.dropout import dropped
from gtricks.ops.kernels.rows import optional
from gtricks.ops.kernels.simd import (
    LANES,
    Columns,
    Vector,
    as_matrix,
    columns,
    exp,
    load,
    sqrt,
    store,
    where_positive,
    zeros,
)
from gtricks.ops.kernels.team import Floats, Kernel, barrier, inlined, share

NO_NORM, BATCH_STATISTICS, RUNNING_STATISTICS = range(3)
ACTIVATIONS = (None, "relu", "gelu")
_RELU, _GELU = 1, 2
_TILE = 16  # rows that stay in the first-level cache while their columns pass
_DENSITY = 1 / math.sqrt(2 * math.pi)

How = tuple[int, int, int, int]


@inlined
def _normal(z: Vector) -> tuple[Vector, Vector]:
    """The standard normal distribution and density at z (Abramowitz and Stegun 26.2.17, error under 1e-7)."""
    density = _DENSITY * exp(-0.5 * z * z)
    t = 1.0 / (1.0 + 0.2316419 * where_positive(z, z, 0.0 - z))
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return where_positive(z, 1.0 - tail, tail), density


@inlined
def _moments(x: Floats, first: int, last: int, stats: Floats, row: int) -> None:
    """Mean and summed squared deviation of `x[first:last]`, merged by tile so that a large mean costs no digits."""
    stats[row : row + 2] = 0
    for top in range(first, last, _TILE):
        bottom = min(top + _TILE, last)
        inverse, portion = np.float32(1 / (bottom - top)), np.float32((bottom - top) / (bottom - first))
        for start in range(0, x.shape[1], LANES):
            cols = columns(start, x.shape[1], LANES)
            before = load(stats, row, cols) if top > first else load(x, top, cols)
            total, squares = zeros(cols), zeros(cols)
            for index in range(top, bottom):
                deviation = load(x, index, cols) - before
                total += deviation
                squares += deviation * deviation
            step = total * inverse * portion
            store(stats, row, cols, before + step)
            store(stats, row + 1, cols, load(stats, row + 1, cols) + squares - total * step)


@inlined
def _settle(
    me: int, size: int, count: int, how: How, norm: tuple[Floats, ...], settings: tuple[float, float], stats: Floats
) -> None:
    eps, momentum = settings
    for start in range(0, stats.shape[1], LANES):
        cols = columns(start, stats.shape[1], LANES)
        if how[0] == RUNNING_STATISTICS:
            mean, variance = load(norm[2], 0, cols), load(norm[3], 0, cols)
        else:
            mean, variance = zeros(cols), zeros(cols)
            for other in range(size):
                first, last = share(count, other, size)
                mean += load(stats, 4 * other, cols) * ((last - first) / count)
            for other in range(size):
                first, last = share(count, other, size)
                gap = load(stats, 4 * other, cols) - mean
                variance += (load(stats, 4 * other + 1, cols) + gap * gap * (last - first)) * (1 / count)
            variance = where_positive(variance, variance, 0.0)
            if me == 0:
                store(norm[2], 0, cols, load(norm[2], 0, cols) * (1 - momentum) + mean * momentum)
                store(
                    norm[3],
                    0,
                    cols,
                    load(norm[3], 0, cols) * (1 - momentum) + variance * (momentum * count / (count - 1)),
                )
        store(stats, 4 * me + 2, cols, mean)
        store(stats, 4 * me + 3, cols, 1.0 / sqrt(variance + eps))


@inlined
def _affine(me: int, how: How, norm: tuple[Floats, ...], stats: Floats, cols: Columns) -> tuple[Vector, Vector, Vector]:
    """(mean, scale, shift) such that the norm is `(x - mean) * scale + shift`."""
    if how[0] == NO_NORM:
        return zeros(cols), zeros(cols) + 1.0, zeros(cols)
    return load(stats, 4 * me + 2, cols), load(stats, 4 * me + 3, cols) * load(norm[0], 0, cols), load(norm[1], 0, cols)


@inlined
def _how(kind: int, count: int, activation: int, key: int, threshold: int) -> How:
    return RUNNING_STATISTICS if kind == BATCH_STATISTICS and count < 2 else kind, activation, key, threshold


@Kernel
def epilogue_forward(
    me: int,
    size: int,
    x: Floats,
    kind: int,
    activation: int,
    key: int,
    threshold: int,
    weight: Floats,
    bias: Floats,
    stats: Floats,
    running_mean: Floats,
    running_var: Floats,
    eps: float,
    momentum: float,
    skip: Floats,
    out: Floats,
) -> None:
    count, width = x.shape
    how, norm, settings = (
        _how(kind, count, activation, key, threshold),
        (weight, bias, running_mean, running_var),
        (eps, momentum),
    )
    stats = as_matrix(stats, 0, 0, 4 * size, width)
    first, last = share(count, me, size)
    if how[0] == BATCH_STATISTICS:
        _moments(x, first, last, stats, 4 * me)
        barrier()
    if how[0] != NO_NORM:
        _settle(me, size, count, how, norm, settings, stats)
    for top in range(first, last, _TILE):
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            mean, scale, shift = _affine(me, how, norm, stats, cols)
            for row in range(top, min(top + _TILE, last)):
                z = (load(x, row, cols) - mean) * scale + shift
                if how[1] == _RELU:
                    z = where_positive(z, z, 0.0)
                elif how[1] == _GELU:
                    z *= _normal(z)[0]
                store(out, row, cols, dropped(z, how[2], how[3], row * width, cols) + optional(skip, row, cols))


@Kernel
def epilogue_backward(
    me: int,
    size: int,
    x: Floats,
    kind: int,
    activation: int,
    key: int,
    threshold: int,
    weight: Floats,
    bias: Floats,
    stats: Floats,
    grad: Floats,
    grad_x: Floats,
    base_weight: Floats,
    grad_weight: Floats,
    base_bias: Floats,
    grad_bias: Floats,
) -> None:
    count, width = grad.shape
    how, norm = _how(kind, count, activation, key, threshold), (weight, bias)
    stats = as_matrix(stats, 0, 0, 4 * size, width)
    first, last = share(count, me, size)
    if how[0] != NO_NORM:
        stats[4 * me : 4 * me + 2] = 0
    for top in range(first, last, _TILE):
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            mean, scale, shift = _affine(me, how, norm, stats, cols)
            along, total = zeros(cols), zeros(cols)
            for row in range(top, min(top + _TILE, last)):
                part, centred = (
                    dropped(load(grad, row, cols), how[2], how[3], row * width, cols),
                    optional(x, row, cols) - mean,
                )
                z = centred * scale + shift
                if how[1] == _RELU:
                    part = where_positive(z, part, 0.0)
                elif how[1] == _GELU:
                    distribution, density = _normal(z)
                    part *= distribution + z * density
                along += part * centred
                total += part
                store(grad_x, row, cols, part * scale)
            if how[0] != NO_NORM:
                store(stats, 4 * me, cols, load(stats, 4 * me, cols) + along)
                store(stats, 4 * me + 1, cols, load(stats, 4 * me + 1, cols) + total)
    if how[0] == NO_NORM:
        return
    barrier()
    for top in range(first, max(last, first + 1), 4 * _TILE):
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            along, total, inverse = zeros(cols), zeros(cols), load(stats, 4 * me + 3, cols)
            for other in range(size):
                along += load(stats, 4 * other, cols) * inverse
                total += load(stats, 4 * other + 1, cols)
            if me == 0 and top == 0 and len(grad_weight):
                store(grad_weight, 0, cols, along + optional(base_weight, 0, cols))
            if me == 0 and top == 0 and len(grad_bias):
                store(grad_bias, 0, cols, total + optional(base_bias, 0, cols))
            if how[0] == BATCH_STATISTICS:
                mean, scale, _ = _affine(me, how, norm, stats, cols)
                slope, offset = along * inverse * scale * (1 / count), total * scale * (1 / count)
                for row in range(top, min(top + 4 * _TILE, last)):
                    store(grad_x, row, cols, load(grad_x, row, cols) - offset - (load(x, row, cols) - mean) * slope)
