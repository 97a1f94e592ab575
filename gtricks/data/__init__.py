"""Packed graphs, batches, and what data set plugins are written on."""

from gtricks.data.batch import Batch, Batcher
from gtricks.data.dataset import Dataset, Source
from gtricks.data.download import fetch
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Inputs, Layout, Rows, Shapes, Target
from gtricks.data.molecules import ATOM_INPUTS, BOND_INPUTS, molecule_graphs, scaffold
from gtricks.data.pickles import load_pickle
from gtricks.data.single import one_graph
from gtricks.data.splits import Split, as_split, deal

__all__ = [
    "ATOM_INPUTS",
    "BOND_INPUTS",
    "Batch",
    "Batcher",
    "Dataset",
    "Graphs",
    "Inputs",
    "Layout",
    "Rows",
    "Shapes",
    "Source",
    "Split",
    "Target",
    "as_split",
    "deal",
    "fetch",
    "load_pickle",
    "molecule_graphs",
    "one_graph",
    "scaffold",
]
