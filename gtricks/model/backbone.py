"""The base of backbone plugins. A backbone is only its convolution, and what it declares."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator
from torch import nn

from gtricks.ops import Activation
from gtricks.options import Options

if TYPE_CHECKING:
    from gtricks.model.setup import Site

MOST_WEIGHTS = 2**27  # layers * hidden**2; the largest GNN+ model has 2**21.3


class Backbone(Options):
    """The keys of a recipe's [backbone] table that every backbone has. A plugin's own options are further fields."""

    takes_edge_features: ClassVar[bool] = False
    uses_edges: ClassVar[bool] = True
    attends: ClassVar[bool] = False  # and so reads the node field attention_scale, if there is one
    needs_degrees: ClassVar[bool] = False  # and so finds them in `setup.data.degrees`
    ends_in_mlp: ClassVar[bool] = False
    local: ClassVar[bool] = False  # it reads one hop, and takes degrees only from `Edges.normalized`
    takes_hops: ClassVar[bool] = False  # it gives rows for the targets alone where `batch.is_hop`

    layers: int = Field(4, ge=1, le=1000)
    """How many convolutions there are."""
    hidden: int = Field(64, ge=1)
    """The width of node and edge states."""
    activation: Activation = "relu"
    """Used after the convolution, in the head and by tricks."""
    order: Literal["norm_first", "activation_first", "pre_activation"] = "norm_first"
    """Whether the norm or the activation follows the convolution, or both, and dropout, come before it."""
    bare_last: bool = False
    """Whether the last layer is only its convolution and skip. It always is when head.kind is none."""

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.layers * self.hidden**2 > MOST_WEIGHTS:
            raise ValueError(f"layers times hidden squared must be at most {MOST_WEIGHTS:,}; lower one of them")
        return self

    @abstractmethod
    def convolution(self, site: "Site") -> nn.Module:
        """A module from `site.in_width` to `site.width`: `module(x, e, batch)` returns the node and the edge result.

        `e` is None unless `site.has_edge_state`. The edge result counts only if `updates_edges`, else may be None.
        """

    def adds_loops(self) -> bool:
        """Whether it gives each node exactly one loop, whatever the graph has."""
        return False

    def updates_edges(self) -> bool:
        return False

    def edge_state_width(self) -> int:
        return self.hidden

    def floats_per_edge(self, has_edge_state: bool) -> int:
        """What a layer keeps for its backward pass on the CPU, for the estimate of memory."""
        return 0 if self.local else self.hidden

    def activation_after_convolution(self) -> Activation:
        return self.activation
