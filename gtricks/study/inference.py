"""Intervals and verdicts for a paired difference that two kinds of luck disturb: the seeds', and the rows'."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Verdict = Literal["helps", "hurts", "unclear"]

LEVEL = 0.05
_SEED_COUNTS = (3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100, 200)


@dataclass(frozen=True)
class Estimate:
    """A mean over replicates and groups of rows, in a two-way model with random effects of both."""

    mean: float
    replicates: int
    groups: int
    between_replicates: float  # the variance of one replicate's mean, on these rows
    between_rows: float  # what other rows would add to the variance of the mean; no number of seeds removes it

    @classmethod
    def of(cls, samples: ArrayLike) -> "Estimate":
        """From [replicates, groups]. With only one of either, that kind of luck goes unseen."""
        table = np.asarray(samples, np.float64)
        (replicates, groups), mean = table.shape, float(table.mean())
        by_replicate, by_group = table.mean(1) - mean, table.mean(0) - mean
        rest = table - mean - by_replicate[:, None] - by_group

        def squares(values: ArrayLike, freedom: int) -> float:
            return float(np.square(values).sum()) / max(freedom, 1)

        # The groups' means also hold some of the noise that the replicates' means count already.
        shared = squares(rest, (replicates - 1) * (groups - 1)) / replicates
        rows = max(0.0, squares(by_group, groups - 1) - shared) / groups
        return cls(mean, replicates, groups, squares(by_replicate, replicates - 1), rows)

    def _spread(self, replicates: int) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Satterthwaite's rule."""
        seeds, rows, freedom = self.between_replicates / replicates, self.between_rows, max(replicates - 1, 1)
        # A few seeds that agree by chance must not pass for certainty, so they are weighed at an upper bound.
        high = seeds * freedom / special.chdtri(freedom, 0.9 if freedom > 1 else 0.97)
        share = high / (high + rows) if high + rows else 1.0
        return math.sqrt(seeds + rows), 1 / (share**2 / freedom + (1 - share) ** 2 / max(self.groups - 1, 1))

    def _margin(self, replicates: int, level: float) -> float:
        error, freedom = self._spread(replicates)
        return float(special.stdtrit(freedom, 1 - level / 2)) * error

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.replicates == self.groups == 1:
            return None, None
        margin = self._margin(self.replicates, LEVEL)
        return self.mean - margin, self.mean + margin

    def p_value(self) -> float:
        error, freedom = self._spread(self.replicates)
        if self.replicates < 2 or abs(self.mean) < 1e-12:  # less is rounding
            return 1.0
        return 2 * float(special.stdtr(freedom, -abs(self.mean) / error)) if error else 0.0

    def replicates_to_settle(self, tests: int) -> int | None:
        """With how many an effect of this size is as likely as not to get a verdict; None if 200 are too few."""
        more = (count for count in _SEED_COUNTS if count > self.replicates)
        return next((count for count in more if self._margin(count, LEVEL / tests) < abs(self.mean)), None)


def verdicts(estimates: Sequence[Estimate | None]) -> list[Verdict]:
    """By Holm's method: the chance of any false verdict among them is at most 5%."""
    found: list[Verdict] = ["unclear"] * len(estimates)
    ranked = sorted((each.p_value(), index, each.mean) for index, each in enumerate(estimates) if each)
    for rank, (p_value, index, mean) in enumerate(ranked):
        if p_value > LEVEL / (len(estimates) - rank):
            break
        found[index] = "helps" if mean > 0 else "hurts"
    return found
