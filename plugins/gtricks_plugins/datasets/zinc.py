import collections
import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gtricks.data import Dataset, Graphs, Inputs, Shapes, Source, Split, fetch, load_pickle

MOLECULES = "https://www.dropbox.com/s/feo9qle74kg48gy/molecules.zip?dl=1"
SUBSET = "https://raw.githubusercontent.com/graphdeeplearning/benchmarking-gnns/master/data/molecules/{}.index"


class ZINC(Source):
    """The 12,000-molecule ZINC benchmark with its official split; regression of penalised logP.

    Credit: Dwivedi et al., Benchmarking Graph Neural Networks, arXiv:2003.00982; the molecules are from the ZINC
    database of Irwin and Shoichet.
    """

    def shapes(self) -> Shapes:
        return Shapes(task="regression", node=Inputs(codes=(21,)), edge=Inputs(codes=(4,)))

    def files(self) -> list[Path]:
        pickles = {f"{part}.pickle": MOLECULES for part in Split._fields}
        return fetch("zinc/raw", pickles | {f"{part}.index": SUBSET.format(part) for part in Split._fields})

    def read(self) -> Dataset:
        paths = self.files()
        parts = [_subset(*pair) for pair in zip(paths[:3], paths[3:], strict=True)]
        atoms, bonds, y = zip(*(molecule for part in parts for molecule in part), strict=True)
        node = torch.cat(atoms).to(torch.uint8)[:, None]
        edge = torch.cat([matrix[matrix != 0] for matrix in bonds]).to(torch.uint8)[:, None]
        graphs = Graphs.pack(
            list(map(len, atoms)), [matrix.nonzero().T for matrix in bonds], {"codes": node}, {"codes": edge}
        )
        split = Split(*torch.arange(len(graphs)).split(list(map(len, parts))))
        return Dataset(graphs, torch.stack(y).float().view(-1, 1), [split])


def _subset(molecules: Path, index: Path) -> list[tuple[Tensor, ...]]:
    allowed = {
        "torch._utils._rebuild_tensor_v2": _postponed,
        "torch.storage._load_from_bytes": bytes,
        "collections.OrderedDict": collections.OrderedDict,
    }
    with molecules.open("rb") as file:
        everything = load_pickle(file, allowed)
    chosen = [everything[int(number)] for number in index.read_text().replace(",", " ").split()]
    return [tuple(each[key]() for key in ("atom_type", "bond_type", "logP_SA_cycle_normalized")) for each in chosen]


def _postponed(stored: bytes, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Any:
    """Most of the file's 250,000 molecules are not in the subset, so a tensor is decoded only when called for."""

    def decode() -> Tensor:
        storage = torch.load(io.BytesIO(stored), weights_only=True)
        return torch.empty(0, dtype=storage.dtype).set_(storage, offset, shape, strides)

    return decode
