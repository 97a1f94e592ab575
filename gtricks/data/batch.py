"""Batches, each made by one gather from the packed graphs on the device that holds them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from gtricks.data.graphs import Fields, Graphs
from gtricks.data.layout import Level, Rows
from gtricks.ops import Edges, aggregate, each_call, take_rows

NODE_STATE = "node."  # how the keys of `Batch.carry` start that have a row for each node

_NODES_IN_EVALUATION = {"cpu": 2000}  # a batch whose states stay in the cache
_NODES_ON_A_GPU = 50_000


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


def _room(count: int) -> int:
    """A padded size above `count`: one of four for each doubling, so that few shapes occur."""
    step = max(64, 1 << max(count.bit_length() - 3, 0))
    return (count // step + 1) * step


class Batcher:
    """Holds graphs on a device. Sizes are worked out on the host, so nothing waits for it."""

    def __init__(self, graphs: Graphs, level: Level, device: torch.device) -> None:
        self.level, self.device, self.is_one_graph = level, device, len(graphs) == 1
        self._graphs = Graphs.from_tensors({name: rows.to(device) for name, rows in graphs.tensors().items()})
        self._firsts = torch.stack([graphs.node_ptr, graphs.edge_ptr])
        self._sizes = self._firsts.diff()
        self._whole: Batch | None = None
        if self.is_one_graph:  # nothing to gather, and what is derived from its edges lasts
            held, nodes = self._graphs, torch.arange(graphs.num_nodes, device=device)
            edges = Edges(held.edge_index[0], held.edge_index[1], len(nodes), weight=held.edge.get("weight"))
            members = Edges(nodes, torch.zeros_like(nodes), 1, num_sources=len(nodes))
            self._whole = Batch(edges, members, held.node, held.edge, held.graph, nodes[:0])

    @torch.no_grad()
    def apply(self, function: Callable[[Batch], Tensor], ids: Tensor, y: Tensor) -> Tensor:
        """The function's rows for the graphs `ids`, on the host."""
        outputs = [function(batch) for batch in self.batches(ids, self._size_in_evaluation(ids), y)]
        return (outputs[0] if len(outputs) == 1 else torch.cat(outputs)).cpu()

    def _size_in_evaluation(self, ids: Tensor) -> int:
        room = _NODES_IN_EVALUATION.get(self.device.type, _NODES_ON_A_GPU)
        return min(max(1, room * self._sizes.shape[1] // max(int(self._firsts[0, -1]), 1)), len(ids))

    def _owners(self, nodes: Tensor) -> Tensor:
        return torch.searchsorted(self._firsts[0], nodes.contiguous(), right=True) - 1

    @torch.no_grad()
    def apply_to_pairs(self, function: Callable[[Batch], Tensor], pairs: Tensor) -> Tensor:
        """The function's rows for `pairs` [count, 2], on the host."""
        ids = self._owners(pairs[:, 0]).unique()
        parts = [(function(batch), rows) for batch, rows in self.with_pairs(ids, self._size_in_evaluation(ids), pairs)]
        outputs, rows = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        return torch.empty_like(outputs).index_copy_(0, rows, outputs)

    def with_pairs(self, ids: Tensor, size: int, pairs: Tensor) -> Iterator[tuple[Batch, Tensor]]:
        """Batches of the graphs `ids`, without labels, and which of the pairs each one has."""
        sizes, numbers = self._sizes[0, ids], torch.arange(len(ids))
        starts = sizes.cumsum(0) - sizes
        shifts = starts - starts[numbers // size * size] - self._firsts[0, ids]
        places = torch.zeros_like(self._sizes[0]).index_copy_(0, ids, numbers)[self._owners(pairs[:, 0])]
        groups = (
            (places // size)
            .argsort(stable=True)
            .split((places // size).bincount(minlength=-(-len(ids) // size)).tolist())
        )
        unlabelled = torch.empty(int(self._firsts[0, -1]), 0, device=self.device)
        for batch, rows in zip(self.batches(ids, size, unlabelled), groups, strict=True):
            yield batch.replace(pairs=(pairs[rows] + shifts[places[rows], None]).to(self.device)), rows

    def locate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The graphs that hold these labelled rows, and the rows' places among the outputs for those graphs."""
        if self.level == "graph":
            return rows, torch.arange(len(rows))
        graphs, owners = self._owners(rows).unique(return_inverse=True)
        sizes = self._sizes[0, graphs]
        return graphs, rows + (sizes.cumsum(0) - sizes - self._firsts[0, graphs])[owners]

    def batches(
        self, ids: Tensor, size: int, y: Tensor, bounds: Tensor | None = None, *, padded: bool = False
    ) -> Iterator[Batch]:
        """The graphs `ids` in order, `size` at a time, with their rows of `y` and, if targets are on graphs, of
        `bounds`.

        Padding is one more graph at the end that holds all spare nodes and edges; its edges weigh nothing.
        """
        if self._whole is not None:
            yield self._whole.replace(y=y, bounds=bounds)
            return
        slots = size + 1 if padded else size
        count = -(-len(ids) // size)
        places = torch.arange(count * size).view(count, size)
        if padded:
            places = torch.cat([places, torch.full((count, 1), len(ids))], dim=1)
        real = places < len(ids)
        chosen = ids[places * real]
        sizes = self._sizes[:, chosen] * real  # [nodes or edges, batch, slot]
        used = sizes.sum(2)
        if padded:
            sizes[:, :, -1] = torch.tensor([[_room(total) for total in row] for row in used.tolist()]) - used
        # Adding its graph's shift to a row of the batch gives the row in the packed tensors.
        shifts = self._firsts[:, chosen] - sizes.cumsum(2) + sizes
        plan = torch.cat([chosen[None], real[None], sizes, shifts]).transpose(0, 1).to(self.device)
        for index, (nodes, edges, largest) in enumerate(torch.cat([sizes.sum(2), sizes[:1].amax(2)]).T.tolist()):
            own = plan[index, :, : slots if padded else len(ids) - index * size]
            yield self._gather(own, (nodes, edges, largest), y, bounds, padded)

    def _gather(
        self, plan: Tensor, counts: tuple[int, int, int], y: Tensor, bounds: Tensor | None, padded: bool
    ) -> Batch:
        graphs, (nodes, edges, largest) = self._graphs, counts
        ids, real, node_counts, edge_counts, node_shifts, edge_shifts = plan.unbind()
        node_numbers = torch.arange(nodes, device=self.device)
        node_owner = torch.repeat_interleave(node_counts, output_size=nodes)
        edge_owner = torch.repeat_interleave(edge_counts, output_size=edges)
        node_rows = node_shifts.index_select(0, node_owner).add_(node_numbers)
        edge_rows = edge_shifts.index_select(0, edge_owner).add_(torch.arange(edges, device=self.device))
        masks = None
        if padded:
            masks = {"node": real[node_owner] > 0, "edge": real[edge_owner] > 0, "graph": real > 0}
            node_rows, edge_rows = node_rows * masks["node"], edge_rows * masks["edge"]
        y = y.index_select(0, ids if self.level == "graph" else node_rows)
        node, edge, graph = (
            {name: values.index_select(0, rows) for name, values in fields.items()}
            for fields, rows in ((graphs.node, node_rows), (graphs.edge, edge_rows), (graphs.graph, ids))
        )
        shift = node_shifts.index_select(0, edge_owner)
        source, target = (ends.index_select(0, edge_rows).sub_(shift) for ends in graphs.edge_index)
        weight = edge.get("weight")
        if masks:
            y = torch.where(masks[self.level][:, None], y, torch.nan)
            source, target = (torch.where(masks["edge"], ends, nodes - 1) for ends in (source, target))
            weight = masks["edge"].float() if weight is None else weight * masks["edge"]
        members = Edges(node_numbers, node_owner, len(ids), num_sources=nodes)
        return Batch(
            Edges(source, target, nodes, weight=weight),
            members,
            node,
            edge,
            graph,
            y,
            masks,
            None if bounds is None else bounds[ids],
            largest=Size(largest),
        )
