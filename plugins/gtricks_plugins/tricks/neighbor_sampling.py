from collections.abc import Iterator
from typing import Annotated, Any

import torch
from pydantic import Field

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Sampler, Setup, Share

_NEAREST, _FURTHER = (15, 10), 5  # the fan-outs unless set


class NeighborSampling(Trick):
    """Trains each step on a few labelled nodes and a random sample of their neighbours, so a graph of any size fits.

    From the step's nodes outwards, each node that is reached keeps at most that hop's fan-out of its entering edges.
    They are weighted by degree / fan-out, and degrees are those of the whole graph, so sums are right on average.
    Evaluation is never sampled: it is exact, and on a large graph goes layer by layer.

    Each layer computes only the nodes that the next one reads. With a trick that needs every node's result, such as
    label_reuse or ncontrast, all layers compute the whole sample, which costs several times as much.

    Paper: Hamilton, Ying and Leskovec, 2017, arXiv:1706.02216.
    """

    fanout: Annotated[int, Field(ge=ops.ALL)] | list[Annotated[int, Field(ge=ops.ALL)]] | None = None
    """For every hop, or one for each layer, the nearest hop first; -1 keeps all. Unless set: 15, 10, then 5."""
    batch_size: int = Field(1024, ge=1)
    """Labelled nodes in a step."""

    def _fanouts(self, layers: int) -> list[int]:
        if self.fanout is None:
            return [*_NEAREST, *[_FURTHER] * layers][:layers]
        return self.fanout if isinstance(self.fanout, list) else [self.fanout] * layers

    def smaller(self, layers: int) -> dict[str, Any]:
        if self.batch_size > 128:
            return {"batch_size": self.batch_size // 2}
        return {"fanout": [_NEAREST[0] if each == ops.ALL else max(1, each * 2 // 3) for each in self._fanouts(layers)]}

    @hookimpl
    def sample_batches(self, setup: Setup) -> Sampler:
        setup.require_nodes()
        layers, fanouts = setup.backbone.layers, self._fanouts(setup.backbone.layers)
        if len(fanouts) != layers:
            raise Refusal(
                f"its fanout lists {len(fanouts)} hops for {layers} layers; list one for each, or give one number"
            )
        return Neighbors(
            fanouts if setup.backbone.uses_edges or not setup.by_hops else [0] * layers, self.batch_size, setup.by_hops
        )


class Neighbors(Sampler):
    def __init__(self, fanouts: list[int], batch_size: int, by_hops: bool) -> None:
        super().__init__()
        self.fanouts, self.batch_size, self.by_hops = fanouts, batch_size, by_hops

    def count(self, labelled: int, share: Share) -> int:
        return -(-labelled // self.batch_size)

    def forward(self, whole: Batch, generator: torch.Generator, share: Share) -> Iterator[Batch]:
        around, labelled = whole.edges.derived(ops.Neighborhoods), (~whole.y.isnan()).any(1).nonzero()[:, 0].cpu()
        order, key = (
            torch.randperm(len(labelled), generator=generator),
            int(torch.randint(2**62, (), generator=generator)),
        )
        for step, seeds in enumerate(labelled[order].split(self.batch_size)):
            own = seeds[share.rank :: share.size]
            sample = around.sample(own if len(own) else seeds[:1], self.fanouts, ops.derive_key(key, step))
            edges, hops = around.edges_of(sample)
            batch = whole.part(sample.nodes, sample.edges, edges)
            y = batch.y[: sample.node_ends[0] if self.by_hops else None].clone()
            y[len(own) :] = torch.nan
            yield batch.replace(y=y, context=batch.y, hops=hops if self.by_hops else ())
