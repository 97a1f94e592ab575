from pathlib import Path

import numpy as np

from gtricks.data import Dataset, Inputs, Shapes, Source, fetch, one_graph

URL = "https://data.dgl.ai/dataset/reddit.zip"


class Reddit(Source):
    """232,965 Reddit posts, joined if one user commented on both; 41 communities.

    Credit: Hamilton, Ying and Leskovec, 2017; in the form that the Deep Graph Library publishes.
    """

    def shapes(self) -> Shapes:
        return Shapes(level="node", task="multiclass", outputs=41, node=Inputs(values=602))

    def files(self) -> list[Path]:
        return fetch("reddit/raw", {"reddit_data.npz": URL, "reddit_graph.npz": URL})

    def read(self) -> Dataset:
        from scipy.sparse import load_npz

        nodes, links = self.files()
        with np.load(nodes) as file:
            split = [file["node_types"] == part for part in (1, 2, 3)]
            return one_graph(file["feature"], load_npz(links).tocoo().coords, file["label"], [split])
