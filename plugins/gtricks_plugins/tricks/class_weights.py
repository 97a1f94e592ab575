from typing import Literal

import torch
from torch import Tensor, nn

from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Setup


class ClassWeights(Trick):
    """Weighs each example's loss by how rare its class is in the batch.

    complement: w_c = (n - n_c) / n;  inverse: w_c = n / (n_c * classes present)
    classes: loss = sum of w z / sum of w;  yes/no targets: loss = sum of w z / n

    n counts a target's known labels in the batch. If they are all of one class, the weights are 1. It pushes the
    predicted probabilities towards rare classes, so they are no longer calibrated.

    Paper: Dwivedi et al., arXiv:2003.00982; as in GNN+, arXiv:2502.09263.
    """

    phase = 10  # after the tricks that reshape the loss

    kind: Literal["complement", "inverse"] = "complement"
    """With inverse, every class in the batch counts equally."""

    def ranges(self) -> dict[str, Choices]:
        return {"kind": ["complement", "inverse"]}

    @hookimpl
    def transform_loss(self, setup: Setup) -> nn.Module:
        setup.require_classes()
        yes_no = setup.data.task in ("binary", "multilabel")
        return Weighted(2 if yes_no else setup.data.outputs // setup.data.positions, self.kind, not yes_no)


class Weighted(nn.Module):
    handles_padding = True

    def __init__(self, classes: int, kind: str, rescales: bool) -> None:
        super().__init__()
        self.classes, self.kind, self.rescales = classes, kind, rescales

    def forward(self, losses: Tensor, y: Tensor, known: Tensor) -> Tensor:
        counts = losses.new_zeros(self.classes, y.shape[1]).scatter_add_(0, y.long(), known.to(losses.dtype))
        total, own = counts.sum(0).clamp(min=1), counts.gather(0, y.long()).clamp(min=1)
        weights = 1 - own / total if self.kind == "complement" else total / own / (counts > 0).sum(0).clamp(min=1)
        weights = torch.where(own == total, 1.0, weights) * known
        return losses * (weights * total / weights.sum(0).clamp(min=1e-12) if self.rescales else weights)
