"""The base of modules that take part in the update of the weights."""

import contextlib
from collections.abc import Sequence
from typing import Any

from torch import nn


class Updater(nn.Module):
    """The core calls `forward(rate, weight_decay)` without gradients, after clipping and its own update.

    Keep the model's tensors in a list or tuple: as attributes they would be saved as this module's own.
    """

    handles_padding = True

    def attach(self, model: nn.Module) -> Sequence[nn.Parameter]:
        """Called once the model is built and on its device. Returns the parameters that only this module updates."""
        return ()

    def evaluating(self) -> contextlib.AbstractContextManager[Any]:
        """Within it, the model has the weights that are to be validated and kept."""
        return contextlib.nullcontext()
