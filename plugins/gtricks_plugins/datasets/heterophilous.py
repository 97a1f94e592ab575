from pathlib import Path
from typing import ClassVar

import numpy as np

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, one_graph

URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"


class Heterophilous(Source):
    stem: ClassVar[str]
    features: ClassVar[int]
    classes: ClassVar[int]

    def shapes(self) -> Shapes:
        # Two classes have two logits, as in the published models.
        metric = "roc_auc" if self.classes == 2 else None
        return Shapes(
            level="node", task="multiclass", outputs=self.classes, metric=metric, node=Inputs(values=self.features)
        )

    def files(self) -> list[Path]:
        return fetch(f"heterophilous/{self.stem}/raw", {f"{self.stem}.npz": f"{URL}/{self.stem}.npz"})

    def read(self) -> Dataset:
        with np.load(self.files()[0]) as file:
            splits = zip(file["train_masks"], file["val_masks"], file["test_masks"], strict=True)
            return one_graph(file["node_features"], file["edges"].T, file["node_labels"], splits)


class Minesweeper(Heterophilous):
    """A synthetic grid of 10,000 cells; which hold a mine. Ten splits.

    Credit: Platonov et al., 2023.
    """

    stem, features, classes = "minesweeper", 7, 2


class Tolokers(Heterophilous):
    """11,758 crowd workers, joined if they shared a task; who was banned. Ten splits.

    Credit: Platonov et al., 2023.
    """

    stem, features, classes = "tolokers", 10, 2


class Questions(Heterophilous):
    """48,921 users of a question-and-answer site; who stayed active. Ten splits.

    Credit: Platonov et al., 2023.
    """

    stem, features, classes = "questions", 301, 2


class RomanEmpire(Heterophilous):
    """The 22,662 words of a Wikipedia article; 18 syntactic roles. Ten splits.

    Credit: Platonov et al., 2023.
    """

    stem, features, classes = "roman_empire", 300, 18


class AmazonRatings(Heterophilous):
    """24,492 Amazon products, joined if bought together; 5 ratings. Ten splits.

    Credit: Platonov et al., 2023.
    """

    stem, features, classes = "amazon_ratings", 300, 5


class Chameleon(Heterophilous):
    """890 Wikipedia pages on chameleons, without duplicates; 5 levels of traffic. Ten splits.

    Credit: Rozemberczki et al., filtered by Platonov et al., 2023.
    """

    stem, features, classes = "chameleon_filtered", 2325, 5


class Squirrel(Heterophilous):
    """2,223 Wikipedia pages on squirrels, without duplicates; 5 levels of traffic. Ten splits.

    Credit: Rozemberczki et al., filtered by Platonov et al., 2023.
    """

    stem, features, classes = "squirrel_filtered", 2089, 5
