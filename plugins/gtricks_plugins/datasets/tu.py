from pathlib import Path
from typing import ClassVar

from gtricks.data import Dataset, Inputs, Shapes, Source, Splitting, dealt_graphs, fetch


class TU(Splitting, Source):
    libraries: ClassVar[tuple[str, ...]] = ("torch-geometric",)
    stem: ClassVar[str]
    extra: ClassVar[str]

    def files(self) -> list[Path]:
        url = f"https://www.chrsmrrs.com/graphkerneldatasets/{self.stem}.zip"
        parts = ("A", "graph_indicator", "graph_labels", "node_labels", self.extra)
        return fetch(f"tu/{self.stem}/raw", {f"{self.stem}_{part}.txt": url for part in parts})

    def read(self) -> Dataset:
        from torch_geometric.datasets import TUDataset

        shapes = self.shapes()
        assert shapes is not None
        return dealt_graphs(TUDataset, self.files()[0].parent, shapes, self, name=self.stem)


class Proteins(TU):
    """1,113 proteins as graphs of helices, sheets and turns; enzyme or not.

    There is no official split; unless set it is stratified, 80/10/10.

    Credit: Dobson and Doig, 2003; Borgwardt et al., 2005; in TUDataset, Morris et al., 2020.
    """

    stem, extra = "PROTEINS", "node_attributes"

    def shapes(self) -> Shapes:
        return Shapes(task="binary", metric="accuracy", node=Inputs(values=3))


class Mutag(TU):
    """188 nitroaromatic molecules; mutagenic or not.

    There is no official split; unless set it is stratified, 80/10/10.

    Credit: Debnath et al., 1991; in TUDataset, Morris et al., 2020.
    """

    stem, extra = "MUTAG", "edge_labels"

    def shapes(self) -> Shapes:
        return Shapes(task="binary", metric="accuracy", node=Inputs(values=7), edge=Inputs(values=4))
