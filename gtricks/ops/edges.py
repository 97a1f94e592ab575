"""The edges that ops sum over."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.kernels.aggregate import index_edges
from gtricks.ops.program import ONE, Integers, Matrix, Word
from gtricks.ops.tape import Tape, each_call

T = TypeVar("T")


class Index(NamedTuple):
    entering: Tensor  # row pointers by target
    source: Tensor
    leaving: Tensor  # row pointers by source
    order: Tensor  # the edges in order of source
    ends: Tensor  # their targets


class Edges:
    """Directed edges `source -> target`, sorted by target, and never changed once made.

    `weight` [num_edges] scales each message, and `loops` [num_nodes] adds that much of a node's own state; None means
    1 and 0. Sources and targets may be different sets, such as the nodes and the graphs of a batch. In a hop of
    a sample, the targets are the first of the sources, and `unseen` [2, num_sources] has the weight of the entering
    edges that were left out: with a node's own loops, and without.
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
        self.unseen: Tensor | None = None
        self.num_nodes, self.num_sources = num_nodes, num_nodes if num_sources is None else num_sources
        self._derived: dict[Hashable, Any] = {}
        self._index: list[Index] = []  # shared with every reweighted copy

    def __len__(self) -> int:
        return self.source.shape[0]

    def weighted(self, weight: Tensor | None, loops: Tensor | None = None) -> "Edges":
        """The same edges with other weights."""
        other = Edges(self.source, self.target, self.num_nodes, num_sources=self.num_sources, weight=weight)
        other.loops, other.unseen, other._index = loops, self.unseen, self._index
        return other

    def square(self) -> "Edges":
        """A hop with every source as a target."""
        other = Edges(self.source, self.target, self.num_sources, weight=self.weight)
        other.unseen = self.unseen
        if self.loops is not None:
            other.loops = F.pad(self.loops, (0, self.num_sources - self.num_nodes), value=1)
        return other

    def derived(self, make: Callable[..., T], *args: Hashable) -> T:
        """`make(self, *args)`, computed once for all layers, and for all steps if the graph stays the same."""
        return each_call(Edges._remembered, self, make, *args)  # type: ignore[no-any-return]

    def _remembered(self, make: Callable[..., Any], *args: Hashable) -> Any:
        key = (make, *args)
        if key not in self._derived:
            self._derived[key] = make(self, *args)
        return self._derived[key]

    def weights(self, dtype: torch.dtype) -> Tensor:
        return (
            torch.ones(len(self), dtype=dtype, device=self.source.device)
            if self.weight is None
            else self.weight.to(dtype)
        )

    def total(self, values: Tensor) -> Tensor:
        """[num_edges, ...] -> [num_nodes, ...]: the plain sum over the edges that enter each node."""
        return values.new_zeros(self.num_nodes, *values.shape[1:]).index_add(0, self.target, values)

    def apart_from_loops(self, dtype: torch.dtype) -> Tensor:
        """The weights, with 0 for an edge from a node to itself."""
        return self.weights(dtype) * (self.source != self.target)

    def normalized(self, *, loops: bool, dtype: torch.dtype = torch.float32) -> "Edges":
        """D^-1/2 A D^-1/2 by the degrees of entering edges; with `loops`, of A with exactly one loop at each node."""
        weight = self.apart_from_loops(dtype) if loops else self.weights(dtype)
        degree = self.total(weight) + loops
        if self.unseen is not None:
            degree = F.pad(degree, (0, self.num_sources - self.num_nodes), value=loops) + self.unseen[int(loops)]
        scale = torch.where(degree > 0, degree, torch.inf).rsqrt()
        return self.weighted(
            scale[self.source] * weight * scale[self.target], scale[: self.num_nodes].square() if loops else None
        )

    def averaging(self, dtype: torch.dtype = torch.float32) -> "Edges":
        """Weights that sum to 1 over the edges that enter a node, if any does."""
        weight = self.weights(dtype)
        degree = self.total(weight)
        return self.weighted(weight / torch.where(degree > 0, degree, 1.0)[self.target])

    @property
    def learned(self) -> bool:
        """Whether the weights need gradients, which only the torch definitions give."""
        return any(part is not None and part.requires_grad for part in (self.weight, self.loops))

    @property
    def index(self) -> Index:
        if not self._index:
            source, target = self.source.long().contiguous(), self.target.long().contiguous()
            if source.shape != (len(self),) or target.shape != source.shape or not (source.is_cpu and target.is_cpu):
                raise ValueError(
                    f"sources of shape {list(source.shape)} do not go with targets of shape {list(target.shape)}"
                )
            sizes = [self.num_nodes + 1, self.num_sources + 1, len(self), len(self)]
            entering, *reverse = source.new_empty(sum(sizes)).split_with_sizes(sizes)
            index_edges(1, source, target, entering, *reverse)
            if entering[0].item():
                raise ValueError(
                    f"edges must be sorted by target, and lead from {self.num_sources} nodes to {self.num_nodes}"
                )
            self._index.append(Index(entering, source, *reverse))
        return self._index[0]

    def words(self) -> tuple[list[int], Any]:
        return self._words

    @functools.cached_property
    def _words(self) -> tuple[list[int], Any]:
        words, alive = (
            [
                len(self),
                len(self) + self.num_nodes,
                self.num_nodes,
                self.num_sources,
                *map(Tensor.data_ptr, self.index),
            ],
            [*self.index],
        )
        if self.learned:
            raise ValueError("edge weights that need gradients cannot be used in a fusable block")
        for part, count in ((self.weight, len(self)), (self.loops, self.num_nodes)):
            if part is None:
                words += [0, 0]
                continue
            if part.shape != (count,) or (part is self.loops and count > self.num_sources):
                raise ValueError(f"edge weights or loops have shape {list(part.shape)}, but [{count}] is needed")
            alive.append(part.float().contiguous())
            words += [alive[-1].data_ptr(), 1]
        return words, alive


class EdgeWords(NamedTuple):
    """Edges on a tape. Kernels get `forward` or `reverse`, then `weight` and perhaps `loops`."""

    count: Word  # type: ignore[assignment]
    slots: Word  # edges and loops
    nodes: Word
    sources: Word
    forward: tuple[Integers, Integers]
    reverse: tuple[Integers, Integers, Integers]
    weight: Matrix
    loops: Matrix


def read_edges(tape: Tape, edges: Edges) -> EdgeWords:
    count, slots, nodes, sources, *addresses, weight, weighted, loops, looped = tape.read_words(edges)
    entering, source, leaving, order, ends = (
        Integers(address, ONE) for address in addresses
    )  # kernels never ask their length
    return EdgeWords(
        count,
        slots,
        nodes,
        sources,
        (entering, source),
        (leaving, order, ends),
        Matrix(weight, weighted, 0),
        Matrix(loops, looped, 0),
    )
