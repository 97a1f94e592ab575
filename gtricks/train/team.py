"""Processes that train one model together, each on its share of every batch."""

import contextlib
import datetime
import os
from collections.abc import Iterator
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from gtricks.errors import TrainingError
from gtricks.model import Share

T = TypeVar("T")

_PATIENCE = datetime.timedelta(hours=6)  # the others wait while the first validates


class Lost(TrainingError):
    """Another process of the team has ended."""


@contextlib.contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Lost("another training process has ended or cannot be reached; --resume goes on") from error


class Team:
    """All must make the same calls in the same order. The first, which leads, validates and writes."""

    def __init__(self, address: str = "env://", rank: int = -1, size: int = -1) -> None:
        with _together():
            dist.init_process_group("gloo", address, _PATIENCE, size, rank)
        self.share = Share(dist.get_rank(), dist.get_world_size())
        self.leads = self.share.rank == 0

    def close(self) -> None:
        dist.destroy_process_group()

    def average(self, grads: Tensor, loss: Tensor, examples: Tensor) -> Tensor:
        """Makes `grads` those of the whole batch, and returns its loss."""
        sums = torch.cat([grads, loss[None], torch.ones_like(loss)[None]]).mul_(examples)
        with _together():
            dist.all_reduce(sums)
        means = sums[:-1].div_(sums[-1].clamp(min=1))
        grads.copy_(means[:-1])
        return means[-1].clone()

    def anyone(self, flag: bool) -> bool:
        flags = torch.tensor([float(flag)])
        with _together():
            dist.all_reduce(flags)
        return bool(flags)

    def from_leader(self, thing: T) -> T:
        box = [thing]
        with _together():
            dist.broadcast_object_list(box, 0)
        return box[0]


@contextlib.contextmanager
def launched_team() -> Iterator[Team | None]:
    """The processes that torchrun started, if it started this one among others."""
    if not (dist.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1):
        yield None
        return
    with contextlib.closing(Team()) as team:
        yield team
