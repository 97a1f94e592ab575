from typing import Literal, Self

from pydantic import model_validator
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Site, Skip


class Residual(Trick):
    """Adds each layer's input to its result, as it is or through a linear map.

    identity: h' = h + Dropout(activation(Norm(Conv(h))))
    linear:   h' = Dropout(activation(Norm(Conv(h) + Linear(h))))
    previous: h' = Dropout(activation(Norm(s))), where s = Conv(h) + the layer before's s; for nodes only

    Updated edge states get the same. The identity leaves out a layer that changes the width. The skip inside ffn does
    not depend on this trick.

    Paper: He et al., 2016, arXiv:1512.03385; placed as in GNN+, arXiv:2502.09263. The other forms are from Bag of
    Tricks, arXiv:2103.13355, and tunedGNN, arXiv:2406.08993.
    """

    local = True

    kind: Literal["identity", "linear", "previous", "linear+previous"] = "identity"
    """Which of these."""
    bias: bool | None = None
    """Whether the linear map has one: it does unless set, as in tunedGNN. In Bag of Tricks it does not."""

    @model_validator(mode="after")
    def _only_a_map_has_a_bias(self) -> Self:
        if "linear" not in self.kind and self.bias:
            raise ValueError('only a linear map has a bias; set kind = "linear"')
        return self

    def ranges(self) -> dict[str, Choices]:
        return {} if self.bias else {"kind": ["identity", "linear"]}

    @hookimpl
    def skip_slot(self, site: Site) -> Skip | None:
        if self.kind == "identity":
            return Skip() if site.in_width == site.width and not site.is_output else None
        linear = nn.Linear(site.in_width, site.width, bias=self.bias is not False) if "linear" in self.kind else None
        if "previous" in self.kind and site.rows == "node" and not site.is_output:
            return RunningSum(linear, before_norm=True)
        return None if linear is None else Skip(linear, before_norm=True)


class RunningSum(Skip):
    handles_padding = True

    def forward(self, x: Tensor, batch: Batch, skip: Tensor) -> Tensor:
        x = x if self.linear is None else super().forward(x, batch, skip)
        total: Tensor = x + batch.carry.get("node.residual", 0)
        batch.carry["node.residual"] = total
        return total
