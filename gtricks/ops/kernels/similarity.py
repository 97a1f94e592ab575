"""Sums of exp(cosine similarity) over all pairs of rows. Their matrix is symmetric, which halves the products."""

import numpy as np

from gtricks.ops.kernels.aggregate import edge_weight
from gtricks.ops.kernels.matmul import product
from gtricks.ops.kernels.rows import dot
from gtricks.ops.kernels.simd import (
    LANES,
    WIDE,
    as_matrix,
    columns,
    exp,
    item,
    load,
    store,
    total_of,
    transpose_tile,
    zeros,
)
from gtricks.ops.kernels.team import Floats, Ints, Kernel, barrier, share

SMALLEST_NORM = 1e-12


@Kernel
def similarity_forward(
    me: int,
    size: int,
    z: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    sharpness: float,
    diagonal: float,
    unit: Floats,
    pairs: Floats,
    out: Floats,
) -> None:
    """`unit` gets the rows scaled to length sqrt(sharpness), and `pairs` the exponentials of their products."""
    count, width = z.shape
    first, last = share(count, me, size)
    for row in range(first, last):
        factor = np.float32(np.sqrt(sharpness) / max(np.sqrt(dot(z, row, z, row, 0, width)), SMALLEST_NORM))
        for start in range(0, width, LANES):
            store(unit, row, columns(start, width, LANES), factor * load(z, row, columns(start, width, LANES)))
    barrier()
    for left in range(0, count, WIDE):
        turn = left // WIDE % (2 * size)  # there and back, as the strips grow taller
        if min(turn, 2 * size - 1 - turn) != me:
            continue
        right = min(left + WIDE, count)
        product(unit[:right], unit[left:right].T, pairs[:right, left:right], pairs[:0], pairs[:0], False)
        for top in range(0, right, LANES):
            for row in range(top, min(top + LANES, right)):
                store(pairs, row, columns(left, right, WIDE), exp(load(pairs, row, columns(left, right, WIDE))))
            for col in range(left, right if top < left else left, LANES):
                transpose_tile(pairs, top, columns(col, right, LANES), pairs, col, top)
    barrier()
    for row in range(first, last):
        pairs[row, row] = diagonal
        total, near = zeros(columns(0, 0, LANES)), np.float32(0)
        for start in range(0, count, LANES):
            total += load(pairs, row, columns(start, count, LANES))
        for edge in range(entering[row], entering[row + 1]):
            near += edge_weight(weight, edge) * item(pairs, row, source[edge])
        out[row, 0], out[row, 1] = near, total_of(total)


@Kernel
def similarity_backward(
    me: int,
    size: int,
    z: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    sharpness: float,
    unit: Floats,
    pairs: Floats,
    leaving: Ints,
    order: Ints,
    ends: Ints,
    grad: Floats,
    factors: Floats,
    grad_z: Floats,
) -> None:
    """Overwrites `pairs`. `factors` has a row of working space for each thread."""
    count, width = z.shape
    first, last = share(count, me, size)
    for row in range(count):
        factors[me, row] = item(grad, row, 1)
    mine = as_matrix(factors, me, 0, 2, count)
    for row in range(first, last):
        for start in range(0, count, LANES):
            store(
                mine, 1, columns(start, count, LANES), load(mine, 0, columns(start, count, LANES)) + item(grad, row, 1)
            )
        for edge in range(entering[row], entering[row + 1]):
            mine[1, source[edge]] += edge_weight(weight, edge) * item(grad, row, 0)
        for place in range(leaving[row], leaving[row + 1]):
            mine[1, ends[place]] += edge_weight(weight, order[place]) * item(grad, ends[place], 0)
        mine[1, row] = 0
        for start in range(0, count, LANES):
            cols = columns(start, count, LANES)
            store(pairs, row, cols, load(pairs, row, cols) * load(mine, 1, cols))
    product(pairs[first:last], unit, grad_z[first:last], pairs[:0], pairs[:0], False)
    for row in range(first, last):
        factor = np.float32(np.sqrt(sharpness) / max(np.sqrt(dot(z, row, z, row, 0, width)), SMALLEST_NORM))
        along = np.float32(dot(grad_z, row, unit, row, 0, width) / sharpness)
        for start in range(0, width, LANES):
            cols = columns(start, width, LANES)
            store(grad_z, row, cols, factor * (load(grad_z, row, cols) - along * load(unit, row, cols)))
