from pathlib import Path
from typing import Any, ClassVar

from gtricks.data import Dataset, Shapes, Source, fetch_folders, official_parts

FOLDERS = {
    "malnet-graphs-tiny": "http://malnet.cc.gatech.edu/graph-data/malnet-graphs-tiny.tar.gz",
    "split_info_tiny": "http://malnet.cc.gatech.edu/split-info/split_info_tiny.zip",
}


class MalNetTiny(Source):
    """5,000 directed call graphs of Android programs, without features; 5 kinds of software.

    As in GNN+, nodes without an edge are left out.

    Credit: Freitas et al., 2021, A Large-Scale Database for Graph Representation Learning.
    """

    libraries: ClassVar[tuple[str, ...]] = ("torch-geometric",)

    def shapes(self) -> Shapes:
        return Shapes(task="multiclass", outputs=5)

    def files(self) -> list[Path]:
        return sorted(
            path for folder in fetch_folders("malnet_tiny/raw", FOLDERS) for path in folder.rglob("*") if path.is_file()
        )

    def read(self) -> Dataset:
        from torch_geometric import datasets

        raw = fetch_folders("malnet_tiny/raw", FOLDERS)[0].parent
        return official_parts(datasets.MalNetTiny, raw, self.shapes(), _without_lone_nodes)


def _without_lone_nodes(graph: Any) -> None:
    used, graph.edge_index = graph.edge_index.unique(return_inverse=True)
    graph.num_nodes = len(used)
