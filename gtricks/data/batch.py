"""What a model is handed: some graphs as one, or a sample of one."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from gtricks.data.graphs import Fields
from gtricks.data.layout import Rows
from gtricks.ops import Edges, aggregate, each_call, take_rows

NODE_STATE = "node."  # how the keys of `Batch.carry` start that have a row for each node


def leading_rows(kept: int, given: int, device: torch.device) -> Edges:
    """Aggregating over these takes the first rows, as an op that can be fused."""
    numbers = torch.arange(kept, device=device)
    return Edges(numbers, numbers, kept, num_sources=given)


def first_rows(hop: Edges) -> Edges:
    return leading_rows(hop.num_nodes, hop.num_sources, hop.source.device)


def _leading(rows: Tensor, hop: Edges, on_edges: int) -> Tensor:
    return rows[: len(hop) if on_edges else hop.num_sources]


class Size:
    """A count that differs from batch to batch. A bare number would ask for a new recording of every fused block."""

    def __init__(self, count: int) -> None:
        self.count = count

    def words(self) -> tuple[list[int], None]:
        return [self.count], None


@dataclass(frozen=True, eq=False)
class Batch:
    """Some graphs as one. Treat it as read-only, and `replace` what should differ."""

    edges: Edges
    members: Edges  # from each node to its graph
    node: Fields
    edge: Fields
    graph: Fields
    y: Tensor  # training labels only: every other row is NaN, and the loss leaves it out
    real: Fields | None = None  # if padded: which node, edge and graph rows are not padding
    bounds: Tensor | None = None  # like y: 1 where the truth is at least y, -1 where it is at most y, else 0
    carry: dict[str, Any] = field(default_factory=dict)  # state from layer to layer; empty at the start of each pass
    pairs: Tensor | None = None  # if the targets are links: the nodes of each row of y, [rows, 2]
    largest: Size | None = None  # the nodes of its largest graph, if that is known without asking the device
    context: Tensor | None = None  # in a sample: the training labels of all its nodes, where y has only the step's
    hops: tuple[Edges, ...] = ()  # in a sample: for each layer, the edges into the first nodes; y has the last's rows
    is_hop: bool = False  # `edges` is one of those

    @property
    def num_nodes(self) -> int:
        return self.edges.num_nodes

    @property
    def num_graphs(self) -> int:
        return self.members.num_nodes

    def mask(self, rows: Rows) -> Tensor | None:
        """Which rows are real, or None if all are."""
        return None if self.real is None else self.real[rows]

    def own_rows(self, x: Tensor) -> Tensor:
        """Of a row for each source of an edge, those of the targets: all, except in a hop."""
        return aggregate(x, self.edges.derived(first_rows)) if self.is_hop else x

    def hop(self, edges: Edges) -> Self:
        """What a layer sees of a sample."""
        node, edge = (
            {name: each_call(_leading, rows, edges, level) for name, rows in fields.items()}
            for level, fields in enumerate((self.node, self.edge))
        )
        return self.replace(edges=edges, node=node, edge=edge, hops=(), is_hop=True)

    def part(self, nodes: Tensor | slice, edges: Tensor | slice, among: Edges) -> "Batch":
        """Those rows as one graph, with the edges `among` them."""

        def taken(rows: Tensor, chosen: Tensor | slice) -> Tensor:
            return rows[chosen] if isinstance(chosen, slice) else take_rows(rows, chosen.to(rows.device))

        numbers = torch.arange(among.num_nodes, device=self.y.device)
        return Batch(
            among,
            Edges(numbers, torch.zeros_like(numbers), 1, num_sources=len(numbers)),
            {name: taken(rows, nodes) for name, rows in self.node.items()},
            {name: taken(rows, edges) for name, rows in self.edge.items()},
            {},
            self.y[nodes],
        )

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)
