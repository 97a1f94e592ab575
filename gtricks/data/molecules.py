"""Molecules as graphs of heavy atoms, with the Open Graph Benchmark's atom and bond codes."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch

from gtricks.data.graphs import Graphs
from gtricks.data.layout import Inputs
from gtricks.data.rdkit_bytes import Table, read_all

Molecule = Any  # rdkit.Chem.Mol; rdkit is imported only where it is used

Salts = Literal["keep", "strip"]
LONGEST_SMILES = 10_000

ATOM_INPUTS = Inputs(codes=(119, 5, 12, 12, 10, 6, 6, 2, 2))
BOND_INPUTS = Inputs(codes=(5, 6, 2))

# For each column, RDKit's values in the order of their codes. Any other value gets the column's last code.
_ATOM_VALUES = (
    range(1, 119),  # atomic number
    range(4),  # chirality: none, R, S, tetrahedral without such a name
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


class Unreadable(ValueError):
    """Says why a text is no molecule."""


@functools.cache
def _parser() -> Any:
    from rdkit import Chem

    parameters = Chem.SmilesParserParams()
    parameters.parseName = False  # or "CC O" would be ethane
    return functools.partial(Chem.MolFromSmiles, params=parameters)


def parse_smiles(text: str | None, salts: Salts = "keep") -> Molecule:
    """Call it inside `rdBase.BlockLogs()`, or RDKit prints its own complaints too."""
    if not text:
        raise Unreadable("there is no structure")
    if len(text) > LONGEST_SMILES:
        raise Unreadable(f"the SMILES is longer than {LONGEST_SMILES:,} characters")
    # RDKit would stop reading at such a character, and keep what it has.
    molecule = _parser()(text) if text.isascii() and text.isprintable() else None
    if molecule is None or not molecule.GetNumAtoms():
        raise Unreadable(_fault(text))
    return parent(molecule) if salts == "strip" and "." in text else molecule


def _fault(text: str) -> str:
    from rdkit import Chem

    unchecked = Chem.MolFromSmiles(text, sanitize=False) if text.isascii() else None
    problems = Chem.DetectChemistryProblems(unchecked) if unchecked else ()
    return f"RDKit rejects it: {problems[0].Message().strip()}" if problems else "it is not valid SMILES"


def parent(molecule: Molecule) -> Molecule:
    """The fragment with the most atoms; of equals, the one whose canonical SMILES comes last."""
    from rdkit import Chem

    return max(Chem.GetMolFrags(molecule, asMols=True), key=lambda part: (part.GetNumAtoms(), Chem.MolToSmiles(part)))


def _coded(raw: Table, values: Sequence[Sequence[int]], inputs: Inputs) -> torch.Tensor:
    codes = np.empty(raw.shape, np.uint8)
    for column, (known, size) in enumerate(zip(values, inputs.codes, strict=True)):
        table = np.full(2**16, size - 1, np.uint8)
        table[list(known)] = range(len(known))
        codes[:, column] = table[raw[:, column]]
    return torch.from_numpy(codes)


def ask_rdkit(molecule: Molecule) -> tuple[Any, Any]:
    """A row of RDKit's values for each atom, and for each bond after its two ends."""
    atoms = [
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
        for atom in molecule.GetAtoms()
    ]
    bonds = [
        (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetBondType(), bond.GetStereo(), bond.GetIsConjugated())
        for bond in molecule.GetBonds()
    ]
    return np.reshape(atoms, (-1, 9)), np.reshape(bonds, (-1, 5))


def rdkit_tables(molecules: Sequence[Molecule]) -> tuple[Table, Table, Any]:
    """`ask_rdkit` for all of them at once, and where each molecule's atoms and bonds start."""
    blobs = [molecule.ToBinary(0) for molecule in molecules]
    sizes = [(len(blob), each.GetNumAtoms(), each.GetNumBonds()) for blob, each in zip(blobs, molecules, strict=True)]
    starts = np.cumsum([(0, 0, 0), *sizes], axis=0)
    atoms, bonds = np.zeros((starts[-1, 1], 9), np.int32), np.zeros((starts[-1, 2], 5), np.int32)
    for index in np.flatnonzero(~read_all(np.frombuffer(b"".join(blobs), np.uint8), starts, atoms, bonds)).tolist():
        atoms[slice(*starts[index : index + 2, 1])], bonds[slice(*starts[index : index + 2, 2])] = ask_rdkit(
            molecules[index]
        )
    return atoms, bonds, starts[:, 1:]


def molecule_graphs(molecules: Sequence[Molecule]) -> Graphs:
    """Each bond becomes an edge in both directions.

    The benchmark codes chirality as clockwise or not, which depends on how the SMILES is spelled; here it is R or S.
    """
    atoms, bonds, starts = rdkit_tables(molecules)
    chiral = np.flatnonzero((atoms[:, 1] == 1) | (atoms[:, 1] == 2))
    for row, owner in zip(chiral.tolist(), (np.searchsorted(starts[:, 0], chiral, "right") - 1).tolist(), strict=True):
        atom = molecules[owner].GetAtomWithIdx(row - int(starts[owner, 0]))
        atoms[row, 1] = {"R": 1, "S": 2}.get(atom.GetProp("_CIPCode"), 3) if atom.HasProp("_CIPCode") else 3
    ends = torch.from_numpy(bonds[:, :2].T + starts[:-1, 0].repeat(np.diff(starts[:, 1])))
    nodes = Graphs(
        torch.from_numpy(starts[:, 0].copy()), ends[:, :0], {"codes": _coded(atoms, _ATOM_VALUES, ATOM_INPUTS)}
    )
    codes = _coded(bonds[:, 2:], _BOND_VALUES, BOND_INPUTS)
    return nodes.with_edges(torch.cat([ends, ends.flip(0)], dim=1), {"codes": codes.repeat(2, 1)})


def molecules_of(graphs: Graphs) -> Iterator[Molecule]:
    """Back from the codes, without stereochemistry or isotopes. Call it inside `rdBase.BlockLogs()`."""
    from rdkit import Chem

    kinds = [*map(Chem.BondType.values.get, _BOND_VALUES[0]), Chem.BondType.DATIVE]
    checks = Chem.SANITIZE_SYMMRINGS | Chem.SANITIZE_SETCONJUGATION | Chem.SANITIZE_SETHYBRIDIZATION
    starts, bonds = graphs.node_ptr.tolist(), torch.cat([graphs.edge_index.T, graphs.edge["codes"][:, :1]], dim=1)
    for (low, high), own in zip(itertools.pairwise(starts), bonds.split(graphs.edge_ptr.diff().tolist()), strict=True):
        molecule = Chem.RWMol()
        for element, _, _, charge, hydrogens, radicals, _, aromatic, *_ in graphs.node["codes"][low:high].tolist():
            atom = Chem.Atom((element + 1) % ATOM_INPUTS.codes[0])
            atom.SetFormalCharge(charge - 5)
            atom.SetNumExplicitHs(hydrogens)
            atom.SetNoImplicit(True)
            atom.SetNumRadicalElectrons(radicals)
            atom.SetIsAromatic(bool(aromatic))
            molecule.AddAtom(atom)
        for source, target, kind in own.tolist():
            if source < target:
                molecule.AddBond(source - low, target - low, kinds[kind])
        molecule.UpdatePropertyCache(strict=False)
        Chem.SanitizeMol(molecule, checks)
        yield molecule.GetMol()


def scaffold(molecule: Molecule) -> str:
    """The Bemis-Murcko scaffold, without stereochemistry; empty if there is no ring."""
    from rdkit import Chem

    return str(Chem.MolToSmiles(Chem.MurckoDecompose(molecule), isomericSmiles=False))
