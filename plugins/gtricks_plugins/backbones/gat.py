import math
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone, Block, Chain, Dropout, Site, States

EDGE_WIDTH = 16


class GAT(Backbone):
    """Graph attention: a learned weighted mean over a node's neighbours and itself.

    z = h W;  s_uv = LeakyReLU(a_source . z_u + a_target . z_v + edge score)
    h'_v = sum over u->v of softmax(s)_uv z_u + b

    Each head has hidden / heads columns; a layer that gives the logits has one head. With edge features, the edge score
    is a linear map of ReLU(Linear(e_uv)), 16 wide, and 0 for a node's own loop.

    Paper: Velickovic et al., 2018, arXiv:1710.10903; the variants are from Bag of Tricks, arXiv:2103.13355.
    """

    takes_edge_features: ClassVar[bool] = True
    attends: ClassVar[bool] = True
    local = True

    heads: int = Field(1, ge=1)
    """How many attentions there are, side by side."""
    attention_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of attention weights that is zeroed in training."""
    attention: Literal["source+target", "source"] = "source+target"
    """With source, there is no a_target."""
    loops: bool = True
    """Whether each node gets exactly one loop. If not, the graph is taken as it is."""
    bias: bool = True
    """Whether there is a b. A layer that gives the logits always has one."""
    edge_width: int | None = Field(None, ge=1)
    """Of the edge state; hidden unless set. A narrow one saves much memory on a dense graph."""
    init: Literal["glorot", "xavier_normal"] = "glorot"
    """Uniform as in PyTorch Geometric, or normal with a gain of sqrt(2) as in Bag of Tricks."""

    @model_validator(mode="after")
    def _heads_divide_hidden(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"hidden, {self.hidden}, must be a multiple of heads, {self.heads}")
        return self

    def adds_loops(self) -> bool:
        return self.loops

    def edge_state_width(self) -> int:
        return self.edge_width or self.hidden

    def floats_per_edge(self, has_edge_state: bool) -> int:
        return self.heads + 2 * EDGE_WIDTH * has_edge_state

    def convolution(self, site: Site) -> nn.Module:
        if self.edge_width:
            site.require_edge_state("backbone.edge_width")
        return AttentionConvolution(site, self)


def _attended(edges: ops.Edges, loops: bool) -> ops.Edges:
    if not loops:
        return edges.weighted(edges.weight)
    own = torch.ones(edges.num_nodes, device=edges.source.device) if edges.loops is None else edges.loops
    return edges.weighted(edges.apart_from_loops(torch.float32 if edges.weight is None else edges.weight.dtype), own)


class AttentionConvolution(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site, options: GAT) -> None:
        super().__init__()
        self.heads, self.loops = 1 if site.is_output else options.heads, options.loops
        self.linear = nn.Linear(site.in_width, site.width, bias=False)
        count, each = 2 if options.attention == "source+target" else 1, site.width // self.heads
        if options.init == "glorot":
            nn.init.xavier_uniform_(self.linear.weight)
            vectors = [nn.init.xavier_uniform_(torch.empty(self.heads, each)) for _ in range(count)]
        else:
            nn.init.xavier_normal_(self.linear.weight, math.sqrt(2))
            vectors = [nn.init.xavier_normal_(torch.empty(1, self.heads, each), math.sqrt(2)) for _ in range(count)]
        self.vectors = nn.Parameter(torch.stack([vector.flatten() for vector in vectors]))
        self.bias = nn.Parameter(torch.zeros(site.width)) if options.bias or site.is_output else None
        self.dropout = Dropout(options.attention_dropout) if options.attention_dropout else None
        self.edge = None
        if site.has_edge_state:
            widen, score = (
                nn.Linear(options.edge_state_width(), EDGE_WIDTH),
                nn.Linear(EDGE_WIDTH, self.heads, bias=False),
            )
            self.edge = Chain(linear=widen, activation=nn.ReLU(), score=score)

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        z, edges = ops.linear(x, self.linear.weight), batch.edges.derived(_attended, self.loops)
        bonus, drop = self.edge(e, batch) if self.edge else None, self.dropout.draw() if self.dropout else None
        return ops.attend(
            z, edges, self.vectors, self.heads, bonus, batch.node.get("attention_scale"), drop, self.bias
        ), None
