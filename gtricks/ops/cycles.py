"""Short cycles."""

import torch
from torch import Tensor

from gtricks.ops.edges import Edges
from gtricks.ops.kernels.cycles import count_cycles

MOST_STEPS, STEPS_FOR_AN_EDGE = 10**9, 10**3  # of the search: some seconds, and more for a large data set


def cycle_counts(edges: Edges, longest: int) -> Tensor | None:
    """[num_edges, longest - 2]: the simple directed cycles of 3, 4, ... edges through each. It works on the host.

    None if the graph has too many paths to follow.
    """
    counts, budget = torch.zeros(len(edges), longest - 2), torch.tensor([MOST_STEPS + STEPS_FOR_AN_EDGE * len(edges)])
    count_cycles(1, *edges.index[:2], torch.empty(longest, dtype=torch.long), budget, counts)
    return counts if budget >= 0 else None
