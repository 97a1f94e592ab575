"""Pairs of nodes that edges are told from. Both ends of a pair are always in one graph."""

from typing import Literal

import torch
from torch import Tensor

from gtricks.data.graphs import Graphs
from gtricks.data.links import pair_keys

Filter = Literal["raw", "filtered", "extended"]

_REDRAWS = 8


class Negatives:
    """`edges` [count, 2] are those that may be known here: for training, only its own."""

    def __init__(self, graphs: Graphs, edges: Tensor, directed: bool) -> None:
        self._graphs, self._directed = graphs, directed
        keys = self._keys(edges[edges[:, 0] != edges[:, 1]])
        self._known: Tensor = torch.cat([keys.new_full((1,), -1), keys]).unique()  # never empty

    def _keys(self, pairs: Tensor) -> Tensor:
        return pair_keys(pairs[..., 0], pairs[..., 1], self._graphs.num_nodes, directed=self._directed)

    def _joined(self, pairs: Tensor) -> Tensor:
        keys = self._keys(pairs)
        return self._known[torch.searchsorted(self._known, keys).clamp(max=len(self._known) - 1)] == keys

    def _extent(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The first node, and the size, of each one's graph."""
        owners, starts = self._graphs.owners[nodes], self._graphs.node_ptr
        return starts[owners], starts[owners + 1] - starts[owners]

    def random(self, edges: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Pairs [edges, 1, 1 + count, 2], each edge first, and labels; NaN where a dense graph gave no other pair."""
        first, size = (each.repeat_interleave(count)[:, None] for each in self._extent(edges[:, 0]))
        pairs, unsettled = edges.new_empty(len(first), 2), torch.arange(len(first))
        for _ in range(_REDRAWS):
            drawn = first[unsettled] + torch.randint(2**62, (len(unsettled), 2), generator=generator) % size[unsettled]
            pairs[unsettled] = drawn
            unsettled = unsettled[self._joined(drawn) | (drawn[:, 0] == drawn[:, 1])]
        y = torch.zeros(len(first)).index_fill_(0, unsettled, torch.nan).view(len(edges), 1, count)
        return _after(edges[:, None], pairs.view(len(edges), 1, count, 2), y)

    def rivals(self, edges: Tensor, count: int, kind: Filter, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Pairs [edges, ends, 1 + rivals, 2] with another target: every node of a small graph, else `count` drawn."""
        true = edges[:, None] if self._directed else torch.stack([edges, edges.flip(1)], dim=1)
        first, size = (each[:, None, None] for each in self._extent(edges[:, 0]))
        places = torch.arange(min(count, int(size.max())))
        drawn = torch.randint(2**62, (*true.shape[:2], len(places)), generator=generator)
        targets = first + torch.where(size <= count, places, drawn) % size
        pairs = torch.stack([true[..., :1].expand_as(targets), targets], dim=3)
        left_out = (places >= size) | (targets == true[..., 1:])
        if kind != "raw":
            left_out |= self._joined(pairs)
        if kind == "extended":
            left_out |= targets == true[..., :1]
        return _after(true, pairs, torch.where(left_out, torch.nan, 0.0))


def _after(true: Tensor, others: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return torch.cat([true[:, :, None], others], dim=2), torch.cat([y.new_ones(*y.shape[:2], 1), y], dim=2)
