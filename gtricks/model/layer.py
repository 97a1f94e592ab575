"""A layer and its slots. The order within a layer is decided here and nowhere else."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.data.batch import NODE_STATE, leading_rows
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


def _nonlinearity(site: Site) -> dict[str, nn.Module | None]:
    backbone = site.setup.backbone
    norm, dropout = (
        site.setup._stack.exclusive(hook, site.layer, site.rows, site=site) for hook in ("norm_slot", "dropout_slot")
    )
    act = activation(backbone.activation_after_convolution())
    first = (
        {"activation": act, "norm": norm} if backbone.order == "activation_first" else {"norm": norm, "activation": act}
    )
    return {**first, "dropout": dropout}


def _slots(site: Site, *, nonlinear: bool, bare: bool = False) -> Chain:
    stack, place = site.setup._stack, (site.layer, site.rows)
    # First, so that the norm slot can see `inner_norms`.
    after = {} if bare else stack.collect("after_slot", *place, site=site)
    slots, skip = _nonlinearity(site) if nonlinear and not bare else {}, stack.exclusive("skip_slot", *place, site=site)
    slots = {"skip": skip, **slots} if skip is not None and skip.before_norm else {**slots, "skip": skip}
    return Chain(**slots, **{f"after_{name}": module for name, module in after.items()})


class Layer(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site) -> None:
        super().__init__()
        backbone, last = site.setup.backbone, site.layer == site.setup.backbone.layers - 1
        before, bare = backbone.order == "pre_activation", site.is_output or (last and backbone.bare_last)
        self.before = Chain(**_nonlinearity(replace(site, width=site.in_width, inner=True)) if before else {})
        with seeded(site.setup._stack.seed, "convolution", site.layer):
            self.conv = backbone.convolution(site)
        self.node = _slots(site, nonlinear=not before, bare=bare)
        updates_edges = site.has_edge_state and backbone.updates_edges() and not bare
        self.edge = (
            _slots(replace(site, rows="edge", in_width=site.width, inner_norms=[]), nonlinear=True)
            if updates_edges
            else None
        )
        # Nothing reads the last edge state. Its weights exist all the same, as in the published parameter counts.
        self.passes_edges_on, self.takes_hops = not last, backbone.takes_hops
        # With pre-activation, the last convolution has no next layer to begin with the nonlinearity.
        self.closing = Chain(
            **_nonlinearity(replace(site, layer=site.layer + 1, inner=True)) if before and last and not bare else {}
        )

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        if batch.is_hop and not self.takes_hops:
            square = batch.replace(edges=batch.edges.derived(ops.Edges.square), is_hop=False)
            nodes, edges = self.conv(self.before(x, batch), e, square)
            nodes = batch.own_rows(nodes)
        else:
            nodes, edges = self.conv(self.before(x, batch), e, batch)
        if batch.is_hop:
            x = batch.own_rows(x)
            batch.carry.update(
                {key: batch.own_rows(rows) for key, rows in batch.carry.items() if key.startswith(NODE_STATE)}
            )
        if self.edge is not None and self.passes_edges_on:
            e = self.edge(edges, batch, e)
        return self.closing(self.node(nodes, batch, x), batch), e


def _fewer_edges(outer: ops.Edges, inner: ops.Edges) -> ops.Edges:
    return leading_rows(len(inner), len(outer), inner.source.device)


class Layers(Block):
    fusable = handles_padding = True

    def __init__(self, sites: Iterable[Site], readout: nn.Module | None) -> None:
        super().__init__()
        self.gives_logits = False
        self.layers, self.wrappers, self.readout = nn.ModuleList(), nn.ModuleList(), readout
        for site in sites:
            self.layers.append(Layer(site))
            self.gives_logits = site.is_output
            self.wrappers.append(nn.ModuleDict(site.setup._stack.collect("wrap_layer", site.layer, site=site)))

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> tuple[Tensor, Tensor]:
        """What the head reads, and the node embeddings: the same, unless the last layer itself gives the logits."""
        states, previous, seen = list[Tensor](), x, batch
        for index, (layer, wrappers) in enumerate(zip(self.layers, self.wrappers, strict=True)):
            if batch.hops:
                if e is not None and index:
                    e = ops.aggregate(e, ops.each_call(_fewer_edges, *batch.hops[index - 1 : index + 1]))
                seen = batch.hop(batch.hops[index])
            previous, (x, e) = x, wrapped(layer, wrappers.children())(x, e, seen)
            if self.readout is not None:
                states = [*map(seen.own_rows, states), x]
        x = x if self.readout is None else self.readout(states, batch)
        return x, previous if self.gives_logits else x
