"""The hook points: all that a trick can do.

A trick is a subclass of `Trick`. Its fields are its options, and its `@hookimpl` methods implement any of the hooks
below, with those of their arguments that it needs. Hooks run once, while the model is built, and return plain modules;
None means "not here". A trick that cannot act raises `Refusal` with the reason.

An *exclusive* hook takes one answer, and a second is an error. Other answers are applied in order of (`phase`, name);
of wrappers, the first is outermost.

A module that has a method `fit_batches(batches)` is handed the training batches once, before the first step.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import pluggy

from gtricks.errors import Refusal
from gtricks.options import Choices, Options, Range

if TYPE_CHECKING:
    from collections.abc import Mapping

    from torch import nn

    from gtricks.data import Graphs
    from gtricks.model import Encoding, Sampler, Setup, Site, Skip, Updater

__all__ = ["Choices", "Range", "Refusal", "Trick", "hookimpl"]

hookimpl = pluggy.HookimplMarker("gtricks")
hookspec = pluggy.HookspecMarker("gtricks")


class Trick(Options):
    """The base of every trick."""

    phase: ClassVar[int] = 0
    requires: ClassVar[tuple[str, ...]] = ()  # tricks that must be in the recipe too
    breaks: ClassVar[tuple[str, ...]] = ()  # checks of `gtricks check` that it fails on purpose
    # Whether what it does to a node depends only on that node and on the edges that enter it. Large graphs can then be
    # evaluated in blocks, and a sample's layers compute only the nodes that are needed.
    local: ClassVar[bool] = False

    def __hash__(self) -> int:
        """pluggy hashes plugins, and pydantic's own hash fails on an option that is a list."""
        return hash(type(self))

    def ranges(self) -> Mapping[str, Choices]:
        """What `gtricks tune` tries for its options: a `Range` or a list for each."""
        return {}

    def smaller(self, layers: int) -> Mapping[str, Any]:
        """Of a trick that samples: options with which a step needs less memory."""
        return {}


@hookspec
def check(setup: Setup) -> None:
    """Raise `Refusal` here if the data or the backbone do not suit. It runs before every other hook."""


# Input encoding


@hookspec
def prepare(graphs: Graphs) -> Graphs | None:
    """Return the graphs with new fields or edges. They hold no labels. Runs once per data set; the result is cached.

    A field is a tensor of any dtype with a row per node or edge. The cache is keyed by the graphs, the options and the
    trick's file.
    """


@hookspec
def add_features(setup: Setup) -> Encoding | None:
    """More columns of numeric node features, made by `module(batch)`."""


@hookspec
def transform_features(setup: Setup) -> nn.Module | None:
    """A module that acts on the node features before the encoder, or on the embedding of categorical ones."""


@hookspec
def encode_nodes(setup: Setup) -> Encoding | None:
    """`module(batch)` makes `width` columns of the first node state or, if `width` is None, is added to all of it."""


@hookspec
def encode_edges(setup: Setup) -> nn.Module | None:
    """A summand of the first edge state: `module(batch)` is [num_edges, setup.backbone.edge_state_width()]."""


# Each layer is convolution, norm, activation, dropout, skip, after. The slots exist for nodes, and for edges if the
# backbone updates them. A slot's module is called as `module(x)`, or as `module(x, batch)` if it is a `Block`.


@hookspec
def norm_slot(site: Site) -> nn.Module | None:
    """Exclusive. Also asked whenever another trick wants a norm inside itself."""


@hookspec
def dropout_slot(site: Site) -> nn.Module | None:
    """Exclusive. Also asked whenever the head or another trick wants dropout."""


@hookspec
def skip_slot(site: Site) -> Skip | None:
    """Exclusive. Adds the layer's input back in."""


@hookspec
def after_slot(site: Site) -> nn.Module | None:
    """A module at the end of the layer. A `Skip` is called as `module(x, batch, input)`, with the layer's input."""


@hookspec
def wrap_layer(site: Site) -> nn.Module | None:
    """`module(layer, x, e, batch)` returns `(x, e)`, as `layer(x, e, batch)` does.

    `e` is None without an edge state, and comes back unchanged unless `site.setup.backbone.updates_edges()`.

    It may hand the layer a batch with other edges or edge weights, and leave state for later layers in `batch.carry`.
    """


@hookspec
def readout(setup: Setup) -> Encoding | None:
    """Exclusive. `module(states, batch)` makes the head's input from the list of every layer's node states."""


@hookspec
def encode_rows(site: Site) -> nn.Module | None:
    """A summand of the head's input: `module(batch)` is [rows, site.width], for each graph, node or `batch.pairs`."""


# Loss


@hookspec
def transform_loss(setup: Setup) -> nn.Module | None:
    """`module(losses)` changes each example's loss before the mean is taken.

    If its `forward` has a parameter `y`, that gets the labels, of the same shape; unknown ones are 0, and do not count.
    One named `known` gets which they are.
    """


@hookspec
def loss_term(setup: Setup) -> nn.Module | None:
    """`module(output, batch)` is a scalar to add to the loss; `output` has the logits and the node embeddings."""


# Training step and prediction


@hookspec
def wrap_prediction(setup: Setup) -> nn.Module | None:
    """`module(predict, batch)` returns an `Output`, as `predict(batch)` does. Training and evaluation both use it."""


@hookspec
def refine(setup: Setup) -> nn.Module | None:
    """`module(predictions, batch)` improves the final values or probabilities, once the best epoch has been chosen."""


@hookspec
def wrap_step(setup: Setup) -> nn.Module | None:
    """`module(step, batch, weight)` returns the loss, as `step(batch, weight)` does.

    Each call of `step` adds `weight` times its gradients to the `grad` of each of `step.parameters()`. The core then
    steps the optimizer, once. A `grad` may already hold what an outer wrapper has added, and may be replaced or set to
    None. Parameters may be changed between calls, if they are put back. The loss is detached, and not weighted. Passes
    inside `with step.keeping_buffers():` leave running statistics alone.
    """


@hookspec
def sample_batches(setup: Setup) -> Sampler | None:
    """Exclusive. Cuts the training graphs, taken as one, into the batches that `wrap_batches` is given."""


@hookspec
def wrap_batches(setup: Setup) -> nn.Module | None:
    """`module(batches, generator)` yields an epoch's training batches, given the usual ones and a seeded generator.

    If it changes their number, `module.count(usual)` must say to how many, for the learning-rate schedule.
    """


@hookspec
def update(setup: Setup) -> Updater | None:
    """Joins the update after each step: it may update some weights itself, or keep other weights to validate."""
