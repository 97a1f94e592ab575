"""Packed graphs, batches, and what data set plugins are written on."""

from gtricks.data.batch import Batch, Batcher, Rows
from gtricks.data.dataset import Dataset, Inputs, Shapes, Source, Split
from gtricks.data.download import fetch
from gtricks.data.graphs import Graphs
from gtricks.data.molecules import ATOM_INPUTS, BOND_INPUTS, molecule_graphs, scaffold
from gtricks.data.pickles import load_pickle
from gtricks.data.single import one_graph
from gtricks.data.splits import grouped_split, stratified_split

__all__ = [
    "ATOM_INPUTS",
    "BOND_INPUTS",
    "Batch",
    "Batcher",
    "Dataset",
    "Graphs",
    "Inputs",
    "Rows",
    "Shapes",
    "Source",
    "Split",
    "fetch",
    "grouped_split",
    "load_pickle",
    "molecule_graphs",
    "one_graph",
    "scaffold",
    "stratified_split",
]
