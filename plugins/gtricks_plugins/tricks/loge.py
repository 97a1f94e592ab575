import math

from pydantic import Field
from torch import Tensor, nn

from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Setup


class Loge(Trick):
    """Takes the logarithm of each example's loss, so that outliers and wrong labels pull less.

    loss = mean of log(epsilon + z) - log(epsilon), where z is one example's cross-entropy

    Paper: Bag of Tricks, arXiv:2103.13355.
    """

    epsilon: float = Field(1 - math.log(2), gt=0)
    """The default, 1 - ln 2, makes the loss straightest at the decision boundary."""

    def ranges(self) -> dict[str, Choices]:
        return {"epsilon": Range(low=0.1, high=1.0, log=True)}

    @hookimpl
    def transform_loss(self, setup: Setup) -> nn.Module:
        setup.require_classes()
        return Logarithm(self.epsilon)


class Logarithm(nn.Module):
    handles_padding = True

    def __init__(self, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon

    def forward(self, losses: Tensor) -> Tensor:
        return (losses / self.epsilon).log1p()
