from typing import Literal

from torch import Tensor, nn

from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import Setup

LARGEST_EXPONENT = 20.0


class RobustLoss(Trick):
    """Replaces cross-entropy by the Savage, sigmoid or exponential loss.

    savage: (1 - exp(-z))^2;  sigmoid: 1 - exp(-z);  exponential: exp(z) - 1

    z is one example's cross-entropy, and the mean is taken afterwards. The first two are bounded, so a wrong label
    costs little. The exponential is the opposite; beyond z = 20 it goes on as a straight line, to stay finite. It
    cannot be combined with loge, which is the fourth loss of this family.

    Paper: Bag of Tricks, arXiv:2103.13355.
    """

    kind: Literal["savage", "sigmoid", "exponential"] = "savage"
    """Which of the three."""

    def ranges(self) -> dict[str, Choices]:
        return {"kind": ["savage", "sigmoid"]}

    @hookimpl
    def transform_loss(self, setup: Setup) -> nn.Module:
        setup.require_classes()
        if setup.has("loge"):
            raise Refusal("loge replaces the same loss")
        return Reshaped(self.kind)


class Reshaped(nn.Module):
    handles_padding = True

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, losses: Tensor) -> Tensor:
        if self.kind == "exponential":
            capped = losses.clamp(max=LARGEST_EXPONENT)
            return capped.expm1() + (losses - capped) * capped.exp()
        bounded = -(-losses).expm1()
        return bounded.square() if self.kind == "savage" else bounded
