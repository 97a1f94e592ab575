from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone, Block, Site, States

Propagation = Literal["renormalized", "first_order", "sum"]


class GCN(Backbone):
    """Graph convolution: a weighted sum of the neighbours' transformed states.

    h'_v = sum over u->v of a_uv m_uv + a_vv h_v W + b
    m_uv = h_u W, or with edge features ReLU(h_u W + e_uv)

    With S = D^-1/2 A D^-1/2, the weights a are S built from A + I (renormalized), I + S (first_order), or A (sum).
    A layer that is not of the hidden width always has the linear edge term.

    Paper: Kipf and Welling, 2017, arXiv:1609.02907; edge features as in GNN+, arXiv:2502.09263.
    """

    takes_edge_features: ClassVar[bool] = True
    local = takes_hops = True

    propagation: Propagation = "renormalized"
    """The weights of the sum. GNN+ uses sum wherever it has edge features."""
    edge_term: Literal["shared", "linear"] = "shared"
    """With linear, m_uv = h_u W + e_uv W_e with new weights in each layer, as in the GNN+ paper's equation."""
    bias: bool = True
    """Whether there is a b. A layer that gives the logits always has one."""

    def adds_loops(self) -> bool:
        return self.propagation == "renormalized"

    def convolution(self, site: Site) -> nn.Module:
        if self.edge_term == "linear":
            site.require_edge_state("backbone.edge_term")
        return GCNConvolution(site, self)


def _propagating(edges: ops.Edges, kind: Propagation, dtype: torch.dtype) -> ops.Edges:
    if kind == "sum":
        return edges.weighted(edges.weight)
    scaled = edges.normalized(loops=kind == "renormalized", dtype=dtype)
    return (
        scaled
        if kind == "renormalized"
        else scaled.weighted(scaled.weight, torch.ones(edges.num_nodes, device=edges.source.device))
    )


def _from_edges(edges: ops.Edges) -> ops.Edges:
    """The same weighted sum, over rows that are edges."""
    numbers = torch.arange(len(edges), device=edges.target.device)
    return ops.Edges(numbers, edges.target, edges.num_nodes, num_sources=len(edges), weight=edges.weight)


class GCNConvolution(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site, options: GCN) -> None:
        super().__init__()
        self.propagation = options.propagation
        self.linear = nn.Linear(site.in_width, site.width, bias=False)
        if self.propagation != "sum":  # an unscaled sum needs the smaller weights of torch's default
            nn.init.xavier_uniform_(self.linear.weight)
        self.bias = nn.Parameter(torch.zeros(site.width)) if options.bias or site.is_output else None
        maps_edges = site.has_edge_state and (options.edge_term == "linear" or site.width != site.setup.hidden)
        self.edge = nn.Linear(site.setup.hidden, site.width, bias=False) if maps_edges else None

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        edges = batch.edges.derived(_propagating, self.propagation, self.linear.weight.dtype)
        if batch.is_hop and e is None and not ops.is_sparse(x):  # the targets are fewer than the sources
            return ops.linear(ops.aggregate(x, edges), self.linear.weight, self.bias), None
        x = ops.linear(x, self.linear.weight)
        if self.edge is None or e is None:
            return ops.aggregate(x, edges, e, self.bias), None
        from_nodes = ops.aggregate(x, edges, bias=self.bias)
        return ops.linear(ops.aggregate(e, edges.derived(_from_edges)), self.edge.weight, add=from_nodes), None
