"""Exact inference on a large graph: one layer at a time, for a block of nodes at a time.

Memory then holds two layers' node states and one block, and each edge is visited once in each layer.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gtricks import ops
from gtricks.data import Batch
from gtricks.data.batch import NODE_STATE
from gtricks.model.layer import wrapped
from gtricks.ops.recycling import gathered, release_spare_memory

if TYPE_CHECKING:
    from gtricks.model.network import Network

FLOATS_IN_A_BLOCK = 2**23  # its nodes and edges, times the width
FLOATS_AT_ONCE = 2**28  # the same for a graph that is taken whole


def is_large(nodes: int, edges: int, width: int) -> bool:
    return (nodes + edges) * width > FLOATS_AT_ONCE


class _Rows:
    """A matrix that is filled block by block."""

    def __init__(self, count: int) -> None:
        self.count, self.filled = count, 0
        self.rows: Tensor | None = None

    def add(self, block: Tensor) -> None:
        if self.rows is None:
            self.rows = block.new_empty(self.count, block.shape[1])
        self.rows[self.filled : self.filled + len(block)] = block
        self.filled += len(block)

    def whole(self) -> Tensor:
        assert self.rows is not None
        return self.rows


def _blocks(batch: Batch, width: int) -> Iterator[slice]:
    cost = batch.edges.derived(ops.Neighborhoods).entering + torch.arange(batch.num_nodes + 1)
    cuts = torch.searchsorted(cost, torch.arange(0, int(cost[-1]), max(FLOATS_IN_A_BLOCK // width, 1)))
    return (slice(*ends) for ends in pairwise(sorted({*cuts.tolist(), batch.num_nodes})))


def _by_rows(function: Callable[[slice, Batch], Tensor], batch: Batch, width: int) -> Tensor:
    """For what treats each node alone."""
    out, none, size = _Rows(batch.num_nodes), batch.edges.source[:0], max(FLOATS_IN_A_BLOCK // width, 1)
    for low in range(0, batch.num_nodes, size):
        rows = slice(low, min(low + size, batch.num_nodes))
        out.add(function(rows, batch.part(rows, none, ops.Edges(none, none, rows.stop - low))))
    return out.whole()


def layer_by_layer(network: "Network", batch: Batch) -> tuple[Tensor, Tensor]:
    """What `network(batch)` gives in evaluation."""
    body, width, around = network.body, network.width, batch.edges.derived(ops.Neighborhoods)
    x = _by_rows(lambda _, part: network.encoder(part)[0], batch, max(width, network.encoder.width))
    e, carry, states, previous = None, dict[str, Tensor](), [], None
    structure = batch.replace(node={name: rows for name, rows in batch.node.items() if name not in ("values", "codes")})
    for layer, wrappers in zip(body.layers, body.wrappers, strict=True):
        nodes, edges, carried = _Rows(batch.num_nodes), _Rows(len(batch.edges)), dict[str, _Rows]()
        previous = None  # freed before the next is made
        release_spare_memory()
        for rows in _blocks(batch, max(width, x.shape[1])):
            sample = around.sample(torch.arange(rows.start, rows.stop), [ops.ALL])
            outer, (hop,) = around.edges_of(sample)
            sources, own = sample.nodes.to(x.device), slice(*around.entering[[rows.start, rows.stop]].tolist())
            part = structure.part(sources, own, outer)
            given = network.encoder.edge_state(part) if e is None else e[own]
            part = part.replace(edges=hop, is_hop=True, carry={name: each[sources] for name, each in carry.items()})
            out, updated = wrapped(layer, wrappers.children())(gathered(x, sources), given, part)
            nodes.add(out)
            if updated is not given:
                edges.add(updated)
            for name in (name for name in part.carry if name.startswith(NODE_STATE)):
                carried.setdefault(name, _Rows(batch.num_nodes)).add(part.carry[name])
        previous, x, e = x if body.gives_logits else None, nodes.whole(), e if edges.rows is None else edges.rows
        carry = {name: each.whole() for name, each in carried.items()}
        states += [x] * (body.readout is not None)
    if (readout := body.readout) is not None:
        x = _by_rows(lambda rows, part: readout([each[rows] for each in states], part), structure, width)
    logits = _by_rows(lambda rows, part: network.head(x[rows], part), structure, width)
    return logits, x if previous is None else previous
