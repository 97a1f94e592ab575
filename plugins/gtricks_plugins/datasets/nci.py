import importlib.util
from pathlib import Path
from typing import Any, ClassVar

import torch

from gtricks.data import (
    ATOM_INPUTS,
    BOND_INPUTS,
    Dataset,
    Layout,
    Shapes,
    Source,
    Target,
    as_split,
    deal,
    molecule_graphs,
    scaffold,
)
from gtricks.errors import InputError


class NCI(Source):
    """5,000 molecules of the US National Cancer Institute, shipped inside RDKit; regression of penalised logP.

    The target is ZINC's: logP minus the synthetic accessibility score minus a penalty for cycles of more than six
    atoms, each standardised. It is computed, not measured. The split is by scaffold, 80/10/10.
    """

    libraries: ClassVar[tuple[str, ...]] = ("rdkit", "networkx")

    def shapes(self) -> Shapes:
        return Shapes(task="regression", node=ATOM_INPUTS, edge=BOND_INPUTS)

    def files(self) -> list[Path]:
        if importlib.util.find_spec("rdkit") is None:
            raise InputError("the data set nci needs RDKit: pip install rdkit")
        from rdkit import RDConfig

        return [Path(RDConfig.RDDataDir, "NCI", "first_5K.smi")]

    def read(self) -> Dataset:
        from rdkit import Chem, rdBase

        (path,) = self.files()
        with rdBase.BlockLogs():
            parsed = [Chem.MolFromSmiles(line.split()[0]) for line in path.read_text().splitlines()]
            molecules = [molecule for molecule in parsed if molecule is not None]
            y = torch.tensor([[penalized_logp(molecule)] for molecule in molecules])
        rejected = [str(line) for line, molecule in enumerate(parsed, 1) if molecule is None]
        notes = [("left out", f"{path.name}, lines {', '.join(rejected)}: RDKit rejects them")] * bool(rejected)
        split = as_split(deal([scaffold(molecule) for molecule in molecules], (0.8, 0.1, 0.1)))
        layout = Layout(source="molecules", given=self.shapes(), targets=(Target(name="penalized_logp"),))
        return Dataset(
            molecule_graphs(molecules),
            y,
            [split],
            notes,
            layout,
            keys={"smiles": list(map(Chem.MolToSmiles, molecules))},
        )


def penalized_logp(molecule: Any) -> float:
    """The means and deviations are those of the 250,000 molecules that ZINC is drawn from."""
    import networkx
    from rdkit import Chem
    from rdkit.Chem import Crippen
    from rdkit.Contrib.SA_Score import sascorer

    cycles = networkx.cycle_basis(networkx.from_numpy_array(Chem.GetAdjacencyMatrix(molecule)))
    excess = max([6, *map(len, cycles)]) - 6
    return float(
        (Crippen.MolLogP(molecule) - 2.4570953396190123) / 1.434324401111988
        - (sascorer.calculateScore(molecule) - 3.0525811293166134) / 0.8335207024513095
        - (excess - 0.0485696876403053) / 0.2860212110245455
    )
