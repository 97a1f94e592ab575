from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, one_graph

URL = "https://snap.stanford.edu/ogb/data/nodeproppred"


class OpenGraphBenchmark(Source):
    stem: ClassVar[str]
    split: ClassVar[str]
    features: ClassVar[str] = "node-feat"

    def files(self) -> list[Path]:
        names = [f"raw/{name}" for name in (self.features, "edge", "node-label")]
        names += [f"split/{self.split}/{part}" for part in ("train", "valid", "test")]
        return fetch(f"ogb/ogbn_{self.stem}", {f"{name}.csv.gz": f"{URL}/{self.stem}.zip" for name in names})

    def _tables(self) -> list[Any]:
        kinds = (np.float32, np.int32, np.float32, *[np.int64] * 3)
        return [np.loadtxt(path, kind, delimiter=",", ndmin=2) for path, kind in zip(self.files(), kinds, strict=True)]

    def read(self) -> Dataset:
        values, pairs, y, *split = self._tables()
        return one_graph(values, pairs.T, y, [split])


class Arxiv(OpenGraphBenchmark):
    """169,343 arXiv papers on computer science and their citations, split by year; 40 subjects.

    Credit: Hu et al., 2020, Open Graph Benchmark, from the Microsoft Academic Graph.
    """

    stem, split = "arxiv", "time"

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=40, node=Inputs(values=128))


class Products(OpenGraphBenchmark):
    """2,449,029 Amazon products, joined if bought together, split by sales rank; 47 categories.

    Credit: Hu et al., 2020, Open Graph Benchmark.
    """

    stem, split = "products", "sales_ranking"

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=47, node=Inputs(values=100))


class Proteins(OpenGraphBenchmark):
    """132,534 proteins and their associations, split by species; 112 functions, each yes or no.

    Only edges have features. As in Bag of Tricks, a node's are the sum of its edges'.

    Credit: Hu et al., 2020, Open Graph Benchmark, from the STRING database.
    """

    stem, split, features = "proteins", "species", "edge-feat"
    features_reveal_edges = True

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multilabel", outputs=112, node=Inputs(values=8), edge=Inputs(values=8))

    def read(self) -> Dataset:
        scores, pairs, y, *split = self._tables()
        sums = [np.bincount(pairs.flatten(), column.repeat(2), len(y)) for column in scores.T]
        return one_graph(np.stack(sums, axis=1), pairs.T, y, [split], scores)
