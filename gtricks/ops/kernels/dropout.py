"""Dropout from a hash of each element's place, so that backward can compute the mask again."""

import numpy as np

from gtricks.ops.kernels.simd import LANES, Columns, Vector, columns, hashed, load, store, where_positive
from gtricks.ops.kernels.team import Floats, Ints, Kernel, inlined, share


@inlined
def dropped(value: Vector, key: int, threshold: int, offset: int, cols: Columns) -> Vector:
    if threshold == 0:
        return value
    return where_positive(
        hashed(key, offset, cols) - np.float32(threshold - 1), value * np.float32(2**24 / (2**24 - threshold)), 0.0
    )


@Kernel
def drop_entries(
    me: int,
    size: int,
    values: Floats,
    entering: Ints,
    source: Ints,
    rows: int,
    width: int,
    key: int,
    threshold: int,
    out: Floats,
) -> None:
    """The stored `values` of a sparse matrix, with the mask that its dense form would get."""
    first, last = share(rows, me, size)
    for row in range(first, last):
        for entry in range(entering[row], entering[row + 1]):
            one = columns(entry, entry + 1, LANES)
            store(out, 0, one, dropped(load(values, 0, one), key, threshold, row * width + source[entry] - entry, one))
