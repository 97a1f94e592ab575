from pydantic import Field
from torch import Tensor

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Encoding, RandomBlock


class RandomFeatures(Trick):
    """Gives each node a random number, by which a model can tell apart nodes that look alike.

    h_v = Encoder(x_v) || r_v, with r uniform in [0, 1) and drawn anew at every pass

    Evaluation draws too, so an answer depends a little on what else is in the input. The same input and model always
    give the same answers.

    Paper: Sato, Yamada and Kashima, 2021, arXiv:2002.03155.
    """

    local = True
    breaks = ("evaluation", "independence", "locality", "node_order")

    width: int = Field(1, ge=1)
    """How many of the hidden columns are random."""

    def ranges(self) -> dict[str, Choices]:
        return {"width": [1, 2, 4]}

    @hookimpl
    def encode_nodes(self) -> Encoding:
        return Encoding(Noise(self.width), self.width)


class Noise(RandomBlock):
    fusable = handles_padding = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def _drawn(self, edges: ops.Edges) -> Tensor:
        return (
            ops.hashed(self.next_key(), edges.num_sources * self.width, edges.source.device).view(-1, self.width)
            / 2**24
        )

    def forward(self, batch: Batch) -> Tensor:
        return ops.each_call(self._drawn, batch.edges)
