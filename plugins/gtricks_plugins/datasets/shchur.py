from pathlib import Path
from typing import ClassVar

import numpy as np

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, one_graph

GRAPHS = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
SPLITS = "https://github.com/LUOyk1999/tunedGNN/raw/main/medium_graph/data"


class Shchur(Source):
    folder: ClassVar[str]
    graph_file: ClassVar[str]
    split_file: ClassVar[str]
    features: ClassVar[int]
    classes: ClassVar[int]

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=self.classes, node=Inputs(values=self.features))

    def files(self) -> list[Path]:
        return fetch(
            self.folder,
            {f"raw/{self.graph_file}": f"{GRAPHS}/{self.graph_file}", self.split_file: f"{SPLITS}/{self.split_file}"},
        )

    def read(self) -> Dataset:
        from scipy.sparse import csr_array

        graph_path, split_path = self.files()
        with np.load(graph_path) as graph, np.load(split_path) as split:
            words, links = (
                csr_array(
                    (graph[f"{name}_data"], graph[f"{name}_indices"], graph[f"{name}_indptr"]), graph[f"{name}_shape"]
                )
                for name in ("attr", "adj")
            )
            rows = [split[part] for part in ("train", "valid", "test")]
            return one_graph((words > 0).toarray(), links.tocoo().coords, graph["labels"], [rows])


class Photo(Shchur):
    """7,650 Amazon photo products, joined if bought together; 8 categories.

    Credit: Shchur et al., 2018, from McAuley et al., 2015. The 60/20/20 split is tunedGNN's.
    """

    folder, graph_file, split_file = "amazon/Photo", "amazon_electronics_photo.npz", "amazon-photo_split.npz"
    features, classes = 745, 8


class Computers(Shchur):
    """13,752 Amazon computer products, joined if bought together; 10 categories.

    Credit: Shchur et al., 2018, from McAuley et al., 2015. The 60/20/20 split is tunedGNN's.
    """

    folder, graph_file, split_file = "amazon/Computers", "amazon_electronics_computers.npz", "amazon-computer_split.npz"
    features, classes = 767, 10


class CS(Shchur):
    """18,333 computer scientists, joined if they wrote a paper together; 15 fields.

    Credit: Shchur et al., 2018, from the Microsoft Academic Graph. The 60/20/20 split is tunedGNN's.
    """

    folder, graph_file, split_file = "coauthor/CS", "ms_academic_cs.npz", "coauthor-cs_split.npz"
    features, classes = 6805, 15


class Physics(Shchur):
    """34,493 physicists, joined if they wrote a paper together; 5 fields.

    Credit: Shchur et al., 2018, from the Microsoft Academic Graph. The 60/20/20 split is tunedGNN's.
    """

    folder, graph_file, split_file = "coauthor/Physics", "ms_academic_phy.npz", "coauthor-physics_split.npz"
    features, classes = 8415, 5
