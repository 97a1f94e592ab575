"""The edges that ops sum over."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gtricks.ops.kernels.aggregate import index_edges
from gtricks.ops.kernels.team import Floats, Ints
from gtricks.ops.tape import as_array, expect

T = TypeVar("T")


class Index(NamedTuple):
    entering: Ints  # row pointers by target
    source: Ints
    reverse: tuple[Ints, Ints, Ints]  # row pointers by source, the edges in that order, and their targets


class Edges:
    """Directed edges `source -> target`, sorted by target, and never changed once made.

    `weight` [num_edges] scales each message, and `loops` [num_nodes] adds that much of a node's own state; None means
    1 and 0. Sources and targets may be different sets, such as the nodes and the graphs of a batch.
    """

    def __init__(
        self,
        source: Tensor,
        target: Tensor,
        num_nodes: int,
        *,
        num_sources: int | None = None,
        weight: Tensor | None = None,
    ) -> None:
        self.source, self.target, self.weight = source, target, weight
        self.loops: Tensor | None = None
        self.num_nodes, self.num_sources = num_nodes, num_nodes if num_sources is None else num_sources
        self._derived: dict[Hashable, Any] = {}
        self._index: list[Index] = []  # shared with every reweighted copy

    def __len__(self) -> int:
        return self.source.shape[0]

    def weighted(self, weight: Tensor | None, loops: Tensor | None = None) -> "Edges":
        """The same edges with other weights."""
        other = Edges(self.source, self.target, self.num_nodes, num_sources=self.num_sources, weight=weight)
        other.loops, other._index = loops, self._index
        return other

    def derived(self, make: Callable[..., T], *args: Hashable) -> T:
        """`make(self, *args)`, computed once for all layers, and for all steps if the graph stays the same."""
        key = (make, *args)
        if key not in self._derived:
            self._derived[key] = make(self, *args)
        return self._derived[key]  # type: ignore[no-any-return]

    def weights(self, dtype: torch.dtype) -> Tensor:
        return (
            torch.ones(len(self), dtype=dtype, device=self.source.device)
            if self.weight is None
            else self.weight.to(dtype)
        )

    def total(self, values: Tensor) -> Tensor:
        """[num_edges, ...] -> [num_nodes, ...]: the plain sum over the edges that enter each node."""
        return values.new_zeros(self.num_nodes, *values.shape[1:]).index_add(0, self.target, values)

    @property
    def learned(self) -> bool:
        """Whether the weights need gradients, which only the torch definitions give."""
        return any(part is not None and part.requires_grad for part in (self.weight, self.loops))

    @property
    def index(self) -> Index:
        if not self._index:
            source, target = (np.ascontiguousarray(ends.numpy(), np.int64) for ends in (self.source, self.target))
            entering, leaving = np.empty(self.num_nodes + 1, np.int64), np.empty(self.num_sources + 1, np.int64)
            order, ends = np.empty_like(source), np.empty_like(source)
            if len(source) != len(target):
                raise ValueError(f"{len(source)} sources, but {len(target)} targets")
            index_edges(1, source, target, entering, leaving, order, ends)
            if entering[0] < 0:
                raise ValueError(f"edges must be sorted by target, from {self.num_sources} nodes to {self.num_nodes}")
            self._index.append(Index(entering, source, (leaving, order, ends)))
        return self._index[0]


def weight_arrays(edges: Edges) -> tuple[Floats, Floats]:
    weight, loops = as_array(edges.weight), as_array(edges.loops)
    expect("edges.weight", weight, 1, len(edges))
    expect("edges.loops", loops, 1, edges.num_nodes)
    return weight, loops
