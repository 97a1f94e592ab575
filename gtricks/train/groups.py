"""A validation score that the choice of epoch does not flatter, and how much it owes to the luck of the rows.

The rows are dealt into groups. The even groups pick the epoch that the odd ones score, and the reverse. Leaving out one
group at a time (a jackknife) then shows how the score would vary with other rows.
"""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gtricks.train.problem import Problem

MOST_GROUPS = 40


@dataclass(frozen=True, eq=False)
class Groups:
    members: Tensor  # each validation row's group
    count: int  # 0 if the rows are too few

    def halves(self) -> list[Tensor]:
        return [self.members % 2 == half for half in range(2)] if self.count else []

    def samples(self, score: Callable[[int, Tensor], float | None]) -> list[float]:
        """One for each group. Their mean is the score, and they vary as independent measurements of it would.

        `score(half, rows)` scores those rows at the epoch that that half picked.
        """

        def crossed(half: int, without: int = -1) -> float:
            value = score(1 - half, (self.members % 2 == half) & (self.members != without))
            assert value is not None
            return value

        whole, samples = [crossed(half) for half in range(2)], [0.0] * self.count
        for half in range(2):
            own = range(half, self.count, 2)
            left = [crossed(half, group) for group in own]
            for group, value in zip(own, left, strict=True):
                samples[group] = statistics.fmean(whole) + (len(own) - 1) * (statistics.fmean(left) - value)
        return samples


def deal_groups(problem: Problem) -> list[Groups]:
    """For each split. A row is in the same group in all of them, so that shared rows do not count as new evidence."""
    data, task = problem.data, problem.task
    validating = torch.cat([split.val for split in data.splits]).unique()
    units = torch.arange(len(data.y))
    if problem.unfitted.given.level == "node" and len(data.graphs.owners[validating].unique()) >= MOST_GROUPS // 2:
        units = data.graphs.owners  # the nodes of one graph are right or wrong together
    distinct, owner = units[validating].unique(return_inverse=True)
    count = min(MOST_GROUPS, len(distinct) // 2 * 2)
    order = torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0))
    if task.metric.needs_both_classes:  # spread the rarer class evenly
        positives = torch.zeros(len(distinct)).index_add_(0, owner, (data.y[validating] == 1).sum(1).float())
        order = order[positives[order].clamp(max=1).argsort(stable=True)]
    group = torch.zeros(len(data.y), dtype=torch.long).index_copy_(
        0, validating, order.argsort()[owner] % max(count, 1)
    )
    usable = count >= 4 and all(
        task.scorable(data.y[rows[(group[rows] % 2 == left % 2) & (group[rows] != left)]])
        for rows in (data.splits[index].val for index in problem.splits_used)
        for left in range(count)
    )
    return [Groups(group[split.val], count * usable) for split in data.splits]
