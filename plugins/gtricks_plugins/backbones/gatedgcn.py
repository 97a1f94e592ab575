from typing import ClassVar, Literal

from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone, Block, Site, States


class GatedGCN(Backbone):
    """Gated graph convolution: each edge decides, channel by channel, how much of its message passes.

    g_uv = Linear(h_v) + Linear(h_u) + Linear(e_uv);  n_uv = sigmoid(g_uv)
    h'_v = Linear(h_v) + sum over u->v of n_uv * Linear(h_u) / (sum over u->v of n_uv + 1e-6)

    With edge features, g goes through the layer's norm, activation, dropout and skip to become the next edge state.

    Paper: Bresson and Laurent, 2017, arXiv:1711.07553; as in GNN+, arXiv:2502.09263.
    """

    takes_edge_features: ClassVar[bool] = True
    local = True

    form: Literal["code", "paper"] = "code"
    """The GNN+ paper's equation has no division, and passes the edge state on unchanged."""
    convolution_activation: ops.Activation = "relu"
    """After the convolution. The GNN+ code keeps ReLU here even where the rest has GELU."""

    def updates_edges(self) -> bool:
        return self.form == "code"

    def floats_per_edge(self, has_edge_state: bool) -> int:
        return self.hidden * (1 + has_edge_state)

    def activation_after_convolution(self) -> ops.Activation:
        return self.convolution_activation

    def convolution(self, site: Site) -> nn.Module:
        return GatedConvolution(site, normalize=self.form == "code")


class GatedConvolution(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site, normalize: bool) -> None:
        super().__init__()
        self.normalize = normalize
        self.node = nn.Linear(site.in_width, 4 * site.width)  # own, message, target gate, source gate: one product
        self.edge = nn.Linear(site.setup.hidden, site.width) if site.has_edge_state else None

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        gate = None if self.edge is None or e is None else ops.linear(e, self.edge.weight, self.edge.bias)
        return ops.gated_aggregate(ops.linear(x, self.node.weight, self.node.bias), batch.edges, gate, self.normalize)
