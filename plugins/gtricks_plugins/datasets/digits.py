from pathlib import Path
from typing import ClassVar

import torch

from gtricks.data import Dataset, Inputs, Shapes, Source, as_split, deal, one_graph

NEIGHBORS = 8


class Digits(Source):
    """scikit-learn's 1,797 handwritten digits, each joined to its 8 nearest; node classification.

    The features are 8 by 8 pixels from 0 to 1, and the split is stratified, 60/20/20.

    Credit: Alpaydin and Kaynak, Optical Recognition of Handwritten Digits, UCI Machine Learning Repository.
    """

    libraries: ClassVar[tuple[str, ...]] = ("scikit-learn",)

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=10, node=Inputs(values=64))

    def files(self) -> list[Path]:
        return []

    def read(self) -> Dataset:
        from sklearn.datasets import load_digits

        pixels, classes = map(torch.from_numpy, load_digits(return_X_y=True))
        # Pixels are whole numbers, so these distances are exact, and ties go the same way on every machine.
        norms = pixels.square().sum(1)
        distances = (norms[:, None] + norms - 2 * pixels @ pixels.T).fill_diagonal_(torch.inf)
        nearest = distances.argsort(dim=1, stable=True)[:, :NEIGHBORS].flatten()
        edge_index = torch.stack([nearest, torch.arange(len(pixels)).repeat_interleave(NEIGHBORS)])
        return one_graph(
            pixels / 16, edge_index, classes, [as_split(deal(range(len(classes)), (0.6, 0.2, 0.2), classes))]
        )
