"""Predictions for a graph folder, PyTorch Geometric data, or the named data set of the run."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
import torch
from torch import Tensor

from gtricks.data import Graphs
from gtricks.data.cache import digest_tensors
from gtricks.data.layout import Column, Layout, Target
from gtricks.data.loading import load_dataset
from gtricks.data.own import cells
from gtricks.data.own.folder_structure import Folder
from gtricks.data.own.geometric import as_list, geometric_graphs, labels_of, masks_of
from gtricks.data.own.graph_folder import split_column
from gtricks.data.own.options import OwnData
from gtricks.data.own.reading import frame_table
from gtricks.data.own.table import Table
from gtricks.errors import InputError
from gtricks.prediction.blocks import Block, in_blocks
from gtricks.prediction.ensemble import Ensemble


def _labels(table: Table, target: Target, chosen: pl.Series) -> Tensor:
    """The chosen rows' labels as the model numbers them. The other rows' cells are not even read."""
    column, known = table.require(target.name, "the target"), table.filter(chosen)
    values, bad, _ = cells.numbers(known, column)
    if target.classes:
        names = frame_table(pl.DataFrame({"class": target.classes}), "")
        kind = cells.kind_of(names, 0)
        read = (
            cells.numbers
            if kind == "number" and not cells.numbers(names, 0).bad.any()
            else cells.answers
            if kind == "yes/no"
            else None
        )
        given, among = (
            read(each, at).values if read else each.text(at).str.normalize("NFC")
            for each, at in ((known, column), (names, 0))
        )
        values = given.replace_strict(among, range(len(among)), default=None, return_dtype=pl.Float64)
        bad = values.is_null() & given.is_not_null() | (read(known, column).bad if read else False)
    known.refuse(bad, column, ", which is no label that the model knows")
    y = torch.full((len(table),), torch.nan, dtype=torch.float64)
    return y.masked_scatter_(torch.tensor(chosen.to_list()), torch.tensor(values.to_numpy()))


def _stored_labels(ensemble: Ensemble, split: int, keys: pl.DataFrame) -> Tensor:
    training = ensemble.folder.training(split)
    y = torch.tensor(
        [
            [torch.nan if value is None else value for value in row]
            for row in [*training["y"], [None] * len(ensemble.layout.targets)]
        ],
        dtype=torch.float64,
    )
    on = [name for name in ("graph", "id", "row") if name in training]
    if on != keys.columns:  # one graph in training and many now, or the reverse: these are other nodes
        return y[-1].expand(len(keys), -1)
    known = pl.DataFrame({name: training[name] for name in on}).with_row_index("place")
    return y[keys.join(known, on=on, how="left", maintain_order="left")["place"].cast(pl.Int64).fill_null(-1).to_list()]


def _with_empty_graphs(graphs: Graphs, level: str) -> dict[int, str]:
    return (
        dict.fromkeys((graphs.node_ptr.diff() == 0).nonzero()[:, 0].tolist(), "the graph has no nodes")
        if level == "graph"
        else {}
    )


def predict_folder(ensemble: Ensemble, options: OwnData) -> Iterator[Block]:
    layout, level = ensemble.layout, ensemble.layout.given.level
    uses_edges = ensemble.recipe.backbone.uses_edges
    folder = Folder(options, needs_edges=uses_edges, trained=layout)
    graphs, read = folder.graphs(
        [column for column in layout.columns if uses_edges or column.rows != "edge" or "edge" in folder.tables]
    )
    if level == "graph":
        ids = pl.Series(["graph"]) if folder.graph_ids is None else folder.graph_ids
        table = folder.tables.get("graph") or frame_table(ids.rename("id").to_frame(), options.path)
        return in_blocks(table, layout, ensemble.predictions(graphs, read), _with_empty_graphs(graphs, level))
    table, parts = folder.tables["node"], split_column(folder, level, required=False)
    owners = {} if folder.graph_ids is None else {"graph": folder.graph_ids.gather(folder.owners)}
    keys = pl.DataFrame(owners | {"id": folder.ids})

    def labels(split: int) -> Tensor:
        if parts is not None and all(table.find(target.name) is not None for target in layout.targets):
            return torch.stack([_labels(table, target, pl.Series(parts == 0)) for target in layout.targets], dim=1)[
                folder.order
            ]
        y = _stored_labels(ensemble, split, keys)
        return (y if parts is None else y.masked_fill(torch.from_numpy(parts != 0)[:, None], torch.nan))[folder.order]

    return in_blocks(table, layout, ensemble.predictions(graphs, read, labels), {}, folder.order)


def _numbered(
    ensemble: Ensemble, graphs: Graphs, read: Any, labels: Callable[[int], Tensor] | None = None
) -> Iterator[Block]:
    """For rows that have no table. Stored labels go by row number, and so only with the very same edges."""
    level = ensemble.layout.given.level
    keys = pl.DataFrame({"row": range(len(graphs) if level == "graph" else graphs.num_nodes)})

    def stored(split: int) -> Tensor:
        same = ensemble.folder.training(split)["edges"] == digest_tensors({"edge_index": graphs.edge_index})
        return _stored_labels(ensemble, split, keys if same else keys.rename({"row": "other"}))

    answers = ensemble.predictions(graphs, read, None if level == "graph" else labels or stored)
    return in_blocks(frame_table(keys, "the data"), ensemble.layout, answers, _with_empty_graphs(graphs, level))


def predict_named(ensemble: Ensemble) -> Iterator[Block]:
    return _numbered(ensemble, load_dataset(ensemble.recipe.data).graphs, ())


def fitting_graphs(layout: Layout, given: list[Any]) -> tuple[Graphs, list[Column]]:
    graphs, read = geometric_graphs(given)
    if [(each.rows, each.name) for each in read] != [
        (each.rows, each.name) for each in layout.columns
    ] or layout.given.node.codes:
        raise InputError(
            "the data's x and edge_attr must have the columns, and the kind of dtype, that the model was trained with"
        )
    if layout.given.weighted != ("weight" in graphs.edge):
        raise InputError(
            f"the model was trained {'with' if layout.given.weighted else 'without'} edge_weight, unlike this data"
        )
    return graphs, read


def predict_geometric(ensemble: Ensemble, data: Any) -> Iterator[Block]:
    given, layout = as_list(data), ensemble.layout
    graphs, read = fitting_graphs(layout, given)
    masks = masks_of(given, "node") if layout.given.level == "node" and "y" in given[0] else []

    def labels(split: int) -> Tensor:
        y, chosen = labels_of(given, "node", layout.given.task), pl.Series(masks[split % len(masks)] == 0)
        table = frame_table(
            pl.DataFrame({target.name: column.numpy() for target, column in zip(layout.targets, y.T, strict=True)}),
            "y",
            0,
        )
        return torch.stack([_labels(table, target, chosen) for target in layout.targets], dim=1)

    return _numbered(ensemble, graphs, read, labels if masks else None)
