"""Seeded splits. They do not depend on the training seed."""

import random
from collections import defaultdict
from collections.abc import Hashable, Sequence

import torch

from gtricks.data.dataset import Split


def grouped_split(groups: Sequence[Hashable], seed: int = 0, held_out: float = 0.1) -> Split:
    """Whole groups, such as scaffolds, go to one side: about `held_out` of the rows each to validation and test.

    A group that would fill over half of such a part goes to training, so that neither score rests on one group.
    """
    rows = defaultdict(list)
    for row, group in enumerate(groups):
        rows[group].append(row)
    members, room = list(rows.values()), round(held_out * len(groups))
    random.Random(seed).shuffle(members)
    parts: list[list[int]] = [[], [], []]
    for whole in members:
        fitting = [part for part in parts[1:] if len(part) + len(whole) <= room and len(whole) <= max(1, room / 2)]
        min(fitting or parts[:1], key=len).extend(whole)
    return Split(*(torch.tensor(sorted(part), dtype=torch.long) for part in parts))


def stratified_split(classes: torch.Tensor, seed: int = 0, held_out: float = 0.2) -> Split:
    """About `held_out` of each class each to validation and test."""
    order = torch.randperm(len(classes), generator=torch.Generator().manual_seed(seed))
    parts = []
    for kind in classes.unique():
        rows = order[classes[order] == kind]
        count = round(held_out * len(rows))
        parts.append(rows.split([len(rows) - 2 * count, count, count]))
    return Split(*(torch.cat(part).sort().values for part in zip(*parts, strict=True)))
