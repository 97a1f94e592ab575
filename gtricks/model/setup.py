"""What hooks are told about the model being built."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from torch import nn

from gtricks.data import Rows, Shapes
from gtricks.errors import InputError, Refusal
from gtricks.model.backbone import Backbone
from gtricks.model.chain import activation
from gtricks.model.labels import Labels
from gtricks.model.stack import TrickStack

_IN_THE_NETWORK = (
    *("add_features", "transform_features", "encode_nodes", "encode_edges", "norm_slot", "dropout_slot", "skip_slot"),
    *("after_slot", "wrap_layer", "readout", "encode_rows"),
)
_AROUND_THE_NETWORK = ("loss_term", "wrap_prediction", "wrap_step", "wrap_batches")


class Encoding(NamedTuple):
    """A module, and how many columns it makes. None means the hidden width; `encode_nodes` then adds it to the rest."""

    module: nn.Module
    width: int | None = None


@dataclass(frozen=True)
class Setup:
    data: Shapes
    backbone: Backbone
    _stack: TrickStack

    @property
    def hidden(self) -> int:
        return self.backbone.hidden

    @property
    def labels(self) -> Labels:
        return Labels(self.data)

    @property
    def by_layers(self) -> bool:
        """Whether the network can be evaluated a block of nodes at a time."""
        return self.data.level == "node" and self.backbone.local and self._stack.is_local(_IN_THE_NETWORK)

    @property
    def predicts_by_hops(self) -> bool:
        return self.by_layers and self._stack.is_local(["wrap_prediction"])

    @property
    def by_hops(self) -> bool:
        """Whether a training batch may have `hops`, and labels for its first nodes only."""
        return self.by_layers and self._stack.is_local(_AROUND_THE_NETWORK)

    def has(self, trick: str) -> bool:
        """Whether the recipe has a trick of that name."""
        return trick in self._stack.tricks

    def require_nodes(self) -> None:
        if self.data.level != "node":
            raise Refusal(f"it needs labels on nodes, and here they are on {self.data.level}s")

    def require_links(self) -> None:
        if self.data.level != "link":
            raise Refusal("it is for predicting links, and the recipe has no [links] table")

    def require_edges(self) -> None:
        if not self.backbone.uses_edges:
            raise Refusal("this backbone does not use edges")

    def require_classes(self) -> None:
        if self.data.task == "regression":
            raise Refusal("it is for classification, and this task is regression")


@dataclass(frozen=True)
class Site:
    """One place in the model."""

    setup: Setup
    layer: int  # from 0; the encoder is before the first, and the head after the last
    rows: Rows  # what the rows here are
    in_width: int
    width: int
    has_edge_state: bool = False
    is_output: bool = False  # there is no head, and this layer gives the logits
    inner: bool = False  # asked for by a trick or the head, as opposed to the slot that follows the convolution
    inner_norms: list[nn.Module] = field(default_factory=list)  # those that `after_slot` tricks took here

    def norm(self, width: int | None = None) -> nn.Module | None:
        """The recipe's norm, if it has one, for use inside a trick. Put it in a `Chain`."""
        site = replace(self, width=width or self.width, inner=True)
        module: nn.Module | None = self.setup._stack.exclusive(
            "norm_slot", self.layer, self.rows, len(self.inner_norms), site=site
        )
        if module is not None:
            self.inner_norms.append(module)
        return module

    def dropout(self) -> nn.Module | None:
        """The recipe's dropout, if it has one. Put it in a `Chain`."""
        module: nn.Module | None = self.setup._stack.exclusive(
            "dropout_slot", self.layer, self.rows, site=replace(self, inner=True)
        )
        return module

    def activation(self) -> nn.Module:
        return activation(self.setup.backbone.activation)

    def require_edge_state(self, setting: str) -> None:
        """For a setting that would otherwise be silently ignored."""
        if not self.has_edge_state:
            raise InputError(f"{setting} needs edge features; add --with edge_features, or leave it unset")
