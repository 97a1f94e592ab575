"""Generated files of the kinds that users bring. Their labels mean nothing."""

from pathlib import Path

import numpy as np
import polars as pl

SIDE_CHAINS = [
    "C",
    "C(C)C",
    "CC(C)C",
    "C(C)CC",
    "CO",
    "C(C)O",
    "CS",
    "CCSC",
    "CC(N)=O",
    "CCC(N)=O",
    "CC(=O)O",
    "CCC(=O)O",
    "CCCCN",
    "CCCNC(=N)N",
    "Cc1ccccc1",
    "Cc1ccc(O)cc1",
    "Cc1c[nH]cn1",
    "Cc1c[nH]c2ccccc12",
    "CC1CCCCC1",
    "Cc1ccc(Cl)cc1",
    "Cc1cccs1",
    "Cc1ccncc1",
    "CC1CC1",
    "Cc1ccco1",
]


def write_molecules(path, count, residues=3):
    """Peptides, with about nine atoms for each residue."""
    random = np.random.default_rng(0)
    chains = random.choice(SIDE_CHAINS, (count, residues))
    smiles = ["".join(f"NC({side})C(=O)" for side in chain) + "O" for chain in chains]
    pl.DataFrame({"smiles": smiles, "y": random.normal(size=count)}).write_csv(path)


def write_graph(folder, count, degree=10):
    """Nodes with text ids, 16 features and one of five classes, and `degree` edges for each."""
    Path(folder).mkdir(exist_ok=True)
    random, ids = np.random.default_rng(0), "user" + pl.int_range(count, eager=True).shuffle(0).cast(pl.String)
    features = {f"x{column}": random.normal(size=count).round(4) for column in range(16)}
    pl.DataFrame({"id": ids, **features, "label": random.integers(5, size=count)}).write_csv(f"{folder}/nodes.csv")
    ends = {end: ids[random.integers(count, size=degree * count)] for end in ("source", "target")}
    pl.DataFrame(ends).write_csv(f"{folder}/edges.csv")
