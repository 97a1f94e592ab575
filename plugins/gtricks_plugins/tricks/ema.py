import contextlib
from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Updater


class MovingAverage(Trick):
    """Validates and keeps a moving average of the weights instead of the last ones.

    average = d * average + (1 - d) * weights, after each step t, with d = min(decay, (1 + t) / (10 + t))

    Running statistics, such as BatchNorm's, are averaged too. Training itself is not affected.

    Paper: Polyak and Juditsky, 1992, Acceleration of Stochastic Approximation by Averaging.
    """

    phase = 10  # after the tricks that change the weights

    decay: float = Field(0.99, gt=0, lt=1)
    """The average reaches back about 1 / (1 - decay) steps."""

    def ranges(self) -> dict[str, Choices]:
        return {"decay": [0.9, 0.99, 0.999]}

    @hookimpl
    def update(self) -> Updater:
        return Average(self.decay)


class Average(Updater):
    average: Tensor
    steps: Tensor

    def __init__(self, decay: float) -> None:
        super().__init__()
        self.decay, self._tensors = decay, list[Tensor]()

    def attach(self, model: nn.Module) -> tuple[()]:
        self._tensors = [each for each in model.state_dict(keep_vars=True).values() if each.is_floating_point()]
        self.register_buffer("average", self._current())
        self.register_buffer("steps", self.average.new_zeros(()))
        return ()

    def _current(self) -> Tensor:
        return torch.cat([each.detach().flatten() for each in self._tensors])

    @torch.no_grad()
    def _load(self, values: Tensor) -> None:
        for tensor, part in zip(self._tensors, values.split([each.numel() for each in self._tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))

    def forward(self, rate: float, weight_decay: float) -> None:
        self.steps += 1
        self.average.lerp_(self._current(), 1 - ((1 + self.steps) / (10 + self.steps)).clamp(max=self.decay))

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        trained = self._current() if self._tensors else None  # a model that was only loaded has no average
        if trained is not None:
            self._load(self.average)
        try:
            yield
        finally:
            if trained is not None:
                self._load(trained)
