"""A layer and its slots. The order within a layer is decided here and nowhere else."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.model.block import Block
from gtricks.model.chain import Chain, activation
from gtricks.model.randomness import seeded
from gtricks.model.setup import Site

States = tuple[Tensor, Tensor | None]  # of the nodes and of the edges


def wrapped(inner: Callable[..., Any], wrappers: Iterable[nn.Module]) -> Callable[..., Any]:
    """`inner` inside the wrappers, of which the first is outermost."""
    for wrapper in reversed(list(wrappers)):
        inner = functools.partial(wrapper, inner)
    return inner


def _slots(site: Site) -> Chain:
    stack, place = site.setup._stack, (site.layer, site.rows)
    after = stack.collect("after_slot", *place, site=site)  # first, so that the norm slot can see `inner_norms`
    norm, dropout, skip = (
        stack.exclusive(hook, *place, site=site) for hook in ("norm_slot", "dropout_slot", "skip_slot")
    )
    slots = {
        "norm": norm,
        "activation": activation(site.setup.backbone.activation_after_convolution()),
        "dropout": dropout,
    }
    slots = {"skip": skip, **slots} if skip is not None and skip.before_norm else {**slots, "skip": skip}
    return Chain(**slots, **{f"after_{name}": module for name, module in after.items()})


class Layer(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site) -> None:
        super().__init__()
        backbone = site.setup.backbone
        with seeded(site.setup._stack.seed, "convolution", site.layer):
            self.conv = backbone.convolution(site)
        self.node = _slots(site)
        updates_edges = site.has_edge_state and backbone.updates_edges()
        self.edge = _slots(replace(site, rows="edge", inner_norms=[])) if updates_edges else None
        # Nothing reads the last edge state. Its weights exist all the same, as in the published parameter counts.
        self.passes_edges_on = updates_edges and site.layer < backbone.layers - 1

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        nodes, edges = self.conv(x, e, batch)
        return self.node(nodes, batch, x), self.edge(
            edges, batch, e
        ) if self.edge is not None and self.passes_edges_on else e


class Layers(Block):
    fusable = handles_padding = True

    def __init__(self, sites: Iterable[Site]) -> None:
        super().__init__()
        self.layers, self.wrappers = nn.ModuleList(), nn.ModuleList()
        for site in sites:
            self.layers.append(Layer(site))
            self.wrappers.append(nn.ModuleDict(site.setup._stack.collect("wrap_layer", site.layer, site=site)))

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> Tensor:
        for layer, wrappers in zip(self.layers, self.wrappers, strict=True):
            x, e = wrapped(layer, wrappers.children())(x, e, batch)
        return x
