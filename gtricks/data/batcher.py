"""Batches, each made by one gather from the packed graphs on the device that holds them."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from gtricks.data.batch import Batch, Size
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Level
from gtricks.ops import Edges

_NODES_IN_EVALUATION = {"cpu": 2000}  # a batch whose states stay in the cache
_NODES_ON_A_GPU = 50_000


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
        in_batch = places // size
        groups = in_batch.argsort(stable=True).split(in_batch.bincount(minlength=-(-len(ids) // size)).tolist())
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
