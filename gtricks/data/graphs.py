"""A whole data set's graphs, packed into flat tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gtricks.ops import Edges

Fields = Mapping[str, Tensor]
LEVELS = ("node", "edge", "graph")


@dataclass(frozen=True, eq=False)
class Graphs:
    """Nodes are numbered through all graphs, and edges are sorted by target. There are no labels here.

    `node`, `edge` and `graph` hold named tensors with one row each. A data set's own inputs are `codes` (whole numbers,
    a column per category) and `values` (float32), and for edges also `weight`; tricks add fields under their names.
    """

    node_ptr: Tensor  # [num_graphs + 1]: where each graph's nodes start
    edge_index: Tensor  # [2, num_edges]: sources, then targets
    node: Fields = field(default_factory=dict)
    edge: Fields = field(default_factory=dict)
    graph: Fields = field(default_factory=dict)

    @classmethod
    def pack(
        cls,
        sizes: Sequence[int],
        edge_indices: Sequence[ArrayLike],
        node: Fields | None = None,
        edge: Fields | None = None,
    ) -> Self:
        """From each graph's node count and own [2, edges] index, in any order, and all graphs' fields in a row."""
        node_ptr = np.cumsum([0, *sizes])
        shifted = [
            np.asarray(index, np.int64).reshape(2, -1) + start
            for index, start in zip(edge_indices, node_ptr[:-1], strict=True)
        ]
        unconnected = cls(torch.from_numpy(node_ptr), torch.empty(2, 0, dtype=torch.long), node or {})
        return unconnected.with_edges(
            torch.from_numpy(shifted[0] if len(shifted) == 1 else np.concatenate(shifted, axis=1)), edge or {}
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The graphs of all parts, which have the same fields."""
        starts = np.cumsum([0, *(part.num_nodes for part in parts)]).tolist()
        shifted = list(zip(parts, starts[:-1], strict=True))
        fields = (
            {name: torch.cat([getattr(part, level)[name] for part in parts]) for name in getattr(parts[0], level)}
            for level in LEVELS
        )
        node_ptr = torch.cat([*(part.node_ptr[:-1] + start for part, start in shifted), torch.tensor(starts[-1:])])
        return cls(node_ptr, torch.cat([part.edge_index + start for part, start in shifted], dim=1), *fields)

    def with_edges(self, edge_index: Tensor, edge: Fields) -> Self:
        """These nodes with other edges, given in any order."""
        if (edge_index[1, 1:] >= edge_index[1, :-1]).all():
            return replace(self, edge_index=edge_index.contiguous(), edge=dict(edge))
        order = edge_index[1].argsort(stable=True)
        return replace(self, edge_index=edge_index[:, order], edge={name: rows[order] for name, rows in edge.items()})

    def with_fields(self, node: Fields | None = None, edge: Fields | None = None, graph: Fields | None = None) -> Self:
        added = zip(LEVELS, (node, edge, graph), strict=True)
        return replace(self, **{level: {**getattr(self, level), **(fields or {})} for level, fields in added})  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.node_ptr) - 1

    @cached_property
    def num_nodes(self) -> int:
        return int(self.node_ptr[-1])

    @cached_property
    def edge_ptr(self) -> Tensor:
        return torch.searchsorted(self.edge_index[1].contiguous(), self.node_ptr)

    @cached_property
    def owners(self) -> Tensor:
        """Each node's graph."""
        return torch.repeat_interleave(self.node_ptr.diff())

    @property
    def edges(self) -> Edges:
        return Edges(self.edge_index[0], self.edge_index[1], self.num_nodes, weight=self.edge.get("weight"))

    def tensors(self) -> dict[str, Tensor]:
        named = {f"{level}.{name}": rows for level in LEVELS for name, rows in getattr(self, level).items()}
        return {"node_ptr": self.node_ptr, "edge_index": self.edge_index, **named}

    @classmethod
    def from_tensors(cls, tensors: Fields) -> Self:
        fields = (
            {key.split(".", 1)[1]: rows for key, rows in tensors.items() if key.startswith(f"{level}.")}
            for level in LEVELS
        )
        return cls(tensors["node_ptr"], tensors["edge_index"], *fields)
