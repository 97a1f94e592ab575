from typing import ClassVar

from pydantic import Field
from torch import Tensor, nn

from gtricks.data import Batch, Graphs
from gtricks.hooks import Trick, hookimpl
from gtricks.model import Site


class DegreeEncoding(Trick):
    """Adds a learned embedding of each node's in-degree to the first layer's input.

    h_i = h_i + z[min(degree_i, cap)]

    Graphormer's centrality encoding: Ying et al. 2021, arXiv:2106.05234.
    """

    phase: ClassVar[int] = -10  # outermost, so that drop_path cannot drop it

    cap: int = Field(32, ge=1)
    """Degrees from this one up share an embedding."""

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        return graphs.with_fields(node={"in_degree": graphs.edges.target.bincount(minlength=graphs.num_nodes)})

    @hookimpl
    def wrap_layer(self, site: Site) -> nn.Module | None:  # encode_nodes would give it columns of its own, not a sum
        return AddDegree(self.cap, site.in_width) if site.layer == 0 else None


class AddDegree(nn.Module):
    def __init__(self, cap: int, width: int) -> None:
        super().__init__()
        self.cap, self.table = cap, nn.Embedding(cap + 1, width)
        nn.init.normal_(self.table.weight, std=0.02)

    def forward(self, layer, x: Tensor, e: Tensor | None, batch: Batch) -> tuple[Tensor, Tensor | None]:
        return layer(x + self.table(batch.node["in_degree"].clamp(max=self.cap)), e, batch)
