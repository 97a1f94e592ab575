from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Block, Encoding, RandomBlock, Setup


class FLAG(Trick):
    """Trains on node features that are pushed, in a few passes, the way that most raises the loss.

    delta is uniform in +-step_size;  each pass adds the gradients of loss(x + delta) / passes
    between passes: delta = delta + step_size * sign(gradient of delta)

    x is the numeric features if the nodes have no others, and else the encoder's output. With a radius, delta starts
    uniform in +-radius / sqrt(columns), and each row is kept within that L2 distance.

    Paper: Kong et al., 2022, arXiv:2010.09891.
    """

    local = True

    passes: int = Field(3, ge=1, le=16)
    """A step takes this many times as long."""
    step_size: float = Field(1e-3, gt=0)
    """How far each element moves in a pass."""
    radius: float | None = Field(None, gt=0)
    """The longest that a node's delta may be."""

    def ranges(self) -> dict[str, Choices]:
        return {"step_size": Range(low=1e-4, high=3e-2, log=True)}

    @hookimpl
    def encode_nodes(self, setup: Setup) -> Encoding | None:
        return None if _numeric(setup) else Encoding(Delta(setup.hidden))

    @hookimpl
    def wrap_step(self, setup: Setup) -> nn.Module:
        return Ascent(self, "values", setup.data.node.values) if _numeric(setup) else Ascent(self, "flag", setup.hidden)


def _numeric(setup: Setup) -> bool:
    return bool(setup.data.node.values) and not setup.data.node.codes


def _zeros(edges: ops.Edges, width: int) -> Tensor:
    return torch.zeros(edges.num_sources, width, device=edges.source.device)


class Delta(Block):
    fusable = handles_padding = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, batch: Batch) -> Tensor:
        return batch.node["flag"] if "flag" in batch.node else ops.each_call(_zeros, batch.edges, self.width)


class Ascent(RandomBlock):
    handles_padding = True

    def __init__(self, options: FLAG, field: str, width: int) -> None:
        super().__init__()
        self.options, self.field, self.width = options, field, width

    def forward(self, step: Any, batch: Batch, weight: float) -> Tensor:
        passes, size, radius = self.options.passes, self.options.step_size, self.options.radius
        uniform = ops.hashed(self.next_key(), batch.num_nodes * self.width, batch.y.device).view(-1, self.width) / 2**23
        delta, losses = (uniform - 1) * (size if radius is None else radius / self.width**0.5), []
        for _ in range(passes):
            moved = batch.node.get(self.field, 0) + delta.requires_grad_()
            losses.append(step(batch.replace(node={**batch.node, self.field: moved}), weight / passes))
            assert delta.grad is not None
            delta = delta.detach() + size * delta.grad.sign()
            if radius is not None:
                delta = F.normalize(delta) * delta.norm(dim=1, keepdim=True).clamp(max=radius)
        return torch.stack(losses).mean()
