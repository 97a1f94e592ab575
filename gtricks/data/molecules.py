"""Molecules as graphs of heavy atoms, with the Open Graph Benchmark's atom and bond codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gtricks.data.dataset import Inputs
from gtricks.data.graphs import Graphs

Molecule = Any  # rdkit.Chem.Mol; rdkit is imported only where it is used

ATOM_INPUTS = Inputs(codes=(119, 5, 12, 12, 10, 6, 6, 2, 2))
BOND_INPUTS = Inputs(codes=(5, 6, 2))

# For each column, RDKit's values in the order of their codes. Any other value gets the column's last code.
_ATOM_VALUES = (
    range(1, 119),  # atomic number
    range(4),  # chirality: none, clockwise, anticlockwise, other
    range(11),  # degree, hydrogens included
    range(-5, 6),  # formal charge
    range(9),  # hydrogens
    range(5),  # radical electrons
    (2, 3, 4, 6, 7),  # hybridisation: sp, sp2, sp3, sp3d, sp3d2
    range(2),  # aromatic
    range(2),  # in a ring
)
_BOND_VALUES = (
    (1, 2, 3, 12),  # single, double, triple, aromatic
    (0, 2, 3, 4, 5, 1),  # stereo: none, Z, E, cis, trans, any
    range(2),  # conjugated
)


def _coded(rows: list[tuple[int, ...]], values: Sequence[Sequence[int]], inputs: Inputs) -> torch.Tensor:
    raw = np.array(rows, np.int16).reshape(-1, len(values))
    codes = np.empty(raw.shape, np.uint8)
    for column, (known, size) in enumerate(zip(values, inputs.codes, strict=True)):
        table = np.full(2**16, size - 1, np.uint8)
        table[list(known)] = range(len(known))
        codes[:, column] = table[raw[:, column]]
    return torch.from_numpy(codes)


def molecule_graphs(molecules: Sequence[Molecule]) -> Graphs:
    """Each bond becomes an edge in both directions."""
    atoms: list[tuple[int, ...]] = []
    bonds: list[tuple[int, ...]] = []
    sizes, indices = [], []
    for molecule in molecules:
        sizes.append(molecule.GetNumAtoms())
        atoms += [
            (
                atom.GetAtomicNum(),
                atom.GetChiralTag(),
                atom.GetTotalDegree(),
                atom.GetFormalCharge(),
                atom.GetTotalNumHs(),
                atom.GetNumRadicalElectrons(),
                atom.GetHybridization(),
                atom.GetIsAromatic(),
                atom.IsInRing(),
            )
            for atom in map(molecule.GetAtomWithIdx, range(sizes[-1]))  # twice as fast as GetAtoms
        ]
        own = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
        bonds += [(bond.GetBondType(), bond.GetStereo(), bond.GetIsConjugated()) for bond in own] * 2
        begins, ends = [bond.GetBeginAtomIdx() for bond in own], [bond.GetEndAtomIdx() for bond in own]
        indices.append([begins + ends, ends + begins])
    node, edge = _coded(atoms, _ATOM_VALUES, ATOM_INPUTS), _coded(bonds, _BOND_VALUES, BOND_INPUTS)
    return Graphs.pack(sizes, indices, {"codes": node}, {"codes": edge})


def scaffold(molecule: Molecule) -> str:
    """The Bemis-Murcko scaffold, without stereochemistry; empty if there is no ring."""
    from rdkit import Chem

    return str(Chem.MolToSmiles(Chem.MurckoDecompose(molecule), isomericSmiles=False))
