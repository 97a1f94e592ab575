"""PyTorch Geometric's `Data` and `Dataset`, taken as they are: nothing is scaled, and edges keep their direction."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import PrivateAttr
from torch import Tensor

from gtricks.data.dataset import Dataset, Source
from gtricks.data.graphs import Graphs
from gtricks.data.layout import MOST_WHOLE_CLASSES, Column, Inputs, Layout, Level, Rows, Shapes, TaskKind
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

    def _graphs(self) -> list[Any]:
        if self._given is None:
            raise InputError("this recipe's data was handed over in Python; pass it again, or use --data")
        return as_list(self._given)

    def read(self) -> Dataset:
        return _dataset(self._graphs(), self)

    def for_links(self) -> Source:
        self.refuse_beside_links("task")
        return _Unlabelled().holding(self._given)


class _Unlabelled(PythonData):
    def read(self) -> Dataset:
        graphs, columns = geometric_graphs(self._graphs())
        node, edge = ready_inputs(graphs)
        shapes = Shapes(task="binary", node=node, edge=edge, weighted="weight" in graphs.edge)
        layout = Layout(source="python", given=shapes, targets=(), columns=tuple(columns))
        return Dataset(graphs, torch.zeros(0, 1), [], layout=layout)


def is_geometric(given: Any) -> bool:
    kinds = type(given[0] if isinstance(given, list | tuple) and given else given).__mro__
    return any(kind.__module__.startswith("torch_geometric.data") for kind in kinds)


def as_list(given: Any) -> list[Any]:
    from torch_geometric.data import Batch, Data
    from torch_geometric.data import Dataset as Graphset

    graphs = (
        given.to_data_list()
        if isinstance(given, Batch)
        else list(given)
        if isinstance(given, Graphset | list | tuple)
        else [given]
    )
    if not graphs or not all(isinstance(graph, Data) for graph in graphs):
        raise InputError(
            f"data must be a name, a path, or PyTorch Geometric's Data or a data set of them, not "
            f"{type((graphs or [given])[0]).__name__}; "
            "write a table to a file first"
        )
    return graphs


def _tensor(graph: Any, key: str) -> Tensor:
    try:
        return torch.atleast_1d(torch.as_tensor(graph[key]).detach().to_dense().cpu())  # type: ignore[no-any-return]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{key} must be a tensor of numbers") from error


def _joined(graphs: list[Any], key: str, counts: Sequence[int]) -> Tensor | None:
    if all(key not in graph for graph in graphs):
        return None
    parts = [_tensor(graph, key) if key in graph else None for graph in graphs]
    for index, (part, count) in enumerate(zip(parts, counts, strict=True)):
        if part is None or len(part) != count or part.dim() > 2:
            raise InputError(f"graph {index}: {key} should be a vector or matrix of {count} rows")
    try:
        return torch.cat([part for part in parts if part is not None])
    except RuntimeError as error:
        raise InputError(f"the graphs' {key} differ in width") from error


def geometric_graphs(graphs: list[Any]) -> tuple[Graphs, list[Column]]:
    """Features of a whole-number type are categories, as PyTorch Geometric's molecule data sets mean them."""
    sizes, columns = [graph.num_nodes for graph in graphs], []
    if any("edge_index" not in graph and ("adj" in graph or "adj_t" in graph) for graph in graphs):
        raise InputError("the edges must be in edge_index, not in a sparse matrix; leave out ToSparseTensor")
    indices = [_tensor(graph, "edge_index") if "edge_index" in graph else torch.zeros(2, 0) for graph in graphs]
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


def ready_inputs(graphs: Graphs) -> tuple[Inputs, Inputs]:
    node, edge = [
        Inputs(values=fields["values"].shape[1] if "values" in fields else 0) for fields in (graphs.node, graphs.edge)
    ]
    return node, edge


def labels_of(graphs: list[Any], level: Level, task: str | None) -> Tensor:
    """[rows, targets]; -1 among classes that start at 0 is unknown."""
    if not all("y" in graph for graph in graphs):
        raise InputError("every graph needs its labels in y")
    try:
        y = torch.cat([_tensor(graph, "y").reshape(graph.num_nodes if level == "node" else 1, -1) for graph in graphs])
    except RuntimeError as error:
        raise InputError("y should have one row for each graph, or one for each node") from error
    classes = (
        not y.is_floating_point()
        and task != "regression"
        and (task is not None or len(y.unique()) <= MOST_WHOLE_CLASSES + 1)
    )
    return y.double().masked_fill((y == -1) & bool(classes and y.min() == -1 and (y == 0).any()), torch.nan)


def masks_of(graphs: list[Any], level: Level) -> list[Any]:
    """Each row's part, for each split that the masks describe."""
    counts = [graph.num_nodes if level == "node" else 1 for graph in graphs]
    masks = [_joined(graphs, f"{part}_mask", counts) for part in ("train", "val", "test")]
    if not (present := [mask for mask in masks if mask is not None]):
        return []
    stacked = torch.stack(
        torch.broadcast_tensors(
            *((present[0] * 0 if mask is None else mask).reshape(sum(counts), -1).bool() for mask in masks)
        )
    )
    if (stacked.sum(0) > 1).any():
        raise InputError("train_mask, val_mask and test_mask overlap")
    others = 0 if masks[0] is None else -1  # without a train_mask, training takes what is not held out
    return list(torch.where(stacked.any(0), stacked.int().argmax(0), others).T.numpy())


def _dataset(given: list[Any], options: PythonData) -> Dataset:
    import polars as pl

    from gtricks.data.own.dividing import divide_graphs
    from gtricks.data.own.reading import frame_table
    from gtricks.data.own.targets import read_targets

    graphs, columns = geometric_graphs(given)
    on_nodes = graphs.num_nodes > len(graphs) and all(
        "y" in graph and len(_tensor(graph, "y")) == graph.num_nodes for graph in given
    )
    level: Level = "node" if on_nodes else "graph"
    y = labels_of(given, level, options.task)
    frame = pl.DataFrame({"y" if y.shape[1] == 1 else f"y{index}": column.numpy() for index, column in enumerate(y.T)})
    targets = read_targets(frame_table(frame, "the data", first=0), range(y.shape[1]), options.task, censored=False)
    splits, split_notes = divide_graphs(options, targets, graphs, level, masks_of(given, level))
    shapes = targets.shapes(level, *ready_inputs(graphs), weighted="weight" in graphs.edge)
    layout = targets.layout("python", shapes, columns, options.folds)
    notes = [
        ("read", f"{len(graphs):,} graphs with {graphs.num_nodes:,} nodes and {len(graphs.edges):,} directed edges"),
        ("target", targets.describe()),
        *split_notes,
    ]
    return Dataset(graphs, targets.y, splits, notes, layout)
