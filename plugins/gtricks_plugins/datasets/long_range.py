from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from gtricks.data import (
    ATOM_INPUTS,
    BOND_INPUTS,
    Dataset,
    Graphs,
    Inputs,
    Shapes,
    Source,
    Split,
    as_split,
    fetch,
    molecule_graphs,
    official_parts,
    parse_smiles,
)
from gtricks.files import data_folder


class LongRange(Source):
    libraries: ClassVar[tuple[str, ...]] = ("torch-geometric",)
    stem: ClassVar[str]
    archive: ClassVar[str]
    ending: ClassVar[str] = "pt"

    def files(self) -> list[Path]:
        url = f"https://www.dropbox.com/s/{self.archive}.zip?dl=1"
        return fetch(f"lrgb/{self.stem}/raw", {f"{part}.{self.ending}": url for part in Split._fields})

    def read(self) -> Dataset:
        from torch_geometric.datasets import LRGBDataset

        shapes = self.shapes()
        assert shapes is not None
        return official_parts(LRGBDataset, self.files()[0].parent, shapes, name=self.stem)


class PeptidesFunc(LongRange):
    """15,535 peptides as molecular graphs; 10 functions, each yes or no.

    In place of the publisher's files, peptides_func/peptides_func.csv.gz may hold the columns smiles, split, and
    label_0 to label_9.

    Credit: Dwivedi et al., Long Range Graph Benchmark, arXiv:2206.08164, from SATPdb; licensed CC BY-NC 4.0.
    """

    stem, archive = "peptides-func", "ycsq37q8sxs1ou8/peptidesfunc"

    def shapes(self) -> Shapes:
        return Shapes(task="multilabel", outputs=10, metric="ap", node=ATOM_INPUTS, edge=BOND_INPUTS)

    def files(self) -> list[Path]:
        table = data_folder() / "peptides_func" / "peptides_func.csv.gz"
        return [table] if table.is_file() else super().files()

    def read(self) -> Dataset:
        path, *others = self.files()
        if others:
            return super().read()
        headers, *rows = np.loadtxt(path, object, delimiter=",", quotechar='"', comments=None, encoding="utf-8")
        columns = dict(zip(headers, np.transpose(rows), strict=True))
        pieces = np.array_split(columns["smiles"], len(rows) // 500 + 1)  # RDKit's molecules are large
        graphs = Graphs.join([molecule_graphs(list(map(parse_smiles, piece))) for piece in pieces])
        y = np.array([columns[f"label_{index}"] for index in range(10)], np.float32).T.copy()
        return Dataset(graphs, torch.from_numpy(y), [as_split(list(map(Split._fields.index, columns["split"])))])


class PeptidesStruct(LongRange):
    """15,535 peptides as molecular graphs; 11 standardised measures of their shape.

    Credit: Dwivedi et al., Long Range Graph Benchmark, arXiv:2206.08164, from SATPdb.
    """

    stem, archive = "peptides-struct", "zgv4z8fcpmknhs8/peptidesstruct"

    def shapes(self) -> Shapes:
        return Shapes(task="regression", outputs=11, node=ATOM_INPUTS, edge=BOND_INPUTS)


class PascalVOC(LongRange):
    """11,355 photographs as graphs of superpixels; each one's kind of object, of 21.

    Credit: Dwivedi et al., Long Range Graph Benchmark, arXiv:2206.08164, from Pascal VOC 2011.
    """

    stem, archive, ending = "pascalvoc-sp", "8x722ai272wqwl4/pascalvocsp", "pickle"
    classes: ClassVar[int] = 21

    def shapes(self) -> Shapes:
        node, edge = Inputs(values=14), Inputs(values=2)
        return Shapes(level="node", task="multiclass", outputs=self.classes, metric="macro_f1", node=node, edge=edge)


class COCO(PascalVOC):
    """123,286 photographs as graphs of superpixels; each one's kind of object, of 81.

    Credit: Dwivedi et al., Long Range Graph Benchmark, arXiv:2206.08164, from MS COCO.
    """

    stem, archive, classes = "coco-sp", "r6ihg1f4pmyjjy0/cocosp", 81
