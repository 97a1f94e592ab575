"""Randomness that depends on (seed, owner, step, pass) alone, so that one trick never disturbs another's."""

import contextlib
from collections.abc import Iterator

import torch

from gtricks.model.block import Block
from gtricks.ops import derive_key


@contextlib.contextmanager
def seeded(*parts: int | str) -> Iterator[None]:
    """Draw from torch's CPU generator as seeded by `parts`, then put it back as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_key(*parts))
        yield


class Clock:
    """Shared by a model's random modules. If nobody ever starts a step, every pass still draws afresh."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.start(0)

    def start(self, step: int) -> None:
        self.step = step
        self._passes: dict[str, int] = {}

    def key(self, owner: str) -> int:
        count = self._passes[owner] = self._passes.get(owner, -1) + 1
        return derive_key(self.seed, owner, self.step, count)


class RandomBlock(Block):
    """A block with a stream of random keys of its own. Building the model names the stream after its place."""

    def __init__(self) -> None:
        super().__init__()
        self.clock, self.owner = Clock(int(torch.initial_seed())), str(id(self))

    def next_key(self) -> int:
        """For `ops.Drop`, `ops.hashed` or a torch generator."""
        return self.clock.key(self.owner)
