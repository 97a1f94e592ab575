from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Block, Chain, Site, Skip


class FeedForward(Trick):
    """Ends each layer with a transformer's feed-forward block, for nodes.

    code:  t = Norm(h);  h' = Norm(t + Dropout(Linear(Dropout(activation(Linear(t))))))
    paper: h' = Norm(h + activation(h W1) W2)

    Norm and Dropout are the recipe's; without such a trick they are left out.

    Paper: GNN+, arXiv:2502.09263.
    """

    local = True

    expansion: int = Field(2, ge=1, le=8)
    """The inner width, as a multiple of the layer's."""
    form: Literal["code", "paper"] = "code"
    """The authors' released code, which made the published figures, or their equation."""
    entry_norm: bool = True
    """Whether the code's form begins with its Norm. GraphGPS has that one inside global_attention instead."""

    def ranges(self) -> dict[str, Choices]:
        return {"expansion": [1, 2, 4]}

    @hookimpl
    def after_slot(self, site: Site) -> nn.Module | None:
        return FeedForwardBlock(site, self) if site.rows == "node" else None


class FeedForwardBlock(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site, options: FeedForward) -> None:
        super().__init__()
        inner, as_released = options.expansion * site.width, options.form == "code"
        self.entry = Chain(norm=site.norm() if as_released and options.entry_norm else None)
        self.body = Chain(
            widen=nn.Linear(site.width, inner, bias=as_released),
            activation=site.activation(),
            inner_dropout=site.dropout() if as_released else None,
            narrow=nn.Linear(inner, site.width, bias=as_released),
            dropout=site.dropout() if as_released else None,
            skip=Skip(),
            norm=site.norm(),
        )

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = self.entry(x, batch)
        out: Tensor = self.body(x, batch, x)
        return out
