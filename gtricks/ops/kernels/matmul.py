"""Products of many rows with a small weight matrix.

A BLAS call would bring its own threads and its own split of the rows; these keep each thread on its share, and add the
bias and the skip while the result is still in registers.

With `rounded`, both factors are rounded to bfloat16 and the sums stay float32. Term k of each sum is then stored with
term k + half, and one instruction takes both.
"""

from numba import types

from gtricks.ops.kernels.rows import optional, sum_rows
from gtricks.ops.kernels.simd import (
    LANES,
    MATRIX,
    REGISTERS,
    Columns,
    add_pair_products,
    as_matrix,
    columns,
    item,
    leading,
    load,
    paired,
    scratch,
    store,
    total_of,
    transpose_tile,
    where_positive,
    zeros,
)
from gtricks.ops.kernels.team import Floats, Kernel, helper, inlined, share, typed

_VECTORS = (
    5 if REGISTERS == 32 else 3
)  # across a tile of four rows: its sums, one row of `b` and one factor fill the registers
_X1, _X2, _X3, _X4, _X5 = (min(count, _VECTORS) * LANES for count in range(1, 6))
_DEPTH = 256  # rows of `b` in a panel
_PAIRS = _DEPTH // 2
CHUNK = 512  # rows with a gradient that are gathered at a time
_HEIGHT = 768  # rows of `a` that stay in the second-level cache while all panels pass


@helper
def _tiles(a: Floats, panel: Floats, out: Floats, base: Floats, bias: Floats, rounded: int, cols: Columns) -> None:
    """`out[:, cols] = a @ panel + base + bias`, four rows at a time."""
    whole = leading(cols)
    first = load(bias, 0, cols) if len(bias) else zeros(cols)
    last = len(a) - 1
    for r0 in range(0, len(a), 4):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)  # a short tile repeats its last row
        s0 = s1 = s2 = s3 = first
        for k in range(a.shape[1] if rounded else 0):
            b = load(panel, k, whole)
            s0 = add_pair_products(s0, item(a, r0, k), b)
            s1 = add_pair_products(s1, item(a, r1, k), b)
            s2 = add_pair_products(s2, item(a, r2, k), b)
            s3 = add_pair_products(s3, item(a, r3, k), b)
        for k in range(0 if rounded else a.shape[1]):
            b = load(panel, k, whole)
            s0 += item(a, r0, k) * b
            s1 += item(a, r1, k) * b
            s2 += item(a, r2, k) * b
            s3 += item(a, r3, k) * b
        if len(base):
            s0 += load(base, r0, cols)
            s1 += load(base, r1, cols)
            s2 += load(base, r2, cols)
            s3 += load(base, r3, cols)
        store(out, r0, cols, s0)
        store(out, r1, cols, s1)
        store(out, r2, cols, s2)
        store(out, r3, cols, s3)


@inlined
def _pack(b: Floats, panel: Floats, start: int, stop: int) -> None:
    """Copy `b[:, start:stop]` into aligned rows of whole registers."""
    if b.strides[1] == 4:
        for k in range(len(b)):
            for col in range(0, stop - start, LANES):
                store(panel, k, columns(col, col + LANES, LANES), load(b, k, columns(start + col, stop, LANES)))
        return
    for col in range(start, stop, LANES):
        for k in range(0, len(b), LANES):
            transpose_tile(b.T, col, columns(k, len(b), LANES), panel, k, col - start)


@helper
def _pair_rows(x: Floats, out: Floats) -> None:
    half = (len(x) + 1) // 2
    for row in range(half):
        for start in range(0, x.shape[1], LANES):
            cols = columns(start, x.shape[1], LANES)
            store(out, row, cols, paired(load(x, row, cols), optional(x[half + row :], 0, cols)))


@helper
def _pair_columns(x: Floats, out: Floats) -> None:
    depth, half = x.shape[1], out.shape[1]
    for row in range(len(x)):
        for start in range(0, half, LANES):
            cols = columns(start, half, LANES)
            store(out, row, cols, paired(load(x, row, cols), load(x, row, columns(half + start, depth, LANES))))


@typed(*[types.float32[:, :]] * 4, MATRIX, types.int64)
def product(a: Floats, b: Floats, out: Floats, base: Floats, bias: Floats, rounded: int) -> None:
    """`out = a @ b + base + bias`, where `a` and `b` may be transposed, and any of them a part of a matrix."""
    panel, pairs = scratch(_DEPTH, _X5), scratch(_HEIGHT, _PAIRS)
    depth, width = b.shape
    vectors = -(-width // LANES)
    panels = -(-vectors // _VECTORS)
    slices = max(1, -(-depth // _DEPTH))
    for top in range(0, len(a), _HEIGHT):
        rows = slice(top, top + _HEIGHT)
        for part in range(slices):
            inner = slice(part * depth // slices, (part + 1) * depth // slices)
            left = a[rows, inner]
            height, half = len(left), (left.shape[1] + 1) // 2
            if rounded and left.strides[1] == 4:
                _pair_columns(a[rows, inner], as_matrix(pairs, 0, 0, height, half))
                left = as_matrix(pairs, 0, 0, height, half)
            elif rounded:
                _pair_rows(a[rows, inner].T, as_matrix(pairs, 0, 0, half, height))
                left = as_matrix(pairs, 0, 0, half, height).T
            args = (left, panel, out[rows], (out if part else base)[rows], bias[: 0 if part else 1], rounded)
            for index in range(panels):
                start, stop = index * vectors // panels * LANES, (index + 1) * vectors // panels * LANES
                _pack(b[inner], panel, start, min(stop, width))
                if rounded:
                    _pair_rows(panel[: len(b[inner]), : stop - start], panel)
                if stop - start == _X1:
                    _tiles(*args, columns(start, width, _X1))
                elif stop - start == _X2:
                    _tiles(*args, columns(start, width, _X2))
                elif stop - start == _X3:
                    _tiles(*args, columns(start, width, _X3))
                elif stop - start == _X4:
                    _tiles(*args, columns(start, width, _X4))
                else:
                    _tiles(*args, columns(start, width, _X5))


@Kernel
def linear_forward(
    me: int, size: int, rounded: int, x: Floats, weight: Floats, bias: Floats, base: Floats, out: Floats
) -> None:
    first, last = share(len(x), me, size)
    product(x[first:last], weight.T, out[first:last], base[first:last], bias, rounded)


@inlined
def _is_zero(x: Floats, row: int) -> bool:
    for start in range(0, x.shape[1], LANES):
        values = load(x, row, columns(start, x.shape[1], LANES))
        if total_of(where_positive(values, values, 0.0 - values)) != 0:
            return False
    return True


@inlined
def _copy_row(source: Floats, row: int, base: Floats, out: Floats, to: int) -> None:
    for start in range(0, out.shape[1], LANES):
        cols = columns(start, out.shape[1], LANES)
        store(out, to, cols, optional(source, row, cols) + optional(base, to, cols))


@helper
def _backward_of_some(
    rounded: int,
    grad: Floats,
    x: Floats,
    weight: Floats,
    base: Floats,
    grad_x: Floats,
    grad_weight: Floats,
    space: Floats,
) -> None:
    """Leaves out the rows without a gradient: with few labels, most nodes are too far from any."""
    outputs, inputs = weight.shape
    grads, rows, nothing = (
        as_matrix(space, 0, 0, CHUNK, outputs),
        as_matrix(space, 0, CHUNK * outputs, CHUNK, inputs),
        base[:0],
    )
    top = 0
    while top < len(x):
        bottom, count = top, 0
        while bottom < len(x) and count < CHUNK:
            if not _is_zero(grad, bottom):
                _copy_row(grad, bottom, nothing, grads, count)
                _copy_row(x, bottom, nothing, rows, count)
                count += 1
            bottom += 1
        if len(grad_weight):
            product(grads[:count].T, rows[:count], grad_weight, grad_weight if top else nothing, nothing, rounded)
        if len(grad_x):
            product(grads[:count], weight, rows[:count], nothing, nothing, rounded)
            count = 0
            for row in range(top, bottom):
                zero = _is_zero(grad, row)
                _copy_row(nothing if zero else rows, count, base, grad_x, row)
                count += not zero
        top = bottom


@Kernel
def linear_backward(
    me: int,
    size: int,
    rounded: int,
    grad: Floats,
    x: Floats,
    weight: Floats,
    base: Floats,
    grad_x: Floats,
    for_weight: Floats,
    for_bias: Floats,
    space: Floats,
) -> None:
    """`space`, if present, has a row of `CHUNK * (inputs + outputs)` values for each thread."""
    first, last = share(len(x), me, size)
    mine, nothing = grad[first:last], base[:0]
    grad_weight = as_matrix(for_weight, me, 0, len(weight) if len(for_weight) else 0, x.shape[1])
    idle = 0
    for row in range(len(mine) if len(space) else 0):
        idle += _is_zero(mine, row)
    if 5 * idle > len(mine):
        _backward_of_some(
            rounded, mine, x[first:last], weight, base[first:last], grad_x[first:last], grad_weight, space[me:]
        )
    else:
        if len(grad_x):
            product(mine, weight, grad_x[first:last], base[first:last], nothing, rounded)
        if len(for_weight):
            product(mine.T, x[first:last], grad_weight, nothing, nothing, rounded)
    if len(for_bias):
        sum_rows(mine, for_bias, me)
