from pathlib import Path
from typing import Any

import numpy as np

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, load_pickle, one_graph

GRAPH = "https://drive.usercontent.google.com/download?id=1575QYJwJlj7AWuOKMlwVmMz8FcslUncu&export=download&confirm=t"
SPLITS = "https://github.com/LUOyk1999/tunedGNN/raw/main/large_graph/data/pokec/pokec-splits.npy"


class Pokec(Source):
    """1,632,803 users of a Slovak social network and their friendships; the reported gender.

    Credit: Takac and Zabovsky, 2012; features and splits by Lim et al., 2021.
    """

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=2, node=Inputs(values=65))

    def files(self) -> list[Path]:
        return fetch("pokec/raw", {"pokec.mat": GRAPH, "pokec-splits.npy": SPLITS})

    def read(self) -> Dataset:
        from scipy.io import loadmat, matlab

        graph_path, split_path = self.files()
        try:
            graph = loadmat(graph_path)
        except matlab.MatReadError as error:
            raise ValueError(error) from error
        splits = [[split[part] for part in ("train", "valid", "test")] for split in _object_array(split_path)]
        return one_graph(
            graph["node_feat"], graph["edge_index"], np.where(graph["label"] < 0, np.nan, graph["label"]), splits
        )


def _object_array(path: Path) -> Any:
    """`np.load` would have to be allowed to run whatever the file asks for."""
    allowed = {f"numpy.{core}.multiarray._reconstruct": np.empty(0).__reduce__()[0] for core in ("core", "_core")}
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        return load_pickle(file, allowed | {"numpy.ndarray": np.ndarray, "numpy.dtype": np.dtype})
