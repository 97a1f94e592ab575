"""The base of modules that cut a graph into training batches."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from gtricks.data import Batch


class Share(NamedTuple):
    """Which of how many processes this is, where several train one model."""

    rank: int = 0
    size: int = 1


class Sampler(nn.Module):
    @abstractmethod
    def count(self, labelled: int, share: Share) -> int:
        """The steps of an epoch, given how many nodes have a training label. It is the same for every rank."""

    @abstractmethod
    def forward(self, whole: Batch, generator: torch.Generator, share: Share) -> Iterator[Batch]:
        """This process's batch for each step. Over all ranks and steps, each label is in `y` once."""
