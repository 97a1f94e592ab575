from typing import ClassVar

from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Labels, Setup


class LabelPropagation(Trick):
    """Spreads the training labels over the graph, and mixes them into the final prediction.

    Y = alpha S Y + (1 - alpha) Y0, steps times, where Y0 holds the training labels and S = D^-1/2 A D^-1/2
    prediction = (1 - mix) * model + mix * Y, rescaled to sum to 1

    A node that no label reaches keeps the model's prediction. Training and the choice of epoch are not affected.

    Paper: Zhou et al., 2004, Learning with Local and Global Consistency; as in Bag of Tricks, arXiv:2103.13355.
    """

    phase: ClassVar[int] = 10  # after correct_and_smooth, which corrects the model's own errors

    alpha: float = Field(0.9, gt=0, lt=1)
    """How far labels travel."""
    steps: int = Field(50, ge=1, le=1000)
    """How many times they are spread."""
    mix: float = Field(0.5, gt=0, le=1)
    """The share of the spread labels; 1 is label propagation alone."""

    def ranges(self) -> dict[str, Choices]:
        return {"alpha": Range(low=0.5, high=0.99), "mix": Range(low=0.05, high=1.0)}

    @hookimpl
    def refine(self, setup: Setup) -> nn.Module:
        setup.require_nodes()
        return Spread(setup.labels, self)


class Spread(nn.Module):
    handles_padding = True

    def __init__(self, labels: Labels, options: LabelPropagation) -> None:
        super().__init__()
        self.labels, self.options = labels, options

    def forward(self, predictions: Tensor, batch: Batch) -> Tensor:
        labels, options = self.labels, self.options
        spread = ops.diffuse(
            labels.of_targets(batch.y), batch.edges.normalized(loops=False), options.alpha, options.steps
        )
        return labels.as_predictions(labels.of_predictions(predictions).lerp(spread, options.mix), predictions)
