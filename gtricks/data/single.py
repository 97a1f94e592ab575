"""Data sets of one graph, from the arrays that their files hold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gtricks.data.dataset import Dataset
from gtricks.data.graphs import Graphs
from gtricks.data.splits import Split


def _rows(given: ArrayLike) -> Tensor:
    rows = torch.as_tensor(np.asarray(given)).flatten()
    return rows.nonzero()[:, 0] if rows.dtype is torch.bool else rows.long()


def _symmetric(pairs: Any, nodes: int, *, numbered: bool) -> Any:
    """A sorted sparse matrix, which takes a fraction of the memory of sorting the pairs. With `numbered`, an entry is
    the place, from 1, at which its edge is first listed."""
    from scipy import sparse

    first, second = pairs.astype(np.int32, copy=False)
    low, high, entries = np.minimum(first, second), np.maximum(first, second), first != second
    if numbered:
        places = np.unique(low.astype(np.int64) * nodes + high, return_index=True)[1]
        low, high, entries = low[places], high[places], entries[places] * (places + 1)
    upper = sparse.csr_array((entries, (low, high)), (nodes, nodes))
    return upper + upper.T  # the sum leaves out zeros, and so the loops


def one_graph(
    values: ArrayLike,
    edge_index: ArrayLike,
    y: ArrayLike,
    splits: Iterable[Iterable[ArrayLike]],
    edge_values: ArrayLike | None = None,
) -> Dataset:
    """An undirected graph without loops, in which an edge counts once however often and whichever way it is listed.

    A split is (train, val, test), as row numbers or masks.
    """
    x, pairs = torch.as_tensor(np.asarray(values, np.float32)), np.asarray(edge_index)
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(x):
        raise ValueError(f"an edge leads to a node outside 0 to {len(x) - 1}")
    matrix = _symmetric(pairs, len(x), numbered=edge_values is not None)
    edge = (
        {}
        if edge_values is None
        else {"values": torch.from_numpy(np.asarray(edge_values, np.float32)[matrix.data - 1])}
    )
    ends = np.empty((2, matrix.nnz), np.int64)
    ends[0], ends[1] = matrix.indices, np.arange(len(x), dtype=np.int32).repeat(np.diff(matrix.indptr))
    graphs = Graphs(torch.tensor([0, len(x)]), torch.from_numpy(ends), {"values": x}, edge)
    labels = torch.as_tensor(np.asarray(y, np.float32)).reshape(len(x), -1)
    return Dataset(graphs, labels, [Split(*map(_rows, split)) for split in splits])
