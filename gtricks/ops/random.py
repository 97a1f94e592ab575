"""Randomness as a function of a key and a counter: the same on every device, and with nothing to store."""

import hashlib
from typing import NamedTuple

import torch
from torch import Tensor

from gtricks.ops.kernels.simd import HASH_ROUNDS

_LOW = 2**32 - 1


def derive_key(*parts: int | str) -> int:
    """A 63-bit key that depends on every part, such as (seed, name, step)."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little") >> 1


def hashed(key: int, count: int, device: torch.device) -> Tensor:
    """`count` whole numbers below 2**24 that look uniform and independent; more of them extend the same sequence."""
    state = folded = torch.arange(count, device=device)
    for part, (factor, shift) in zip((key & _LOW, key >> 32, 0), HASH_ROUNDS, strict=True):
        state = (state ^ part) * factor & _LOW
        folded = state >> shift
        state = state ^ folded
    return folded


class Drop(NamedTuple):
    """One draw of inverted dropout."""

    rate: float
    key: int

    @property
    def threshold(self) -> int:
        """Elements whose hash is below this are dropped."""
        return min(round(self.rate * 2**24), 2**24 - 1)

    def words(self) -> tuple[tuple[int, int], None]:
        return (self.key, self.threshold), None

    def __call__(self, x: Tensor) -> Tensor:
        kept = hashed(self.key, x.numel(), x.device).view(x.shape) >= self.threshold
        return torch.where(kept, x * (2**24 / (2**24 - self.threshold)), 0.0)
