from typing import Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Graphs
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import BatchNorm, Block, Chain, Encoding, Setup

MOST_WORK = 10**13  # steps * the sum over graphs of nodes * (nodes + edges): some minutes on two cores


class RandomWalkEncoding(Trick):
    """Tells each node how likely a random walk is to return to it, which reveals rings and other structure.

    P = D_out^-1 A;  r_v = (P[v,v], P^2[v,v], ..., P^steps[v,v]);  w_uv = (P[u,v], ..., P^steps[u,v])
    code:  h_v = Encoder(x_v) || Linear(BatchNorm(r_v))
    paper: h_v = Encoder(x_v) + Linear(r_v)

    The BatchNorm here is the trick's own, and stays without batch_norm. With edge_walk, Linear(w_uv) is added to the
    edge state, and is the whole of it without edge_features.

    Paper: Dwivedi et al., 2022, arXiv:2110.07875; encoded as in GNN+, arXiv:2502.09263.
    """

    local = True

    steps: int = Field(20, ge=1, le=256)
    """The longest walk."""
    width: int | None = Field(None, ge=1)
    """How many of the hidden columns the encoding takes. Unless set: 28, or half of them if that is fewer."""
    edge_walk: bool = False
    """Also encode, for each edge, how likely a walk is to go from its source to its target."""
    form: Literal["code", "paper"] = "code"
    """The authors' released code, which made the published figures, or their equation."""

    @model_validator(mode="after")
    def _paper_form_has_no_width(self) -> Self:
        if self.form == "paper" and self.width is not None:
            raise ValueError("the paper's form takes no columns of its own, so width cannot be set with it")
        return self

    def ranges(self) -> dict[str, Choices]:
        return {"steps": [8, 12, 16, 20, 32]}

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        nodes, edges = graphs.node_ptr.diff().double(), graphs.edge_ptr.diff()
        if self.steps * float((nodes * (nodes + edges)).sum()) > MOST_WORK:
            raise Refusal(
                f"{self.steps} steps from every node of graphs with up to {int(nodes.max()):,} nodes take too long"
            )
        returns, crossings = ops.random_walks(graphs.edges, graphs.node_ptr, self.steps, on_edges=self.edge_walk)
        return graphs.with_fields({"rwse": returns}, None if crossings is None else {"rwse": crossings})

    @hookimpl
    def encode_nodes(self, setup: Setup) -> Encoding:
        if self.form == "paper":
            return Encoding(Walks("node", Chain(linear=nn.Linear(self.steps, setup.hidden))))
        width = self.width or max(1, min(28, setup.hidden // 2))
        if width >= setup.hidden:
            raise Refusal(f"its width, {width}, must be less than backbone.hidden, {setup.hidden}")
        return Encoding(Walks("node", Chain(norm=BatchNorm(self.steps), linear=nn.Linear(self.steps, width))), width)

    @hookimpl
    def encode_edges(self, setup: Setup) -> nn.Module | None:
        width = setup.backbone.edge_state_width()
        return Walks("edge", Chain(linear=nn.Linear(self.steps, width))) if self.edge_walk else None


class Walks(Block):
    fusable = handles_padding = True

    def __init__(self, rows: Literal["node", "edge"], encode: Chain) -> None:
        super().__init__()
        self.rows, self.encode = rows, encode

    def forward(self, batch: Batch) -> Tensor:
        encoded: Tensor = self.encode(getattr(batch, self.rows)["rwse"], batch)
        return encoded
