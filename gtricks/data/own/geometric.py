"""PyTorch Geometric's `Data` and `Dataset`, taken as they are: nothing is scaled, and edges keep their direction."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PrivateAttr
from torch import Tensor

from gtricks.data.dataset import Dataset, Source
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Column, Inputs, Layout, Level, Rows, TaskKind
from gtricks.data.splits import Splitting
from gtricks.errors import InputError


class PythonData(Splitting, Source):
    """Data that was handed over in Python. A stored recipe says only that."""

    python: Literal[True] = True
    task: TaskKind | None = None
    _given: Any = PrivateAttr(None)

    def holding(self, given: Any) -> "PythonData":
        copy = self.model_copy()
        copy._given = given
        return copy

    def shapes(self) -> None:
        return None

    def files(self) -> None:
        return None

    def read(self) -> Dataset:
        if self._given is None:
            raise InputError("this recipe's data was handed over in Python; pass it again, or use --data")
        return _dataset(as_list(self._given), self)


def is_geometric(given: Any) -> bool:
    kinds = type(given[0] if isinstance(given, list | tuple) and given else given).__mro__
    return any(kind.__module__.startswith("torch_geometric.data") for kind in kinds)


def as_list(given: Any) -> list[Any]:
    from torch_geometric.data import Batch, Data

    graphs = given.to_data_list() if isinstance(given, Batch) else [given] if isinstance(given, Data) else list(given)
    if not graphs or not all(isinstance(graph, Data) for graph in graphs):
        raise InputError("data must be a name, a path, or PyTorch Geometric's Data or a data set of them")
    return graphs


def _joined(graphs: list[Any], key: str, counts: Sequence[int]) -> Tensor | None:
    if all(key not in graph for graph in graphs):
        return None
    for index, (graph, count) in enumerate(zip(graphs, counts, strict=True)):
        if key not in graph or len(graph[key]) != count:
            raise InputError(f"graph {index}: {key} should have {count} rows")
    try:
        return torch.cat([graph[key].detach().to_dense().cpu() for graph in graphs])
    except RuntimeError as error:
        raise InputError(f"the graphs' {key} differ in width") from error


def geometric_graphs(graphs: list[Any]) -> tuple[Graphs, list[Column]]:
    """Features of a whole-number type are categories, as PyTorch Geometric's molecule data sets mean them."""
    sizes, columns = [graph.num_nodes for graph in graphs], []
    indices = [torch.zeros(2, 0) if graph.edge_index is None else graph.edge_index.cpu() for graph in graphs]
    for index, (size, ends) in enumerate(zip(sizes, indices, strict=True)):
        if ends.dim() != 2 or len(ends) != 2 or (ends.numel() and not 0 <= ends.min() <= ends.max() < size):
            raise InputError(f"graph {index}: edge_index should be [2, edges], with nodes from 0 to {size - 1}")
    counts: dict[Rows, list[int]] = {"node": sizes, "edge": [ends.shape[1] for ends in indices]}
    fields: dict[Rows, dict[str, Tensor]] = {"node": {}, "edge": {}}
    for (rows, each), key in zip(counts.items(), ("x", "edge_attr"), strict=True):
        if (given := _joined(graphs, key, each)) is None:
            continue
        given = given[:, None] if given.dim() == 1 else given
        if given.is_floating_point() or given.dtype is torch.bool:
            fields[rows]["values"] = given.float()
            if not given.isfinite().all():
                raise InputError(f"{key} has a value that is not finite")
            continue
        distinct, codes = zip(*(column.unique(return_inverse=True) for column in given.T), strict=True)
        fields[rows]["categories"] = torch.stack(codes, dim=1).int()
        columns += [
            Column(name=f"{key}[{at}]", rows=rows, kind="category", categories=tuple(map(str, values.tolist())))
            for at, values in enumerate(distinct)
        ]
    if (weight := _joined(graphs, "edge_weight", counts["edge"])) is not None:
        if not (weight.isfinite() & (weight >= 0)).all():
            raise InputError("edge_weight has a value that is negative or not finite")
        fields["edge"]["weight"] = weight.float().flatten()
    return Graphs.pack(sizes, indices, fields["node"], fields["edge"]), columns


def ready_inputs(graphs: Graphs) -> list[Inputs]:
    return [
        Inputs(values=fields["values"].shape[1] if "values" in fields else 0) for fields in (graphs.node, graphs.edge)
    ]


def labels_of(graphs: list[Any], level: Level) -> Tensor:
    """[rows, targets]; a negative whole number is an unknown class."""
    if not all("y" in graph for graph in graphs):
        raise InputError("every graph needs its labels in y")
    try:
        y = torch.cat(
            [
                torch.as_tensor(graph.y).detach().cpu().reshape(graph.num_nodes if level == "node" else 1, -1)
                for graph in graphs
            ]
        )
    except RuntimeError as error:
        raise InputError("y should have one row for each graph, or one for each node") from error
    unknown = (
        y == -1
        if not y.is_floating_point() and y.min() == -1 and (y == 0).any()
        else torch.zeros_like(y, dtype=torch.bool)
    )
    return y.double().masked_fill(unknown, torch.nan)


def masks_of(graphs: list[Any], level: Level) -> list[Any]:
    """Each row's part, for each split that the masks describe."""
    counts = [graph.num_nodes if level == "node" else 1 for graph in graphs]
    masks = [_joined(graphs, f"{part}_mask", counts) for part in ("train", "val", "test")]
    if masks[0] is None:
        return []
    stacked = torch.stack(
        torch.broadcast_tensors(
            *((masks[0] * 0 if mask is None else mask).reshape(sum(counts), -1).bool() for mask in masks)
        )
    )
    if (stacked.sum(0) > 1).any():
        raise InputError("train_mask, val_mask and test_mask overlap")
    return list(torch.where(stacked.any(0), stacked.int().argmax(0), -1).T.numpy())


def _dataset(given: list[Any], options: PythonData) -> Dataset:
    import polars as pl

    from gtricks.data.own.dividing import Divider
    from gtricks.data.own.reading import frame_table
    from gtricks.data.own.targets import read_targets

    graphs, columns = geometric_graphs(given)
    on_nodes = graphs.num_nodes > len(graphs) and all(
        torch.as_tensor(graph.get("y", 0)).shape[:1] == (graph.num_nodes,) for graph in given
    )
    level: Level = "node" if on_nodes else "graph"
    y = labels_of(given, level)
    frame = pl.DataFrame({"y" if y.shape[1] == 1 else f"y{index}": column.numpy() for index, column in enumerate(y.T)})
    targets = read_targets(frame_table(frame, "the data", first=0), range(y.shape[1]), options.task, censored=False)
    by_graph = on_nodes and len(graphs) >= 10
    divider = Divider(options, targets, graphs.owners if by_graph else np.arange(len(y)))
    splits = divider.divide(masks_of(given, level), (0.6, 0.2, 0.2) if on_nodes and not by_graph else (0.8, 0.1, 0.1))
    shapes = targets.shapes(level, *ready_inputs(graphs))
    layout = Layout(
        source="python",
        given=shapes,
        targets=targets.targets,
        columns=tuple(columns),
        standardize=True,
        cross_validated=bool(options.folds),
    )
    notes = [
        ("read", f"{len(graphs):,} graphs with {graphs.num_nodes:,} nodes"),
        ("target", targets.describe()),
        *divider.notes,
    ]
    return Dataset(graphs, targets.y, splits, notes, layout)
