import functools
from typing import Literal

import torch
from torch import Tensor

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import Block, Encoding, Setup


class JumpingKnowledge(Trick):
    """Lets the head read the node states of every layer, not only of the last.

    h = h^1 + ... + h^L, or their elementwise maximum, or all of them side by side

    Paper: Xu et al., 2018, arXiv:1806.03536; the sum is tunedGNN's form, arXiv:2406.08993.
    """

    local = True

    mode: Literal["sum", "max", "concat"] = "sum"
    """How the layers' states are joined."""

    def ranges(self) -> dict[str, Choices]:
        return {"mode": ["sum", "max", "concat"]}

    @hookimpl
    def readout(self, setup: Setup) -> Encoding:
        if setup.backbone.layers == 1:
            raise Refusal("there is only one layer")
        return Encoding(Join(self.mode), setup.hidden * setup.backbone.layers if self.mode == "concat" else None)


class Join(Block):
    handles_padding = True

    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode, self.fusable = mode, mode != "max"

    def forward(self, states: list[Tensor], batch: Batch) -> Tensor:
        if self.mode == "concat":
            return ops.concat(*states)
        return functools.reduce(ops.add, states) if self.mode == "sum" else torch.stack(states).amax(0)
