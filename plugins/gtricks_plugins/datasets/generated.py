from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field

from gtricks.data import Dataset, Graphs, Shapes, Source, as_split
from gtricks_plugins.datasets.benchmarking import Cluster, Pattern

Drawn = tuple[Any, Any, Any]  # the chance of each edge, and each node's input and label

PATTERNS = 100


def _communities(random: np.random.RandomState, count: int, inside: float, across: float) -> tuple[Any, Any]:
    members = np.repeat(np.arange(count), random.randint(5, 35, count))
    return members, np.where(members[:, None] == members, inside, across)


class BlockModel(Source):
    graphs: int
    seed: int = Field(0, ge=0, lt=2**32)
    """Of the draw."""
    held_out: ClassVar[float]  # the share of the graphs that validates, and the share that tests

    def files(self) -> list[Path]:
        return []

    @abstractmethod
    def _draw(self, random: np.random.RandomState, number: int) -> Drawn: ...

    def read(self) -> Dataset:
        random, shapes, drawn = np.random.RandomState(self.seed), self.shapes(), []
        assert shapes is not None
        for number in range(self.graphs):
            chance, values, labels = self._draw(random, number)
            joined, order = np.triu(random.rand(*chance.shape) < chance, 1), random.permutation(len(labels))
            drawn.append((np.nonzero((joined | joined.T)[order][:, order])[::-1], values[order], labels[order]))
        ends, inputs, y = zip(*drawn, strict=True)
        node = {"values": torch.eye(shapes.node.values)[np.concatenate(inputs)]}
        graphs, count = Graphs.pack(list(map(len, y)), ends, node), round(self.graphs * self.held_out)
        parts = np.repeat([0, 1, 2], [self.graphs - 2 * count, count, count])
        return Dataset(graphs, torch.from_numpy(np.concatenate(y)).float()[:, None], [as_split(parts[graphs.owners])])


class LikeCluster(BlockModel):
    """Graphs drawn as CLUSTER's were: six communities, with one node of each marked; every node's community.

    They match that benchmark in distribution only. The method is that of Dwivedi et al., arXiv:2003.00982.
    """

    graphs: int = Field(12_000, ge=12, le=30_000)
    """A twelfth validates, and a twelfth tests."""
    held_out: ClassVar[float] = 1 / 12

    def shapes(self) -> Shapes:
        return Cluster().shapes()

    def _draw(self, random: np.random.RandomState, number: int) -> Drawn:
        members, chance = _communities(random, 6, 0.55, 0.25)
        values = np.zeros_like(members)
        values[np.searchsorted(members, range(6))] = range(1, 7)  # the nodes are shuffled afterwards
        return chance, values, members


class LikePattern(BlockModel):
    """Graphs drawn as PATTERN's were: five communities and one of 100 patterns; which nodes are the pattern's.

    They match that benchmark in distribution only, and scores depend on which patterns are drawn. The method is that of
    Dwivedi et al., arXiv:2003.00982.
    """

    graphs: int = Field(14_000, ge=14, le=30_000)
    """A seventh validates, and a seventh tests. The patterns take turns."""
    held_out: ClassVar[float] = 1 / 7

    def shapes(self) -> Shapes:
        return Pattern().shapes()

    def _draw(self, random: np.random.RandomState, number: int) -> Drawn:
        fixed = np.random.RandomState([self.seed, number % PATTERNS])
        size = fixed.randint(5, 35)
        members, others = _communities(random, 5, 0.5, 0.35)
        chance = np.pad(others, (size, 0), constant_values=0.5)
        chance[:size, :size] = fixed.rand(size, size) < 0.5
        values = np.concatenate([fixed.randint(3, size=size), random.randint(3, size=len(members))])
        return chance, values, np.arange(len(values)) < size
