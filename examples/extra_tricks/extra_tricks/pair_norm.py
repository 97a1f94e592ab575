from pydantic import Field
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.hooks import Trick, hookimpl
from gtricks.model import Block, Site


class PairNorm(Trick):
    """Centres and rescales each graph's node states after each layer, against oversmoothing.

    c_i = h_i - mean_j h_j;  h_i = scale * c_i / sqrt(mean_j |c_j|^2 + epsilon), with j over the nodes of i's graph

    Zhao and Akoglu 2020, arXiv:1909.12223.
    """

    scale: float = Field(1.0, gt=0)
    """The root mean square length of a graph's node states."""
    epsilon: float = Field(1e-6, gt=0)
    """Keeps the result finite where all of a graph's states are equal."""

    @hookimpl
    def after_slot(self, site: Site) -> nn.Module | None:  # norm_slot is exclusive, and would clash with batch_norm
        return CentreAndScale(self.scale, self.epsilon) if site.rows == "node" else None


class CentreAndScale(Block):
    def __init__(self, scale: float, epsilon: float) -> None:
        super().__init__()
        self.scale, self.epsilon = scale, epsilon

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        members = batch.members
        sizes = members.total(x.new_ones(len(x), 1)).clamp(min=1)
        centred = x - (members.total(x) / sizes)[members.target]
        spread = members.total(centred.square().sum(1, keepdim=True)) / sizes
        return self.scale * centred * (spread + self.epsilon).rsqrt()[members.target]
