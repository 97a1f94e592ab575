from collections.abc import Iterator
from typing import Any

import torch
from pydantic import Field

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Trick, hookimpl
from gtricks.model import Sampler, Setup, Share


class Partition(Trick):
    """Deals the nodes into random parts in each epoch, and trains each step on one part and the edges within it.

    Only one edge in `parts` is seen in an epoch, and degrees are those within the part. So it suits dense graphs and
    deep models, where neighbor_sampling would reach most of the graph. Evaluation is on the whole graph. With several
    processes, each takes a part of its own in every step.

    Paper: Li et al., 2020, DeeperGCN, arXiv:2006.07739; as in tunedGNN, arXiv:2406.08993.
    """

    parts: int = Field(4, ge=2, le=10**5)
    """A step's memory falls with their number."""

    def smaller(self, layers: int) -> dict[str, Any]:
        return {"parts": 2 * self.parts}

    @hookimpl
    def sample_batches(self, setup: Setup) -> Sampler:
        setup.require_nodes()
        return Parts(self.parts)


class Parts(Sampler):
    def __init__(self, parts: int) -> None:
        super().__init__()
        self.parts = parts

    def count(self, labelled: int, share: Share) -> int:
        return -(-min(self.parts, labelled) // share.size)

    def forward(self, whole: Batch, generator: torch.Generator, share: Share) -> Iterator[Batch]:
        around, labelled = whole.edges.derived(ops.Neighborhoods), (~whole.y.isnan()).any(1).cpu()
        order, count = torch.randperm(whole.num_nodes, generator=generator), min(self.parts, int(labelled.sum()))
        order = order[(~labelled[order]).argsort(stable=True)]  # so that every part has labels
        for part in range(share.rank, self.count(count, share) * share.size, share.size):
            nodes = order[part % count :: count].sort().values
            edges, numbers = around.induced(nodes)
            batch = whole.part(nodes, numbers, edges)
            yield batch if part < count else batch.replace(y=torch.full_like(batch.y, torch.nan))
