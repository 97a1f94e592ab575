from pathlib import Path
from typing import ClassVar, Literal

import torch

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, one_graph

URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
PARTS = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")


class Planetoid(Source):
    folder: ClassVar[str]
    features: ClassVar[int]
    classes: ClassVar[int]

    split: Literal["public", "random"] = "public"
    """random is tunedGNN's kind of split, though not its draw: 20 nodes a class, then 500 and 1,000 of the rest."""

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=self.classes, node=Inputs(values=self.features))

    def files(self) -> list[Path]:
        names = [f"ind.{self.folder.lower()}.{part}" for part in PARTS]
        return fetch(f"planetoid/{self.folder}/raw", {name: f"{URL}/{name}" for name in names})

    def read(self) -> Dataset:
        from torch_geometric.io import read_planetoid_data

        graph = read_planetoid_data(str(self.files()[0].parent), self.folder)
        split = [graph.train_mask, graph.val_mask, graph.test_mask]
        if self.split == "random":
            order = torch.randperm(len(graph.y), generator=torch.Generator().manual_seed(123))
            train = torch.cat([order[graph.y[order] == kind][:20] for kind in range(self.classes)])
            rest = order[~torch.isin(order, train)]
            split = [train, rest[:500], rest[500:1500]]
        return one_graph(graph.x, graph.edge_index, graph.y, [split])


class Cora(Planetoid):
    """2,708 machine-learning papers and their citations; 7 topics.

    Credit: Sen et al., 2008; the public split is that of Yang, Cohen and Salakhutdinov, 2016.
    """

    folder, features, classes = "Cora", 1433, 7


class CiteSeer(Planetoid):
    """3,327 computer-science papers and their citations; 6 topics.

    Credit: Sen et al., 2008; the public split is that of Yang, Cohen and Salakhutdinov, 2016.
    """

    folder, features, classes = "CiteSeer", 3703, 6


class PubMed(Planetoid):
    """19,717 papers on diabetes and their citations; 3 topics.

    Credit: Namata et al., 2012; the public split is that of Yang, Cohen and Salakhutdinov, 2016.
    """

    folder, features, classes = "PubMed", 500, 3
