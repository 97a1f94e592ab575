import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Graphs
from gtricks.hooks import Trick, hookimpl
from gtricks.model import Setup, Site

_ANCHORS_AT_ONCE = 32


class AnchorDistance(Trick):
    """Tells the head how far the two ends of a link are from random sets of anchor nodes.

    s_v = the mean over a set's anchors of min(hops from the anchor to v, cap), scaled to [0, 1] within the graph
    head input = h_u * h_v + Linear((s_u + s_v) / 2), with a column for each set

    Unlike in the gtrick library, an anchor that cannot be reached counts as far, not as near, and the scaling does not
    depend on which pairs are asked for. Anchors are drawn by their number in the graph.

    Paper: after You, Ying and Leskovec, 2019, arXiv:1906.04817; in the form of the gtrick library.
    """

    breaks = ("node_order",)

    anchors: int = Field(500, ge=1, le=10_000)
    """In each graph; all nodes of a smaller one."""
    sets: int = Field(3, ge=1, le=64)
    """How many sets are drawn from the anchors."""
    set_size: int = Field(200, ge=1)
    """The anchors in a set; in a small graph, the same share of them."""
    cap: int = Field(5, ge=1, le=64)
    """The most hops that are told apart."""

    @hookimpl
    def check(self, setup: Setup) -> None:
        setup.require_links()

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        owners, cpu, edges = graphs.owners, torch.device("cpu"), graphs.edges.weighted(None)
        numbers = torch.arange(graphs.num_nodes) - graphs.node_ptr[owners]
        shuffled = (owners * 2**24 + ops.hashed(0, graphs.num_nodes, cpu)[numbers]).argsort(stable=True)
        ranks, slots = shuffled.argsort() - graphs.node_ptr[owners], torch.arange(self.anchors)
        draws = ops.hashed(1, self.anchors * self.sets, cpu).view(self.anchors, self.sets)
        chosen, sums = (draws.argsort(0).argsort(0) < self.set_size).float(), torch.zeros(graphs.num_nodes, self.sets)
        for some in slots[: int(ranks.max()) + 1].split(_ANCHORS_AT_ONCE):
            reached = (ranks[:, None] == some).float()  # column k stands for the k-th anchor of every graph
            for _ in range(self.cap):
                sums += (1 - reached) @ chosen[some]
                reached = (reached + ops.aggregate(reached, edges)).clamp(max=1)
        low, high = (
            sums.new_zeros(len(graphs), self.sets).scatter_reduce_(
                0, owners[:, None].expand_as(sums), sums, kind, include_self=False
            )[owners]
            for kind in ("amin", "amax")
        )
        return graphs.with_fields({"anchor_distance": (sums - low) / (high - low + 1e-6)})

    @hookimpl
    def encode_rows(self, site: Site) -> nn.Module:
        return Distances(self.sets, site.width)


class Distances(nn.Module):
    def __init__(self, sets: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(sets, width)

    def forward(self, batch: Batch) -> Tensor:
        return ops.linear(batch.node["anchor_distance"][batch.pairs].mean(1), self.linear.weight, self.linear.bias)
