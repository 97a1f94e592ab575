from collections import defaultdict

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Model, Updater


class Muon(Trick):
    """Updates the layers' matrices with their momentum made orthogonal, which often needs several times fewer epochs.

    M = momentum * M + G;  O = NewtonSchulz(G + momentum * M)
    W = W - lr * (0.2 * sqrt(max(rows, columns)) * O + weight_decay * W)

    The factor gives AdamW's step size, so train.lr serves both. The encoder, the head, biases and norms stay with
    train.optimizer. A rate of 3e-3 with a weight decay of 0.1 is a good start.

    Paper: Jordan et al., 2024, Muon; scaled as by Liu et al., 2025, arXiv:2502.16982.
    """

    momentum: float = Field(0.95, ge=0, lt=1)
    """How much of the earlier gradients is kept."""
    rounds: int = Field(5, ge=1, le=20)
    """Of the Newton-Schulz iteration."""

    def ranges(self) -> dict[str, Choices]:
        return {"momentum": [0.8, 0.9, 0.95]}

    @hookimpl
    def update(self) -> Updater:
        return Orthogonal(self)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


class Orthogonal(Updater):
    def __init__(self, options: Muon) -> None:
        super().__init__()
        self.options, self._groups = options, list[list[nn.Parameter]]()

    def attach(self, model: nn.Module) -> list[nn.Parameter]:
        assert isinstance(model, Model)
        alike = defaultdict[torch.Size, list[nn.Parameter]](list)  # matrices of one shape are one product
        for module in model.network.body.modules():
            if isinstance(weight := getattr(module, "weight", None), nn.Parameter) and weight.dim() == 2:
                alike[_wide(weight).shape].append(weight)
        self._groups = list(alike.values())
        for index, (shape, group) in enumerate(alike.items()):
            self.register_buffer(f"momentum_{index}", group[0].new_zeros(len(group), *shape))
        return [weight for group in self._groups for weight in group]

    def forward(self, rate: float, weight_decay: float) -> None:
        share = self.options.momentum
        for group, momentum in zip(self._groups, self.buffers(), strict=True):
            grads = torch.stack([_wide(weight.grad) for weight in group if weight.grad is not None])
            steps = ops.orthogonalized(grads.add_(momentum.mul_(share).add_(grads), alpha=share), self.options.rounds)
            weights = list(map(_wide, group))
            torch._foreach_mul_(weights, 1 - rate * weight_decay)
            torch._foreach_add_(weights, steps.unbind(), alpha=-rate * 0.2 * steps.shape[2] ** 0.5)
