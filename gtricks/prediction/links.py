"""Predictions for pairs of nodes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import torch

from gtricks.data import Graphs
from gtricks.data.links import PART, without_held_out
from gtricks.data.own.folder_structure import Folder
from gtricks.data.own.geometric import as_list
from gtricks.data.own.link_folder import edge_parts
from gtricks.data.own.options import OwnData
from gtricks.data.own.reading import TableFile, frame_table
from gtricks.data.own.table import Table
from gtricks.errors import InputError
from gtricks.prediction.blocks import Block, in_blocks
from gtricks.prediction.ensemble import Ensemble
from gtricks.prediction.graphs import fitting_graphs


def _pairs_table(path: Path, options: OwnData) -> Table:
    return TableFile(path, [options.edge_source or "source", options.edge_target or "target"], options.header).read()


def _numbered(pairs: torch.Tensor, **more: Any) -> Table:
    return frame_table(pl.DataFrame({"source": pairs[:, 0].numpy(), "target": pairs[:, 1].numpy(), **more}), "the data")


def _answered(ensemble: Ensemble, table: Table, graphs: Graphs, read: Any, pairs: torch.Tensor) -> Iterator[Block]:
    return in_blocks(table, ensemble.layout, ensemble.predictions(graphs, read, pairs=pairs), {})


def predict_folder_links(ensemble: Ensemble, options: OwnData) -> Iterator[Block]:
    """For the rows of its pairs, or else of its edges. Edges that it marks val or test pass no messages."""
    folder, links = Folder(options, trained=ensemble.layout), ensemble.recipe.links
    assert links is not None
    graphs, read = folder.graphs(ensemble.layout.columns, {} if links.split == "random" else edge_parts(folder))
    if PART in graphs.edge:
        graphs = without_held_out(graphs, graphs.edge[PART])
    table = _pairs_table(path, options) if (path := options.table("pairs")) else folder.tables["edge"]
    return _answered(ensemble, table, graphs, read, folder.pairs(table))


def predict_named_links(ensemble: Ensemble, options: OwnData) -> Iterator[Block]:
    """From the training edges: for the file `data.pairs` of node numbers, or else for every edge."""
    data = ensemble.recipe.dataset()
    assert data.pairs is not None
    if options.pairs is None:
        parts = pl.repeat("", len(data.pairs), eager=True)
        for name, rows in data.splits[0]._asdict().items():
            parts = parts.scatter(rows.numpy(), name)
        return _answered(ensemble, _numbered(data.pairs, split=parts), data.graphs, (), data.pairs)
    table, ends = _pairs_table(Path(options.pairs), options), []
    for key, usual in (("edge_source", "source"), ("edge_target", "target")):
        column = table.require(getattr(options, key) or usual, f"data.{key}")
        nodes = table.text(column).cast(pl.Int64, strict=False)
        last = data.graphs.num_nodes - 1
        table.refuse(~nodes.is_between(0, last).fill_null(False), column, f", which is no node from 0 to {last}")
        ends.append(torch.tensor(nodes.to_numpy()))
    table.refuse(
        pl.Series((data.graphs.owners[ends[0]] != data.graphs.owners[ends[1]]).numpy()), column, ", in another graph"
    )
    return _answered(ensemble, table, data.graphs, (), torch.stack(ends, dim=1))


def predict_geometric_links(ensemble: Ensemble, data: Any) -> Iterator[Block]:
    """For `edge_label_index`, or else for the edges. Nodes are numbered through all graphs."""
    given = as_list(data)
    graphs, read = fitting_graphs(ensemble.layout, given)
    asked = [
        torch.as_tensor(graph["edge_label_index" if "edge_label_index" in graph else "edge_index"]) for graph in given
    ]
    for graph, ends in zip(given, asked, strict=True):
        if ends.dim() != 2 or len(ends) != 2 or ((ends < 0) | (ends >= graph.num_nodes)).any():
            raise InputError(f"edge_label_index should be [2, pairs], with nodes from 0 to {graph.num_nodes - 1}")
    pairs = torch.cat([ends.long().cpu().T + start for ends, start in zip(asked, graphs.node_ptr, strict=False)])
    return _answered(ensemble, _numbered(pairs), graphs, read, pairs)
