from pydantic import Field

from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Dropout


class RandomDropout(Trick):
    """Zeroes a random share of each layer's activations in training.

    y = x * keep / (1 - rate), where keep is 0 with probability rate

    One rate serves everywhere: ffn and the mlp head get their dropout from here.

    Paper: Srivastava et al., 2014, JMLR 15; placed as in GNN+, arXiv:2502.09263.
    """

    local = True

    rate: float = Field(0.1, ge=0, lt=1)
    """The share that is zeroed."""

    def ranges(self) -> dict[str, Choices]:
        return {"rate": Range(low=0.0, high=0.7)}

    @hookimpl
    def dropout_slot(self) -> Dropout:
        return Dropout(self.rate)
