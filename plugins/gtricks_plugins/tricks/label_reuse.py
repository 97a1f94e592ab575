from collections.abc import Callable
from typing import ClassVar

import torch
from pydantic import Field
from torch import nn

from gtricks.data import Batch
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Labels, Output, Setup


class LabelReuse(Trick):
    """Runs the model again with its own predictions in place of the labels that it was not shown.

    Only the last pass has gradients. In training, every pass has its own dropout and updates BatchNorm's statistics.
    Evaluation makes the same passes. It needs label_input, whose columns it fills.

    Paper: Bag of Tricks, arXiv:2103.13355.
    """

    phase: ClassVar[int] = 10  # inside label_input
    requires: ClassVar[tuple[str, ...]] = ("label_input",)

    passes: int = Field(1, ge=1, le=16)
    """How many passes follow the first."""

    def ranges(self) -> dict[str, Choices]:
        return {"passes": [1, 2]}

    @hookimpl
    def wrap_prediction(self, setup: Setup) -> nn.Module:
        setup.require_nodes()
        return Repeat(setup.labels, self.passes)


class Repeat(nn.Module):
    handles_padding = True

    def __init__(self, labels: Labels, passes: int) -> None:
        super().__init__()
        self.labels, self.passes = labels, passes

    def forward(self, predict: Callable[[Batch], Output], batch: Batch) -> Output:
        shown, revealed = batch.node["label_input"], self.labels.known(batch.node["revealed_labels"])
        for _ in range(self.passes):
            with torch.no_grad():
                guesses = self.labels.of_predictions(self.labels.predictions(predict(batch).logits))
            batch = batch.replace(node={**batch.node, "label_input": torch.where(revealed, shown, guesses)})
        return predict(batch)
