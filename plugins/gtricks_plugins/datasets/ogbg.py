from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from gtricks.data import ATOM_INPUTS, BOND_INPUTS, Dataset, Graphs, Inputs, Layout, Shapes, Source, Split, Target, fetch

URL = "https://snap.stanford.edu/ogb/data/graphproppred"


class GraphBenchmark(Source):
    folder: ClassVar[str]
    archive: ClassVar[str]
    split: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]] = ("node-feat", "edge-feat")

    def _paths(self) -> dict[str, Path]:
        names = [f"raw/{name}" for name in ("edge", "num-node-list", "num-edge-list", "graph-label", *self.inputs)]
        names += [f"split/{self.split}/{part}" for part in ("train", "valid", "test")]
        paths = fetch(f"ogb/ogbg_{self.folder}", {f"{name}.csv.gz": f"{URL}/{self.archive}.zip" for name in names})
        return {path.name.removesuffix(".csv.gz"): path for path in paths}

    def files(self) -> list[Path]:
        return list(self._paths().values())

    def _table(self, name: str, kind: Any = np.int64, **options: Any) -> torch.Tensor:
        return torch.from_numpy(np.loadtxt(self._paths()[name], kind, delimiter=",", ndmin=2, **options))

    def _structure(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Where each graph's nodes start, and the listed edges."""
        sizes, counts = (self._table(f"num-{rows}-list")[:, 0] for rows in ("node", "edge"))
        ends, node_ptr = self._table("edge"), torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        if counts.sum() != len(ends) or ((ends < 0) | (ends >= sizes.repeat_interleave(counts)[:, None])).any():
            raise ValueError("the edges do not go with the graphs' sizes")
        return node_ptr, ends.T + node_ptr[:-1].repeat_interleave(counts)

    def _split(self) -> Split:
        return Split(*(self._table(part)[:, 0] for part in ("train", "valid", "test")))

    def _undirected(self, node: dict[str, torch.Tensor], edge: dict[str, torch.Tensor]) -> Dataset:
        node_ptr, ends = self._structure()
        both = {name: rows.repeat(2, 1) for name, rows in edge.items()}
        graphs = Graphs(node_ptr, ends[:, :0], node).with_edges(torch.cat([ends, ends.flip(0)], dim=1), both)
        y = self._table("graph-label", np.float32, converters=lambda text: float(text or "nan"))
        return Dataset(graphs, y, [self._split()])


class Molecules(GraphBenchmark):
    split = "scaffold"
    scored: ClassVar[dict[str, Any]] = {"task": "binary"}

    def shapes(self) -> Shapes:
        return Shapes(node=ATOM_INPUTS, edge=BOND_INPUTS, **self.scored)

    def read(self) -> Dataset:
        return self._undirected(*({"codes": self._table(name, np.uint8)} for name in self.inputs))


class HIV(Molecules):
    """41,127 molecules and whether they inhibit HIV replication, split by scaffold.

    Credit: Hu et al., 2020, Open Graph Benchmark, from MoleculeNet and the NCI's AIDS Antiviral Screen.
    """

    folder, archive = "molhiv", "csv_mol_download/hiv"


class PCBA(Molecules):
    """437,929 molecules and their results in 128 assays, many not measured, split by scaffold.

    Credit: Hu et al., 2020, Open Graph Benchmark, from MoleculeNet and PubChem.
    """

    folder, archive = "molpcba", "csv_mol_download/pcba"
    scored: ClassVar[dict[str, Any]] = {"task": "multilabel", "outputs": 128, "metric": "ap"}


class BACE(Molecules):
    """1,513 molecules and whether they inhibit beta-secretase 1, split by scaffold.

    Credit: Hu et al., 2020, Open Graph Benchmark; Subramanian et al., 2016.
    """

    folder, archive = "molbace", "csv_mol_download/bace"


class BBBP(Molecules):
    """2,039 molecules and whether they cross the blood-brain barrier, split by scaffold.

    Credit: Hu et al., 2020, Open Graph Benchmark; Martins et al., 2012.
    """

    folder, archive = "molbbbp", "csv_mol_download/bbbp"


class ESOL(Molecules):
    """1,128 molecules and their solubility in water, split by scaffold.

    Credit: Hu et al., 2020, Open Graph Benchmark; Delaney, 2004.
    """

    folder, archive = "molesol", "csv_mol_download/esol"
    scored: ClassVar[dict[str, Any]] = {"task": "regression", "metric": "rmse"}


class FreeSolv(ESOL):
    """642 molecules and their free energy of hydration, split by scaffold.

    Credit: Hu et al., 2020, Open Graph Benchmark; Mobley and Guthrie, 2014.
    """

    folder, archive = "molfreesolv", "csv_mol_download/freesolv"


class PPA(GraphBenchmark):
    """158,100 neighbourhoods of protein associations, split by species; 37 taxonomic groups.

    Only edges have features.

    Credit: Hu et al., 2020, Open Graph Benchmark, from the STRING database.
    """

    folder, archive, split, inputs = "ppa", "ogbg_ppi_medium", "species", ("edge-feat",)

    def shapes(self) -> Shapes:
        return Shapes(task="multiclass", outputs=37, edge=Inputs(values=7))

    def read(self) -> Dataset:
        return self._undirected({}, {"values": self._table("edge-feat", np.float32)})


MOST_NODES, DEEPEST, WORDS, POSITIONS = 1000, 20, 5000, 5


class Code(GraphBenchmark):
    """452,741 syntax trees of Python methods, split by project; the words of each method's name.

    As in GNN+, a tree keeps its first 1,000 nodes, and edges also join each node that has an attribute to the next one,
    both ways. The model gives five words out of the 5,000 most frequent in training; the score uses the whole name.

    Credit: Hu et al., 2020, Open Graph Benchmark, from CodeSearchNet.
    """

    folder, archive, split = "code2", "code2", "project"
    inputs = ("node-feat", "node_depth", "node_is_attributed")

    def shapes(self) -> Shapes:
        return Shapes(
            task="sequence",
            outputs=POSITIONS * (WORDS + 2),
            positions=POSITIONS,
            node=Inputs(codes=(98, 10030, DEEPEST + 1), unit_normal=True),
            edge=Inputs(codes=(2, 2), unit_normal=True),
        )

    def _graphs(self) -> Graphs:
        node_ptr, tree = self._structure()
        owners = torch.repeat_interleave(node_ptr.diff())
        kept = torch.arange(len(owners)) - node_ptr[owners] < MOST_NODES
        marked = (kept & (self._table("node_is_attributed")[:, 0] == 1)).nonzero()[:, 0]
        chain = torch.stack([marked[:-1], marked[1:]])[:, owners[marked].diff() == 0]
        tree = tree[:, kept[tree].all(0)]
        groups = [tree, tree.flip(0), chain, chain.flip(0)]
        kinds = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=torch.uint8)
        codes = torch.cat(
            [self._table("node-feat", np.int16), self._table("node_depth", np.int16).clamp(max=DEEPEST)], 1
        )
        before = torch.cat([node_ptr.new_zeros(1), kept.cumsum(0)])  # kept nodes, and so a kept node's new number
        return Graphs(before[node_ptr], tree[:, :0], {"codes": codes[kept]}).with_edges(
            before[torch.cat(groups, dim=1)],
            {"codes": kinds.repeat_interleave(torch.tensor([each.shape[1] for each in groups]), dim=0)},
        )

    def read(self) -> Dataset:
        texts = np.loadtxt(
            self._paths()["graph-label"], object, delimiter=",", comments=None, encoding="utf-8", ndmin=1
        )
        names, split = [text.split(" ") for text in texts], self._split()
        counts = Counter(word for row in split.train.tolist() for word in names[row])
        known = [word for word, _ in counts.most_common(WORDS)]
        vocabulary = (*known, *(f"<unused {number}>" for number in range(len(known), WORDS)), "<unknown>", "<end>")
        numbers = {word: number for number, word in enumerate(vocabulary)}
        y = np.full((len(names), max(POSITIONS, *map(len, names))), numbers["<end>"], np.float32)
        for row, name in zip(y, names, strict=True):
            row[: len(name)] = [numbers.setdefault(word, len(numbers)) for word in name]
        layout = Layout(source="named", given=self.shapes(), targets=(Target(name="name", classes=vocabulary),))
        return Dataset(self._graphs(), torch.from_numpy(y), [split], layout=layout)
