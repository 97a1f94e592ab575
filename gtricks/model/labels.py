"""What logits mean, and labels as columns that can be fed to a model or spread over a graph."""

import torch
from torch import Tensor

from gtricks.data import Shapes


class Labels:
    """A label's *channels* are one-hot for classes, (p, 1 - p) for each yes/no target, and (value, 1) for each number.

    An unknown label has zeros, so a weighted sum of channels still stands for a label.
    """

    def __init__(self, shapes: Shapes) -> None:
        self.task, self.outputs = shapes.task, shapes.outputs
        self.positions = shapes.positions
        self._mean, self._scale = shapes.target_mean, shapes.target_scale
        self.width = shapes.outputs if self.task == "multiclass" else 2 * shapes.outputs

    def predictions(self, logits: Tensor) -> Tensor:
        """Values, probabilities, or a sequence's likeliest tokens."""
        if self.task == "sequence":
            return logits.view(len(logits), self.positions, -1).argmax(2).to(logits.dtype)
        return (
            logits
            if self.task == "regression"
            else logits.softmax(1)
            if self.task == "multiclass"
            else logits.sigmoid()
        )

    def standardized(self, y: Tensor) -> Tensor:
        """Targets as the model is trained on them, in float32."""
        if self.task == "sequence":
            tokens, y = self.outputs // self.positions, y[:, : self.positions]
            return y.masked_fill(y >= tokens, tokens - 2).float()
        return ((y - y.new_tensor(self._mean)) / y.new_tensor(self._scale) if self._mean else y).float()

    def in_own_units(self, predictions: Tensor) -> Tensor:
        return (
            predictions * predictions.new_tensor(self._scale) + predictions.new_tensor(self._mean)
            if self._mean
            else predictions
        )

    def of_predictions(self, predictions: Tensor) -> Tensor:
        if self.task == "multiclass":
            return predictions
        return torch.cat(
            [predictions, torch.ones_like(predictions) if self.task == "regression" else 1 - predictions], dim=1
        )

    def of_targets(self, y: Tensor) -> Tensor:
        if self.task == "multiclass":
            return (y == torch.arange(self.outputs, device=y.device)).to(y.dtype)
        return self.of_predictions(y).masked_fill(~self.known(y), 0)

    def known(self, y: Tensor) -> Tensor:
        """Which channels `y` has a label for."""
        return ~y.isnan().repeat(1, self.width // y.shape[1])

    def as_predictions(self, channels: Tensor, otherwise: Tensor) -> Tensor:
        """What a weighted sum of channels stands for; `otherwise` where it is empty."""
        if self.task == "multiclass":
            part, whole = channels, channels.sum(1, keepdim=True)
        else:
            part, rest = channels.chunk(2, dim=1)
            whole = rest if self.task == "regression" else part + rest
        return torch.where(whole > 0, part / whole, otherwise)
