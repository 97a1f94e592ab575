"""Seeded splits. They do not depend on the training seed."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator
from torch import Tensor

from gtricks.errors import InputError
from gtricks.options import Options


class Split(NamedTuple):
    """Row numbers."""

    train: Tensor
    val: Tensor
    test: Tensor


class Splitting(Options):
    """The keys of [data] that say how rows without an official split are split."""

    split: Literal["column", "scaffold", "stratified", "random"] | None = None
    """Unless set: the data's own split if it has one, else by scaffold for molecules and stratified for classes."""
    fractions: list[float] | None = Field(default=None, min_length=3, max_length=3)
    """Of train, val and test. Unless set: 80/10/10 for graphs, 60/20/20 for the nodes of one graph."""
    folds: int | None = Field(default=None, ge=2, le=100)
    """Cross-validation: each fold is the test set once, and a tenth of the rest validates."""
    split_seed: int = Field(default=0, ge=0, le=10**6, description="The split never depends on the training seeds.")

    @staticmethod
    def check_fractions(fractions: list[float] | None) -> None:
        if fractions and (abs(sum(fractions) - 1) > 1e-6 or min(fractions[:2]) <= 0 or fractions[2] < 0):
            raise ValueError("fractions must add up to 1, with some for train and for val, such as [0.8, 0.1, 0.1]")

    def refuse_beside_links(self, *more: str) -> None:
        for key in (*Splitting.model_fields, *more):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise InputError(f"data.{key} does not go with [links], where the edges are the target and are split")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.check_fractions(self.fractions)
        if self.fractions and self.folds:
            raise ValueError("fractions and folds cannot both be set")
        return self


def deal(
    groups: ArrayLike, shares: Sequence[float], strata: ArrayLike | None = None, seed: int = 0
) -> NDArray[np.int64]:
    """Each row's part, such that a group, a scaffold say, stays whole, and each stratum is divided by `shares`.

    Groups go in random order to the part that lacks most. Those that would fill half of the smallest part go first,
    and so to training, because no score should rest on one group.
    """
    _, first, members, sizes = np.unique(np.asarray(groups), return_index=True, return_inverse=True, return_counts=True)
    kinds = (
        np.zeros(len(sizes), int) if strata is None else np.unique(np.asarray(strata)[first], return_inverse=True)[1]
    )
    totals = np.bincount(kinds, sizes)
    large = sizes > np.maximum(1, totals * min(filter(None, shares)) / 2)[kinds]
    order = np.random.RandomState(seed).permutation(len(sizes))  # the generator whose stream NumPy keeps fixed
    order = order[np.argsort(-(sizes * large)[order], kind="stable")]
    lacking: list[Any] = [[share * total if share else -np.inf for share in shares] for total in totals.tolist()]
    parts = np.empty(len(sizes), np.int64)
    for group, kind, size in zip(order.tolist(), kinds[order].tolist(), sizes[order].tolist(), strict=True):
        parts[group] = part = lacking[kind].index(max(lacking[kind]))
        lacking[kind][part] -= size
    return parts[members]


def as_split(parts: ArrayLike) -> Split:
    """From each row's part: 0, 1 or 2, or anything else for none."""
    return Split(*(torch.from_numpy(np.flatnonzero(np.asarray(parts) == part)) for part in range(3)))
