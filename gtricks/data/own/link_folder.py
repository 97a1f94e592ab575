"""A graph folder whose edges are to be predicted, and which therefore has no target."""

import torch
from torch import Tensor

from gtricks.data.dataset import Dataset
from gtricks.data.layout import Inputs, Layout, Shapes
from gtricks.data.links import PART
from gtricks.data.own.dividing import read_parts
from gtricks.data.own.folder_structure import Folder
from gtricks.data.own.graph_folder import feature_columns, reading_notes
from gtricks.data.own.options import OwnData


def edge_parts(folder: Folder) -> dict[str, Tensor]:
    """The edges' own split as a field, if they have one. No table's split column is a feature."""
    name = folder.options.split_column or "split"
    for rows, table in folder.tables.items():
        folder.roles[rows].add(table.find(name))
    column = folder.tables["edge"].find(name)
    return {} if column is None else {PART: torch.from_numpy(read_parts(folder.tables["edge"], column))}


def read_link_folder(options: OwnData) -> Dataset:
    folder = Folder(options)
    if options.split_column:
        folder.tables["edge"].require(options.split_column, "data.split_column")
    parts = edge_parts(folder)
    columns, unused = feature_columns(folder)
    graphs, columns = folder.graphs(columns, parts)
    owners = {} if folder.graph_ids is None else {"graph": folder.graph_ids.gather(folder.owners)}
    keys = {name: each.gather(folder.order.numpy()).to_list() for name, each in (owners | {"id": folder.ids}).items()}
    wide = Inputs(values=graphs.node["values"].shape[1] if "values" in graphs.node else 0)
    shapes = Shapes(task="binary", node=wide, weighted="weight" in graphs.edge)
    layout = Layout(source="graphs", given=shapes, targets=(), columns=tuple(columns))
    return Dataset(graphs, torch.zeros(0, 1), [], reading_notes(folder, graphs, columns, unused), layout, keys=keys)
