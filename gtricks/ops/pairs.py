"""What two nodes have in common."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtricks.ops.edges import Edges

_ENTRIES_AT_ONCE = 2**23


def _adjacency(edges: Edges) -> Any:
    """Who is next to whom, either way round; a node is not next to itself."""
    from scipy import sparse

    source, target = edges.source.cpu().numpy(), edges.target.cpu().numpy()
    matrix = sparse.csr_array((source != target, (target, source)), (edges.num_nodes,) * 2)
    return ((matrix + matrix.T) > 0).tocsr()


def neighbor_counts(edges: Edges) -> Tensor:
    """Each node's distinct neighbours, on the host."""
    return torch.from_numpy(np.diff(edges.derived(_adjacency).indptr))


def shared_neighbors(edges: Edges, pairs: Tensor, worth: Tensor) -> Tensor:
    """For `pairs` [count, 2]: the sum of `worth` [num_nodes] over the nodes next to both. It works on the host."""
    matrix, ends = edges.derived(_adjacency), pairs.cpu().numpy()
    entries = np.diff(matrix.indptr)[ends].sum(1).cumsum()
    pieces = np.split(ends, np.flatnonzero(np.diff(entries // _ENTRIES_AT_ONCE)) + 1)
    sums = [matrix[piece[:, 0]].multiply(matrix[piece[:, 1]]) @ worth.float().numpy() for piece in pieces]
    return torch.from_numpy(np.concatenate(sums)).to(pairs.device)
