from pydantic import Field

from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Dropout


class InputDropout(Trick):
    """Zeroes a random share of the node features in training.

    x = x * keep / (1 - rate), where keep is 0 with probability rate

    It also acts on the columns that label_input adds, and on the embedding of categorical features.

    Paper: Bag of Tricks, arXiv:2103.13355.
    """

    local = True

    rate: float = Field(0.1, ge=0, lt=1)
    """The share that is zeroed."""

    def ranges(self) -> dict[str, Choices]:
        return {"rate": Range(low=0.0, high=0.7)}

    @hookimpl
    def transform_features(self) -> Dropout:
        return Dropout(self.rate)
