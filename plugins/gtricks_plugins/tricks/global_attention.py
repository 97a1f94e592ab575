import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Graphs
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import Chain, Dropout, Site, Skip

MOST_NODES, MOST_NODES_WITH_DROPOUT = 20_000, 1000  # in a graph


class GlobalAttention(Trick):
    """Adds to each layer a branch in which every node attends to every node of its graph, as in GraphGPS.

    h' = Norm(layer(h)) + Norm(h + Dropout(MultiHeadAttention(h)))

    It comes before ffn, and takes the recipe's norm and dropout. A layer that changes the width is left as it is.
    Time grows with the square of a graph's nodes, so a graph may have at most 20,000. With attention_dropout, memory
    does too, and the limit is 1,000.

    Paper: Rampasek et al., 2022, arXiv:2205.12454.
    """

    phase = -10

    heads: int = Field(4, ge=1)
    """It must divide backbone.hidden."""
    attention_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of attention weights that is zeroed in training."""

    def ranges(self) -> dict[str, Choices]:
        return {"heads": [2, 4, 8]}

    @hookimpl
    def prepare(self, graphs: Graphs) -> None:
        most, largest = (
            MOST_NODES_WITH_DROPOUT if self.attention_dropout else MOST_NODES,
            int(graphs.node_ptr.diff().max()),
        )
        if largest > most:
            reason = " with attention_dropout" * (most < MOST_NODES)
            raise Refusal(f"a graph has {largest:,} nodes, and the limit is {most:,}{reason}")

    @hookimpl
    def after_slot(self, site: Site) -> nn.Module | None:
        if site.width % self.heads:
            raise Refusal(f"its {self.heads} heads do not divide backbone.hidden, {site.width}; set its option heads")
        return Branch(site, self) if site.rows == "node" and site.in_width == site.width else None


def _grid(members: ops.Edges, largest: int) -> tuple[Tensor, Tensor]:
    """Each node's place in [graphs, largest], and what to add to the scores of the places that are empty."""
    sizes = members.total(torch.ones_like(members.target))
    places = (
        members.source
        + (torch.arange(len(sizes), device=sizes.device) * largest + sizes - sizes.cumsum(0))[members.target]
    )
    empty = torch.arange(largest, device=sizes.device) >= sizes[:, None]
    return places, torch.where(empty, -1e30, 0.0)[:, None, None]


class Branch(Skip):
    def __init__(self, site: Site, options: GlobalAttention) -> None:
        super().__init__()
        self.heads, self.inputs = options.heads, nn.Linear(site.width, 3 * site.width)
        self.dropout = Dropout(options.attention_dropout) if options.attention_dropout else None
        self.local = Chain(norm=site.norm())
        self.output = Chain(
            linear=nn.Linear(site.width, site.width), dropout=site.dropout(), skip=Skip(), norm=site.norm()
        )
        nn.init.xavier_uniform_(self.inputs.weight)  # as in nn.MultiheadAttention
        nn.init.zeros_(self.inputs.bias)

    def _attended(self, x: Tensor, batch: Batch) -> Tensor:
        graphs, largest = batch.num_graphs, batch.largest.count if batch.largest else len(x)
        places, absent = batch.members.derived(_grid, largest)
        parts = ops.linear(x, self.inputs.weight, self.inputs.bias)
        dense = parts.new_zeros(graphs * largest, parts.shape[1]).index_copy(0, places, parts)
        query, key, value = dense.view(graphs, largest, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        if self.dropout is not None and self.training:
            weights = (query @ key.mT * key.shape[3] ** -0.5 + absent).softmax(3)
            mixed: Tensor = self.dropout(weights.view(graphs * self.heads, -1), batch).view_as(weights) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value, absent.to(x.dtype))
        return mixed.transpose(1, 2).reshape(graphs * largest, -1).index_select(0, places)

    def forward(self, x: Tensor, batch: Batch, skip: Tensor) -> Tensor:
        return ops.add(self.local(x, batch), self.output(self._attended(skip, batch), batch, skip))
