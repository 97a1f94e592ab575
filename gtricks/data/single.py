"""Data sets of one graph, from the arrays that their files hold."""

from collections.abc import Iterable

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
    x, pairs = torch.as_tensor(np.asarray(values, np.float32)), np.asarray(edge_index, np.int64)
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(x):
        raise ValueError(f"an edge leads to a node outside 0 to {len(x) - 1}")
    keys, first = np.unique(pairs.min(0) * len(x) + pairs.max(0), return_index=True)
    proper = keys // len(x) != keys % len(x)
    ends = torch.from_numpy(np.stack(np.divmod(keys[proper], len(x))))
    edge = (
        {}
        if edge_values is None
        else {"values": torch.from_numpy(np.asarray(edge_values, np.float32)[first[proper]]).repeat(2, 1)}
    )
    graphs = Graphs(torch.tensor([0, len(x)]), ends[:, :0], {"values": x}).with_edges(
        torch.cat([ends, ends.flip(0)], dim=1), edge
    )
    labels = torch.as_tensor(np.asarray(y, np.float32)).reshape(len(x), -1)
    return Dataset(graphs, labels, [Split(*map(_rows, split)) for split in splits])
