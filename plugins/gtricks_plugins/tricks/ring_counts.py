from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Graphs
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import Block, Encoding, Setup


class RingCounts(Trick):
    """Tells each node and edge how many rings of each size it lies in, which message passing alone cannot find out.

    c = log2(1 + the simple cycles of 3, 4, ..., longest edges through it)
    h_v = Encoder(x_v) + Linear(c_v);  e_uv = e_uv + Linear(c_uv)

    It is for sparse graphs, such as molecules. A dense one has too many paths to follow, and is refused.

    Paper: Bouritsas et al., 2020, Graph Substructure Networks, arXiv:2006.09252.
    """

    local = True

    longest: int = Field(8, ge=3, le=32)
    """The largest ring."""
    on_edges: bool | None = None
    """Whether edges are told too. Unless set: if the backbone takes edge features."""

    def ranges(self) -> dict[str, Choices]:
        return {"longest": [6, 8, 12]}

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        edges = graphs.edges
        counts = ops.cycle_counts(edges, self.longest)
        if counts is None:
            raise Refusal(f"these graphs are too dense to find their rings of up to {self.longest}; lower its longest")
        through = edges.total(counts) / 2  # a ring is walked both ways
        return graphs.with_fields({"ring_counts": (1 + through).log2()}, {"ring_counts": (1 + counts).log2()})

    @hookimpl
    def encode_nodes(self, setup: Setup) -> Encoding:
        return Encoding(Rings("node", self.longest - 2, setup.hidden))

    @hookimpl
    def encode_edges(self, setup: Setup) -> nn.Module | None:
        wanted = setup.backbone.takes_edge_features if self.on_edges is None else self.on_edges
        return Rings("edge", self.longest - 2, setup.backbone.edge_state_width()) if wanted else None


class Rings(Block):
    fusable = handles_padding = True

    def __init__(self, rows: Literal["node", "edge"], sizes: int, width: int) -> None:
        super().__init__()
        self.rows, self.linear = rows, nn.Linear(sizes, width, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        return ops.linear(getattr(batch, self.rows)["ring_counts"], self.linear.weight)
