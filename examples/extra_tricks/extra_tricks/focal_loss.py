from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks.hooks import Trick, hookimpl
from gtricks.model import Setup


class FocalLoss(Trick):
    """Turns down the loss of examples that are already classified well.

    loss = -(1 - p)^gamma * log p, where p is the probability given to the true class

    Lin et al. 2017, arXiv:1708.02002, without the class weights alpha.
    """

    phase: ClassVar[int] = -10  # p is recovered from the cross-entropy, so no other transform may come first

    gamma: float = Field(2.0, ge=0)
    """How strongly easy examples are turned down; 0 gives the cross-entropy."""

    @hookimpl
    def transform_loss(self, setup: Setup) -> nn.Module:
        setup.require_classes()
        return Focus(self.gamma)


class Focus(nn.Module):
    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, losses: Tensor) -> Tensor:
        miss = (-torch.expm1(-losses)).clamp(min=1e-12)  # at 0, a power below 1 has no finite gradient
        return miss**self.gamma * losses
