from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Block, Chain, Pool, Site, Skip, States


class VirtualNode(Trick):
    """Gives each graph one more node that hears from all the others, and speaks to them before every layer.

    h_v = h_v + q;  h = layer(h);  q = Dropout(MLP(pool of h + q))
    MLP = Linear to twice the width, Norm, ReLU, Linear, Norm, ReLU

    q starts as a learned vector of zeros. Norm and Dropout are the recipe's; a lone graph has no batch to take
    statistics over, so with targets on nodes or links there is no Norm.

    Paper: Gilmer et al., 2017, arXiv:1704.01212; in the form of the gtrick library.
    """

    pooling: Literal["sum", "mean"] | None = None
    """Unless set: sum for targets on graphs, else mean."""
    residual: bool = False
    """Whether the old q is added to the new."""

    def ranges(self) -> dict[str, Choices]:
        return {"pooling": ["sum", "mean"], "residual": [False, True]}

    @hookimpl
    def wrap_layer(self, site: Site) -> nn.Module:
        return Exchange(replace(site, rows="graph", inner_norms=[]), self)


def _to_nodes(members: ops.Edges) -> ops.Edges:
    return ops.Edges(members.target, members.source, members.num_sources, num_sources=members.num_nodes)


def _to_graphs(members: ops.Edges) -> ops.Edges:
    graphs = torch.arange(members.num_nodes, device=members.target.device)
    return ops.Edges(torch.zeros_like(graphs), graphs, len(graphs), num_sources=1)


class Exchange(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site, options: VirtualNode) -> None:
        super().__init__()
        width, on_graphs = site.width, site.setup.data.level == "graph"
        self.start = nn.Parameter(torch.zeros(1, site.in_width)) if site.layer == 0 else None
        self.mlp = None
        if site.layer < site.setup.backbone.layers - 1:
            self.pool = Pool(options.pooling or ("sum" if on_graphs else "mean"))
            self.resize = Chain(linear=nn.Linear(site.in_width, width) if site.in_width != width else None)
            self.mlp = Chain(
                widen=nn.Linear(width, 2 * width),
                inner_norm=site.norm(2 * width) if on_graphs else None,
                inner_activation=nn.ReLU(),
                narrow=nn.Linear(2 * width, width),
                norm=site.norm() if on_graphs else None,
                activation=nn.ReLU(),
                dropout=site.dropout(),
                skip=Skip() if options.residual else None,
            )

    def forward(self, layer: Callable[..., States], x: Tensor, e: Tensor | None, batch: Batch) -> States:
        members = batch.members
        q = (
            batch.carry["virtual_node"]
            if self.start is None
            else ops.aggregate(self.start, members.derived(_to_graphs))
        )
        x, e = layer(ops.add(x, ops.aggregate(q, members.derived(_to_nodes))), e, batch)
        if self.mlp is not None:
            q = self.resize(q, batch)
            batch.carry["virtual_node"] = self.mlp(ops.add(self.pool(x, batch), q), batch, q)
        return x, e
