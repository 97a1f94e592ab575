"""Short cycles."""

import torch
from torch import Tensor

from gtricks.ops.edges import Edges
from gtricks.ops.kernels.cycles import count_cycles


def cycle_counts(edges: Edges, longest: int, most_steps: int) -> Tensor | None:
    """[num_edges, longest - 2]: the simple directed cycles of 3, 4, ... edges through each. It works on the host.

    None if finding them takes more than `most_steps`.
    """
    counts, budget = torch.zeros(len(edges), longest - 2), torch.tensor([most_steps])
    count_cycles(1, *edges.index[:2], torch.empty(longest, dtype=torch.long), budget, counts)
    return counts if budget >= 0 else None
