"""Times reading users' own files and predicting for them. `speed.py` runs these."""

import os
import sys
import tempfile
from pathlib import Path

from timing import GTRICKS, first_steps, heading, measured, row, seconds


def _in_another_process(script, *arguments):
    """A child's peak memory starts from its parent's, so the parent must stay small."""
    return measured(sys.executable, "-c", script, *arguments)


def _molecules(path, count):
    """MoleculeNet's HIV table if the data folder has it, else the NCI molecules inside RDKit; repeated as needed."""
    script = """
import sys, polars as pl
from rdkit import RDConfig
from gtricks.files import data_folder
hiv = data_folder() / "moleculenet/hiv/raw/HIV.csv"
nci = f"{RDConfig.RDDataDir}/NCI/first_5K.smi"
table = pl.read_csv(hiv)[:, [0, 2]] if hiv.exists() else pl.read_csv(nci, separator="\\t", has_header=False)
table.columns = ["smiles", "y"]
table[pl.int_range(int(sys.argv[2]), eager=True) % len(table)].write_csv(sys.argv[1])
print('"HIV"' if hiv.exists() else '"NCI"')
"""
    return _in_another_process(script, path, count)[0]


def molecules(rounds):
    featurising = """
import json, sys, timeit, polars as pl
from rdkit import rdBase
from torch_geometric.utils import from_smiles
from gtricks.data.own.molecule_table import featurize
rdBase.DisableLog("rdApp.*")
texts = pl.read_csv(sys.argv[1])["smiles"].to_list()[::8]
works = lambda: [from_smiles(text) for text in texts], lambda: featurize(texts, "keep")
print(json.dumps([min(timeit.repeat(work, number=1, repeat=2)) / len(texts) * 1e6 for work in works]))
"""
    with tempfile.TemporaryDirectory() as scratch:
        table, run = Path(scratch, "table.csv"), Path(scratch, "run")
        heading(f"Molecules ({_molecules(table, 41_127)})", "Result")
        (theirs, ours), _ = _in_another_process(featurising, table)
        row(
            "Featurising one, beside PyG's `from_smiles`", f"{ours:.0f} µs beside {theirs:.0f} µs: {theirs / ours:.1f}x"
        )
        for which, count in (("first", 1), ("second", rounds)):
            time = seconds(lambda: first_steps("gatedgcn_plus", "--data", table), count)
            row(f"A {which} run on 41,127, from the command through 16 steps", f"{time:.1f} s")
        _molecules(table, 4000)
        measured(*GTRICKS, "run", "gatedgcn_plus", "--data", table, "--set", "train.epochs=1", "--out", run, "--json")
        for count in (40_000, 400_000):
            _molecules(table, count)
            peaks = []
            time = seconds(
                lambda peaks=peaks: peaks.append(
                    measured(*GTRICKS, "predict", run, table, "--out", f"{table}.csv", "--json")[1]
                )
            )
            row(f"`predict` for {count:,}", f"{time:.0f} s, {peaks[0]:.0f} MB")


def write_graph(folder, count):
    """With ten edges for each node."""
    making = """
import sys, numpy as np, polars as pl
folder, count = sys.argv[1], int(sys.argv[2])
random, ids = np.random.default_rng(0), "user" + pl.int_range(count, eager=True).shuffle(0).cast(pl.String)
features = {f"x{column}": random.normal(size=count).round(4) for column in range(16)}
pl.DataFrame({"id": ids, **features, "label": random.integers(5, size=count)}).write_csv(f"{folder}/nodes.csv")
ends = {end: ids[random.integers(count, size=10 * count)] for end in ("source", "target")}
pl.DataFrame(ends).write_csv(f"{folder}/edges.csv")
print(0)
"""
    _in_another_process(making, folder, count)


def graph_folders(rounds):
    loading = "import sys, gtricks; gtricks.build(gtricks.load_recipe('tuned_gcn', data=sys.argv[1])); print(0)"
    heading("From CSV to a model and its batches, with a cold cache", "Seconds", "MB")
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_graph(folder, count)
            os.environ["GTRICKS_CACHE"], before = str(Path(folder, "cache")), os.environ.get("GTRICKS_CACHE", "")
            peaks = []
            time = seconds(lambda peaks=peaks: peaks.append(_in_another_process(loading, folder)[1]))
            os.environ["GTRICKS_CACHE"] = before
            row(
                f"{count:,} nodes with text ids and 16 features, {10 * count:,} edges", f"{time:.1f}", f"{peaks[0]:.0f}"
            )
