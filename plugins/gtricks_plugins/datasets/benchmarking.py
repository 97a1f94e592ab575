from pathlib import Path
from typing import Any, ClassVar

import torch

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, official_parts

URL = "https://data.pyg.org/datasets/benchmarking-gnns"


class Benchmarking(Source):
    libraries: ClassVar[tuple[str, ...]] = ("torch-geometric",)
    stem: ClassVar[str]

    def files(self) -> list[Path]:
        return fetch(f"gnn_benchmark/{self.stem}/raw", {f"{self.stem}_v2.pt": f"{URL}/{self.stem}_v2.zip"})

    def read(self) -> Dataset:
        from torch_geometric.datasets import GNNBenchmarkDataset

        shapes = self.shapes()
        assert shapes is not None
        return official_parts(GNNBenchmarkDataset, self.files()[0].parent, shapes, self._adjusted, name=self.stem)

    def _adjusted(self, graph: Any) -> None:
        if "pos" in graph:
            graph.x = torch.cat([graph.x, graph.pos], dim=1)


class MNIST(Benchmarking):
    """70,000 handwritten digits as graphs of superpixels, with their grey level and position; 10 classes.

    Credit: Dwivedi et al., Benchmarking Graph Neural Networks, arXiv:2003.00982, from MNIST.
    """

    stem = "MNIST"

    def shapes(self) -> Shapes:
        return Shapes(task="multiclass", outputs=10, node=Inputs(values=3), edge=Inputs(values=1))


class CIFAR10(Benchmarking):
    """60,000 small photographs as graphs of superpixels, with their colour and position; 10 classes.

    Credit: Dwivedi et al., Benchmarking Graph Neural Networks, arXiv:2003.00982, from CIFAR-10.
    """

    stem = "CIFAR10"

    def shapes(self) -> Shapes:
        return Shapes(task="multiclass", outputs=10, node=Inputs(values=5), edge=Inputs(values=1))


class Pattern(Benchmarking):
    """14,000 random graphs of communities; which nodes belong to a planted pattern.

    Credit: Dwivedi et al., Benchmarking Graph Neural Networks, arXiv:2003.00982.
    """

    stem = "PATTERN"

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="binary", metric="balanced_accuracy", node=Inputs(values=3))


class Cluster(Benchmarking):
    """12,000 random graphs of six communities, with one node of each marked; every node's community.

    Credit: Dwivedi et al., Benchmarking Graph Neural Networks, arXiv:2003.00982.
    """

    stem = "CLUSTER"

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=6, metric="balanced_accuracy", node=Inputs(values=7))
