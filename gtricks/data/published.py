"""Benchmarks of many graphs, read by PyTorch Geometric's data set classes."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gtricks.data.dataset import Dataset
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Inputs, Shapes
from gtricks.data.splits import Split, Splitting, as_split


def _opened(kind: Any, raw: Path, choices: Iterable[dict[str, Any]]) -> list[list[Any]]:
    """The class's own cache is temporary: it would outlive a change of the raw files, and ours makes it needless."""
    with tempfile.TemporaryDirectory() as processed:
        local = type(kind.__name__, (kind,), {"raw_dir": str(raw), "processed_dir": processed})
        try:
            return [list(local(processed, **options)) for options in choices]
        except (RuntimeError, AssertionError, AttributeError) as error:  # how it meets a damaged file
            raise ValueError(error) from error


def _fields(graphs: list[Any], key: str, inputs: Inputs) -> dict[str, torch.Tensor]:
    if not (inputs.codes or inputs.values):
        return {}
    rows = torch.cat([graph[key].reshape(-1, len(inputs.codes) or inputs.values) for graph in graphs])
    return {"codes": rows.short()} if inputs.codes else {"values": rows.float()}


def _packed(graphs: list[Any], shapes: Shapes) -> Dataset:
    packed = Graphs.pack(
        [graph.num_nodes for graph in graphs],
        [graph.edge_index for graph in graphs],
        _fields(graphs, "x", shapes.node),
        _fields(graphs, "edge_attr", shapes.edge),
    )
    y = torch.cat([torch.as_tensor(graph.y).reshape(-1, shapes.columns) for graph in graphs])
    return Dataset(packed, y.float(), [])


def official_parts(
    kind: Any, raw: Path, shapes: Shapes, adjust: Callable[[Any], None] = lambda _: None, **options: Any
) -> Dataset:
    """From a class that takes `split`, and the folder of its raw files. `adjust` may change each `Data`."""
    parts = _opened(kind, raw, ({**options, "split": name} for name in Split._fields))
    graphs = [graph for part in parts for graph in part]
    for graph in graphs:
        adjust(graph)
    data, places = _packed(graphs, shapes), np.repeat(range(3), list(map(len, parts)))
    return replace(data, splits=[as_split(places if shapes.level == "graph" else places[data.graphs.owners])])


def dealt_graphs(kind: Any, raw: Path, shapes: Shapes, splitting: Splitting, **options: Any) -> Dataset:
    """From a class without a split; it is made as for users' own graphs."""
    from gtricks.data.loading import numbered_layout
    from gtricks.data.own.dividing import divide_graphs
    from gtricks.data.own.targets import Targets

    data, layout = _packed(_opened(kind, raw, [options])[0], shapes), numbered_layout(shapes)
    assert shapes.task != "sequence"
    targets = Targets(y=data.y, task=shapes.task, targets=layout.targets, bounds=None)
    splits, notes = divide_graphs(splitting, targets, data.graphs, shapes.level, [])
    layout = layout.model_copy(update={"cross_validated": bool(splitting.folds)})
    return replace(data, splits=splits, notes=notes, layout=layout)
