"""Sums and copies of rows."""

import numpy as np

from gtricks.ops.kernels.simd import (
    LANES,
    WIDE,
    Columns,
    Vector,
    as_matrix,
    columns,
    leading,
    load,
    scratch,
    store,
    total_of,
    transpose_tile,
    zeros,
)
from gtricks.ops.kernels.team import Floats, Kernel, inlined, share


@inlined
def optional(array: Floats, row: int, cols: Columns) -> Vector:
    return load(array, row, cols) if len(array) else zeros(cols)


@inlined
def dot(a: Floats, row_a: int, b: Floats, row_b: int, start: int, stop: int) -> np.float32:
    total = zeros(columns(0, 0, LANES))
    for col in range(start, stop, LANES):
        cols = columns(col, stop, LANES)
        total += load(a, row_a, cols) * load(b, row_b, cols)
    return total_of(total)  # type: ignore[no-any-return]


@inlined
def sum_rows(x: Floats, out: Floats, row: int) -> None:
    """`out[row] = x.sum(0)`."""
    for top in range(0, max(len(x), 1), 64):
        for start in range(0, x.shape[1], WIDE):
            cols = columns(start, x.shape[1], WIDE)
            total = zeros(cols)
            for index in range(top, min(top + 64, len(x))):
                total += load(x, index, cols)
            store(out, row, cols, total + load(out, row, cols) if top else total)


@Kernel
def sum_shares(me: int, size: int, shares: Floats, base: Floats, out: Floats) -> None:
    """`out = base + shares.sum(0)`, where each thread has left a row of `out.size` values in `shares`."""
    first, last = share(out.size, me, size)
    base, out = as_matrix(base, 0, 0, min(len(base), 1), out.size), as_matrix(out, 0, 0, 1, out.size)
    for start in range(first, last, WIDE):
        cols = columns(start, last, WIDE)
        total = load(shares, 0, cols)
        for other in range(1, size):
            total += load(shares, other, cols)
        store(out, 0, cols, total + optional(base, 0, cols))


@Kernel
def add_rows(me: int, size: int, a: Floats, b: Floats, out: Floats) -> None:
    first, last = share(len(out), me, size)
    stop = (last - first) * out.shape[1]
    for start in range(0, stop, WIDE):  # the rows are contiguous, so take them as one
        cols = columns(start, stop, WIDE)
        store(out, first, cols, load(a, first, cols) + load(b, first, cols))


@Kernel
def copy_columns(
    me: int, size: int, source: Floats, source_start: int, out: Floats, out_start: int, width: int
) -> None:
    first, last = share(len(out), me, size)
    for row in range(first, last):
        for start in range(0, width, LANES):
            value = load(source, row, columns(source_start + start, source_start + width, LANES))
            store(out, row, columns(out_start + start, out_start + width, LANES), value)


@Kernel
def transpose(me: int, size: int, x: Floats, base: Floats, out: Floats) -> None:
    """`out = x.T + base`."""
    first, last = share(len(out), me, size)
    tile = scratch(LANES, LANES)
    for top in range(first, last, LANES):
        for left in range(0, len(x), LANES):
            transpose_tile(x, left, columns(top, last, LANES), tile, 0, 0)
            cols = columns(left, len(x), LANES)
            for row in range(min(LANES, last - top)):
                store(out, top + row, cols, load(tile, row, leading(cols)) + optional(base, top + row, cols))


@Kernel
def column_sums(me: int, size: int, x: Floats, shares: Floats) -> None:
    first, last = share(len(x), me, size)
    sum_rows(x[first:last], shares, me)
