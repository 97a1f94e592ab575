import json
from pathlib import Path

import numpy as np

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, one_graph

URL = "https://github.com/pmernyei/wiki-cs-dataset/raw/master/dataset/data.json"


class WikiCS(Source):
    """11,701 Wikipedia articles on computer science and their links; 10 branches. Twenty splits.

    As in tunedGNN, validation uses the publishers' validation and stopping nodes together.

    Credit: Mernyei and Cangea, 2020.
    """

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=10, node=Inputs(values=300))

    def files(self) -> list[Path]:
        return fetch("wikics/raw", {"data.json": URL})

    def read(self) -> Dataset:
        data = json.loads(self.files()[0].read_bytes())
        pairs = [(page, linked) for page, links in enumerate(data["links"]) for linked in links]
        train, val, stopping, test = (
            np.array(data[key], bool) for key in ("train_masks", "val_masks", "stopping_masks", "test_mask")
        )
        return one_graph(
            data["features"],
            np.array(pairs).T,
            data["labels"],
            [(*masks, test) for masks in zip(train, val | stopping, strict=True)],
        )
