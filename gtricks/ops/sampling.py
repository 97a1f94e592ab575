"""Parts of one large graph. It works on the host, and reads only the edges that it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gtricks.ops.edges import Edges
from gtricks.ops.kernels.sampling import choose_edges, number_nodes
from gtricks.ops.kernels.team import team_size

ALL = -1  # as a fan-out
_EDGES_AT_ONCE = 2**23


class Sample(NamedTuple):
    nodes: Tensor  # their numbers in the whole graph: the seeds, then in order of hop
    edges: Tensor  # the same for the edges, which are sorted by target
    source: Tensor  # of each edge, as a place in `nodes`
    counts: Tensor  # of the edges that enter each node that was expanded
    node_ends: list[int]  # how many nodes lie within 0, 1, ... hops
    edge_ends: list[int]  # how many edges the first 0, 1, ... hops have


class Neighborhoods:
    """Get it by `edges.derived(Neighborhoods)`. It is not for two threads at once."""

    def __init__(self, edges: Edges) -> None:
        self._source, self._target = edges.source.cpu().contiguous(), edges.target.cpu().contiguous()
        self._weight, self.device = None if edges.weight is None else edges.weight.cpu(), edges.source.device
        self.entering = torch.searchsorted(self._target, torch.arange(edges.num_nodes + 1))
        self._places = torch.from_numpy(np.full(edges.num_nodes, -1))  # NumPy asks for huge pages
        self._degrees = torch.zeros(2, edges.num_nodes)  # by weight: with a node's own loops, and without
        for low in range(0, len(edges), _EDGES_AT_ONCE):
            source, target = (ends[low : low + _EDGES_AT_ONCE] for ends in (self._source, self._target))
            if not 0 <= source.min() <= source.max() < edges.num_nodes:  # the kernels check no bounds
                raise ValueError(f"an edge leads from a node outside 0 to {edges.num_nodes - 1}")
            weight = torch.ones(len(source)) if self._weight is None else self._weight[low : low + len(source)].float()
            self._degrees[0].index_add_(0, target, weight)
            self._degrees[1].index_add_(0, target, weight * (source != target))

    def _chosen(self, nodes: Tensor, fanout: int, key: int) -> tuple[Tensor, Tensor, Tensor]:
        counts = self.entering.index_select(0, nodes + 1) - self.entering.index_select(0, nodes)
        counts = counts if fanout == ALL else counts.clamp_(max=fanout)
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        edges, ends = torch.empty(2, int(starts[-1]), dtype=torch.long)
        choose_edges(team_size(len(edges)), self.entering, self._source, nodes, starts, key, edges, ends)
        return counts, edges, ends

    def sample(self, seeds: Tensor, fanouts: Sequence[int], key: int = 0) -> Sample:
        """Each node, when first reached, gets up to that hop's fan-out of its entering edges. Seeds must differ."""
        nodes, node_ends, edge_ends, hops = seeds.long().contiguous(), [0, len(seeds)], [0], []
        self._places.index_copy_(0, nodes, torch.arange(len(nodes)))
        try:
            for fanout in fanouts:
                counts, edges, ends = self._chosen(nodes[node_ends[-2] :], fanout, key)
                room, count = (
                    nodes.new_empty(min(len(nodes) + len(ends), len(self._places)) + 1),
                    torch.tensor([len(nodes)]),
                )
                room[: len(nodes)] = nodes
                number_nodes(1, ends, self._places, room, count)
                nodes = room[: int(count)]
                hops.append((edges, ends, counts))
                node_ends.append(len(nodes))
                edge_ends.append(edge_ends[-1] + len(edges))
        finally:
            self._places.index_fill_(0, nodes, -1)
        edges, source, counts = (each[0] if len(each) == 1 else torch.cat(each) for each in zip(*hops, strict=True))
        return Sample(nodes, edges, source, counts, node_ends[1:], edge_ends)

    def induced(self, nodes: Tensor) -> tuple[Edges, Tensor]:
        """The edges between these nodes, and their numbers in the whole graph."""
        places, parts = torch.full_like(self._places, -1).index_copy_(0, nodes, torch.arange(len(nodes))), []
        for some in nodes.tensor_split(int(self.entering.diff()[nodes].sum()) // _EDGES_AT_ONCE + 1):
            counts, edges, ends = self._chosen(some.contiguous(), ALL, 0)
            found = torch.stack([places[ends], places[some].repeat_interleave(counts), edges])
            parts.append(found[:, found[0] >= 0])
        source, target, edges = torch.cat(parts, dim=1)
        weight = None if self._weight is None else self._weight[edges].to(self.device)
        return Edges(source.to(self.device), target.to(self.device), len(nodes), weight=weight), edges

    def edges_of(self, sample: Sample) -> tuple[Edges, tuple[Edges, ...]]:
        """Among all its nodes; and for each hop, the outermost first, into just the nodes that the next one reads.

        The edges kept stand in for the others by their weight, and degrees are those of the whole graph.
        """
        expanded = sample.nodes[: len(sample.counts)]
        target, whole = torch.repeat_interleave(sample.counts), self.entering[expanded + 1] - self.entering[expanded]
        weight = None if self._weight is None else self._weight[sample.edges]
        if not whole.equal(sample.counts):
            scale = (whole / sample.counts).index_select(0, target)
            weight = scale if weight is None else scale * weight
        source, target, degrees = (
            each.to(self.device) for each in (sample.source, target, self._degrees[:, sample.nodes])
        )

        def part(count: int, targets: int, sources: int, complete: int) -> Edges:
            own = None if weight is None else weight[:count].to(self.device)
            edges = Edges(source[:count], target[:count], targets, num_sources=sources, weight=own)
            edges.unseen = degrees[:, :sources].clone()
            edges.unseen[:, :complete] = 0
            return edges

        sizes = zip(sample.edge_ends[1:], sample.node_ends, sample.node_ends[1:], sample.node_ends, strict=False)
        hops = tuple(part(*each) for each in sizes)[::-1]
        return part(len(source), len(sample.nodes), len(sample.nodes), len(expanded)), hops
