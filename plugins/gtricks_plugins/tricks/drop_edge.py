from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import RandomBlock, Setup, States


class DropEdge(Trick):
    """Hides a random share of the edges from each layer in training.

    Every layer drops each directed edge with probability rate, and nothing is rescaled. Degrees and softmaxes are those
    of the edges that remain. The loops that gat adds are dropped like any edge; those of gcn stay.

    Paper: Rong et al., 2020, arXiv:1907.10903; by layer as in Bag of Tricks, arXiv:2103.13355.
    """

    local = True

    rate: float = Field(0.1, ge=0, lt=1)
    """The share that is dropped."""

    def ranges(self) -> dict[str, Choices]:
        return {"rate": Range(low=0.0, high=0.6)}

    @hookimpl
    def check(self, setup: Setup) -> None:
        setup.require_edges()

    @hookimpl
    def wrap_layer(self) -> nn.Module:
        return EdgeDropper(self.rate)


class EdgeDropper(RandomBlock):
    fusable = handles_padding = True

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def _kept(self, count: int, device: torch.device) -> Tensor:
        return ops.epilogue(torch.ones(count, 1, device=device), drop=ops.Drop(self.rate, self.next_key()))[:, 0].sign()

    def _thinned(self, edges: ops.Edges) -> ops.Edges:
        weight, loops = (self._kept(count, edges.source.device) for count in (len(edges), edges.num_nodes))
        return edges.weighted(weight if edges.weight is None else weight * edges.weight, loops)

    def forward(self, layer: Callable[..., States], x: Tensor, e: Tensor | None, batch: Batch) -> States:
        return layer(x, e, batch.replace(edges=ops.each_call(self._thinned, batch.edges)) if self.training else batch)
