"""The Newton-Schulz iteration, with each matrix on one thread, in whose cache it stays."""

import numpy as np

from gtricks.ops.kernels.matmul import product
from gtricks.ops.kernels.simd import LANES, as_matrix, columns, load, store
from gtricks.ops.kernels.team import Floats, Kernel

LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315  # Muon's, which bring singular values near 1 in five rounds


@Kernel
def newton_schulz(me: int, size: int, rounded: int, matrices: Floats, rows: int, rounds: int, space: Floats) -> None:
    """In place, on matrices of `rows` rows, one below the other. `space` is [threads, rows * (2 rows + columns)]."""
    width, nothing = matrices.shape[1], matrices[:0]
    gram, factor = as_matrix(space, me, 0, rows, rows), as_matrix(space, me, rows * rows, rows, rows)
    other = as_matrix(space, me, 2 * rows * rows, rows, width)
    for top in range(me * rows, len(matrices), size * rows):
        x = matrices[top : top + rows]
        for _ in range(rounds):
            product(x, x.T, gram, nothing, nothing, rounded)
            product(gram, gram, factor, nothing, nothing, rounded)
            for row in range(rows):
                for start in range(0, rows, LANES):
                    cols = columns(start, rows, LANES)
                    mixed = np.float32(CUBIC) * load(gram, row, cols) + np.float32(QUINTIC) * load(factor, row, cols)
                    store(factor, row, cols, mixed)
                factor[row, row] += np.float32(LINEAR)
            product(factor, x, other, nothing, nothing, rounded)
            for row in range(rows):
                for start in range(0, width, LANES):
                    store(x, row, columns(start, width, LANES), load(other, row, columns(start, width, LANES)))
