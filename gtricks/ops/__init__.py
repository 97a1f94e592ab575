"""The numeric primitives that backbones and tricks are written on.

Each is a plain torch definition, which serves every device and dtype, with a numba kernel for float32 on the CPU.
"""

from gtricks.ops.aggregation import aggregate, diffuse, gated_aggregate
from gtricks.ops.attention import attend
from gtricks.ops.cycles import cycle_counts
from gtricks.ops.dense import add, concat, linear
from gtricks.ops.edges import Edges
from gtricks.ops.epilogues import Activation, BatchStatistics, epilogue
from gtricks.ops.fusion import plain_torch
from gtricks.ops.layer_norm import layer_norm
from gtricks.ops.orthogonal import orthogonalized
from gtricks.ops.pairs import neighbor_counts, shared_neighbors
from gtricks.ops.precision import Precision, products_in
from gtricks.ops.random import Drop, derive_key, hashed
from gtricks.ops.sampling import ALL, Neighborhoods
from gtricks.ops.similarity import similarity_sums
from gtricks.ops.sparse import is_sparse, take_rows
from gtricks.ops.tape import each_call
from gtricks.ops.walks import random_walks

__all__ = [
    "ALL",
    "Activation",
    "BatchStatistics",
    "Drop",
    "Edges",
    "Neighborhoods",
    "Precision",
    "add",
    "aggregate",
    "attend",
    "concat",
    "cycle_counts",
    "derive_key",
    "diffuse",
    "each_call",
    "epilogue",
    "gated_aggregate",
    "hashed",
    "is_sparse",
    "layer_norm",
    "linear",
    "neighbor_counts",
    "orthogonalized",
    "plain_torch",
    "products_in",
    "random_walks",
    "shared_neighbors",
    "similarity_sums",
    "take_rows",
]
