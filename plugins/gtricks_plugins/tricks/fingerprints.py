import functools
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import ATOM_INPUTS, BOND_INPUTS, Batch, Graphs, molecules_of
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import BatchNorm, Block, Chain, Dropout, Setup, Site

BITS, MACCS_KEYS = 2048, 167
# A fixed list, because RDKit's own grows from release to release, and a stored model needs the same columns.
DESCRIPTORS = (
    *("MolWt", "MolLogP", "MolMR", "TPSA", "LabuteASA", "FractionCSP3", "HeavyAtomCount", "NumHeteroatoms"),
    *("NumHAcceptors", "NumHDonors", "NHOHCount", "NOCount", "NumRotatableBonds", "NumValenceElectrons"),
    *("RingCount", "NumAromaticRings", "NumAliphaticRings", "NumSaturatedRings", "NumAromaticHeterocycles"),
    *("HallKierAlpha", "Kappa1", "Kappa2", "Chi0v", "Chi1v"),
)


class Fingerprints(Trick):
    """Lets the head also read each molecule's fingerprints and, as an option, descriptors such as logP.

    head input = pooled states + Linear(Dropout(Morgan || MACCS)) + Linear(BatchNorm(asinh(descriptors)))

    Morgan has radius 2 and 2,048 bits, and MACCS 167 keys; neither sees stereochemistry. Do not judge a model with
    descriptors on nci or zinc: their targets are computed from logP and from Morgan's fragments.

    Paper: Rogers and Hahn, 2010, Extended-Connectivity Fingerprints; the choice is the gtrick library's.
    """

    morgan: bool = True
    """Circular substructures."""
    maccs: bool = True
    """A fixed list of substructures."""
    paths: bool = False
    """RDKit's path fingerprint, of 2,048 bits."""
    descriptors: bool = False
    """24 of RDKit's, such as weight, logP, polar surface and ring counts."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The share of the bits that is hidden in training."""

    def ranges(self) -> dict[str, Choices]:
        return {"descriptors": [False, True], "dropout": [0.0, 0.25, 0.5, 0.75]}

    @property
    def bits(self) -> int:
        return BITS * (self.morgan + self.paths) + MACCS_KEYS * self.maccs

    @hookimpl
    def check(self, setup: Setup) -> None:
        data = setup.data
        atoms, bonds = data.node.codes[: len(ATOM_INPUTS.codes)], data.edge.codes[: len(BOND_INPUTS.codes)]
        if (data.level, atoms, bonds) != ("graph", ATOM_INPUTS.codes, BOND_INPUTS.codes):
            raise Refusal("it needs molecules with the Open Graph Benchmark's codes, as a table of SMILES gives")

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        from rdkit import rdBase
        from rdkit.Chem import Descriptors, rdFingerprintGenerator, rdMolDescriptors

        def maccs(molecule: Any) -> Any:
            return (
                np.frombuffer(rdMolDescriptors.GetMACCSKeysFingerprint(molecule).ToBitString().encode(), np.uint8) & 1
            )

        morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=BITS).GetFingerprintAsNumPy
        paths = rdFingerprintGenerator.GetRDKitFPGenerator(fpSize=BITS).GetFingerprintAsNumPy
        makers = [make for make, on in ((morgan, self.morgan), (maccs, self.maccs), (paths, self.paths)) if on]
        measures = [getattr(Descriptors, name) for name in DESCRIPTORS if self.descriptors]
        bits, values = np.zeros((len(graphs), self.bits), np.uint8), np.zeros((len(graphs), len(measures)), np.float32)
        with rdBase.BlockLogs():
            for row, molecule in enumerate(molecules_of(graphs)):
                bits[row] = np.concatenate([np.zeros(0, np.uint8), *(make(molecule) for make in makers)])
                values[row] = [measure(molecule) for measure in measures]
        measured = torch.from_numpy(values).asinh().nan_to_num(0, 0, 0)
        return graphs.with_fields(graph={"fingerprints": torch.from_numpy(bits), "descriptors": measured})

    @hookimpl
    def encode_rows(self, site: Site) -> nn.Module:
        if not (self.bits or self.descriptors):
            raise Refusal("all of its parts are turned off")
        return Chemistry(self, site.width)


class Chemistry(Block):
    fusable = handles_padding = True

    def __init__(self, options: Fingerprints, width: int) -> None:
        super().__init__()
        self.maps, count = nn.ModuleDict(), len(DESCRIPTORS)
        if options.bits:
            self.maps["fingerprints"] = Chain(dropout=Dropout(options.dropout), linear=nn.Linear(options.bits, width))
        if options.descriptors:
            self.maps["descriptors"] = Chain(norm=BatchNorm(count, "graph"), linear=nn.Linear(count, width))

    def forward(self, batch: Batch) -> Tensor:
        parts: list[Tensor] = [
            chain(ops.each_call(Tensor.float, batch.graph[name]), batch) for name, chain in self.maps.items()
        ]
        return functools.reduce(ops.add, parts)
