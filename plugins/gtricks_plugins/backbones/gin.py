from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone, Block, Chain, Site, States, activation


class GIN(Backbone):
    """Graph isomorphism network: an MLP on the sum of a node and its neighbours.

    h'_v = Linear(ReLU(Linear((1 + epsilon) h_v + sum over u->v of m_uv)))
    m_uv = h_u, or with edge features ReLU(h_u + e_uv)

    A layer whose input is not of the hidden width always has the linear edge term.

    Paper: Xu et al., 2019, arXiv:1810.00826; edge features as in GNN+, arXiv:2502.09263.
    """

    takes_edge_features: ClassVar[bool] = True
    ends_in_mlp: ClassVar[bool] = True
    local = takes_hops = True

    epsilon: float = Field(0.0, ge=-1)
    """The extra weight of a node's own state."""
    edge_term: Literal["shared", "linear"] = "shared"
    """With linear, e_uv is first multiplied by new weights in each layer, as in the GNN+ paper's equation."""
    convolution_activation: ops.Activation = "relu"
    """Inside and after the convolution. The GNN+ code keeps ReLU here even where the rest has GELU."""

    def activation_after_convolution(self) -> ops.Activation:
        return self.convolution_activation

    def convolution(self, site: Site) -> nn.Module:
        if self.edge_term == "linear":
            site.require_edge_state("backbone.edge_term")
        return GINConvolution(site, self)


def _with_loops(edges: ops.Edges, weight: float) -> ops.Edges:
    return edges.weighted(edges.weight, torch.full((edges.num_nodes,), weight, device=edges.source.device))


class GINConvolution(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site, options: GIN) -> None:
        super().__init__()
        self.own_weight = 1 + options.epsilon
        self.mlp = Chain(
            first=nn.Linear(site.in_width, site.width),
            activation=activation(options.convolution_activation),
            second=nn.Linear(site.width, site.width),
        )
        maps_edges = site.has_edge_state and (options.edge_term == "linear" or site.in_width != site.setup.hidden)
        self.edge = nn.Linear(site.setup.hidden, site.in_width, bias=False) if maps_edges else None

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        if self.edge is not None and e is not None:
            e = ops.linear(e, self.edge.weight)
        return self.mlp(ops.aggregate(x, batch.edges.derived(_with_loops, self.own_weight), e), batch), None
