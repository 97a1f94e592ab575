from typing import Literal, Self

from pydantic import model_validator
from torch import nn

from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Site, Skip


class Residual(Trick):
    """Adds each layer's input to its result, as it is or through a linear map.

    identity: h' = h + Dropout(activation(Norm(Conv(h))))
    linear:   h' = Dropout(activation(Norm(Conv(h) + Linear(h))))

    Updated edge states get the same. The identity leaves out a layer that changes the width. The skip inside ffn does
    not depend on this trick.

    Paper: He et al., 2016, arXiv:1512.03385; placed as in GNN+, arXiv:2502.09263. The linear form is from Bag of
    Tricks, arXiv:2103.13355, and tunedGNN, arXiv:2406.08993.
    """

    kind: Literal["identity", "linear"] = "identity"
    """Which of the two."""
    bias: bool | None = None
    """Whether the linear map has one: it does unless set, as in tunedGNN. In Bag of Tricks it does not."""

    @model_validator(mode="after")
    def _only_a_map_has_a_bias(self) -> Self:
        if self.kind == "identity" and self.bias:
            raise ValueError('the identity has no bias; set kind = "linear"')
        return self

    def ranges(self) -> dict[str, Choices]:
        return {} if self.bias else {"kind": ["identity", "linear"]}

    @hookimpl
    def skip_slot(self, site: Site) -> Skip | None:
        if self.kind == "linear":
            return Skip(nn.Linear(site.in_width, site.width, bias=self.bias is not False), before_norm=True)
        return Skip() if site.in_width == site.width and not site.is_output else None
