"""A generated graph like ogbn-products, as a data set plugin: --plugin benchmarks/skewed.py --data skewed."""

import numpy as np

from gtricks.data import Inputs, Shapes, Source, as_split, one_graph

NODES, EDGES, FEATURES, CLASSES = 2_449_029, 62_300_000, 100, 47  # a few edges are drawn twice


def drawn_edges(nodes, edges, random):
    """Degrees follow a power law. Half of the edges stay within a class, which is a node's number modulo CLASSES."""
    ends, shuffled = np.empty((2, edges), np.int32), random.permutation(nodes // CLASSES).astype(np.int32)
    for part in np.array_split(ends, edges // 10**6 + 1, axis=1):
        groups = shuffled[(len(shuffled) * random.random(part.shape) ** 2).astype(np.int32)]
        classes = random.integers(CLASSES, size=part.shape)
        part[:] = CLASSES * groups + np.where(random.random(part.shape[1]) < 0.5, classes[0], classes)
    return ends


class Skewed(Source):
    """ogbn-products' sizes and shares of training, validation and test nodes, times `scale`."""

    scale: float = 1.0

    def shapes(self):
        return Shapes(level="node", task="multiclass", outputs=CLASSES, node=Inputs(values=FEATURES))

    def files(self):
        return []

    def read(self):
        random, nodes = np.random.default_rng(0), round(NODES * self.scale)
        classes, values = np.arange(nodes) % CLASSES, random.standard_normal((nodes, FEATURES), np.float32)
        values[np.arange(nodes), classes] += 2
        split = as_split(random.choice(3, nodes, p=[0.08, 0.016, 0.904]))
        return one_graph(values, drawn_edges(nodes, round(EDGES * self.scale), random), classes, [split])
