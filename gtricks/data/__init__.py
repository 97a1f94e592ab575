"""Packed graphs, batches, and what data set plugins are written on."""

from gtricks.data.batch import Batch
from gtricks.data.batcher import Batcher
from gtricks.data.dataset import Dataset, Source
from gtricks.data.download import fetch, fetch_folders
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Inputs, Layout, Rows, Shapes, Target
from gtricks.data.molecules import ATOM_INPUTS, BOND_INPUTS, molecule_graphs, molecules_of, parse_smiles, scaffold
from gtricks.data.pickles import load_pickle
from gtricks.data.published import dealt_graphs, official_parts
from gtricks.data.single import one_graph
from gtricks.data.splits import Split, Splitting, as_split, deal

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
    "Splitting",
    "Target",
    "as_split",
    "deal",
    "dealt_graphs",
    "fetch",
    "fetch_folders",
    "load_pickle",
    "molecule_graphs",
    "molecules_of",
    "official_parts",
    "one_graph",
    "parse_smiles",
    "scaffold",
]
