from pydantic import Field
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.hooks import Trick, hookimpl
from gtricks.model import Site


class DropPath(Trick):
    """Stochastic depth: in training, each graph skips layers at random. Layers that change the width always run.

    h = h + b / p * (layer(h) - h), with b ~ Bernoulli(p) for each graph and p = 1 - rate * l / L in layer l of L

    Huang et al. 2016, arXiv:1603.09382, which multiplies by p in evaluation instead of dividing in training.
    """

    rate: float = Field(0.2, ge=0, lt=1)
    """The chance of skipping the last layer; it rises linearly with depth."""

    @hookimpl
    def wrap_layer(self, site: Site) -> nn.Module | None:
        if site.in_width != site.width or site.is_output:
            return None
        return DropUpdate(1 - self.rate * (site.layer + 1) / site.setup.backbone.layers)


class DropUpdate(nn.Module):
    def __init__(self, survival: float) -> None:
        super().__init__()
        self.survival = survival

    def forward(self, layer, x: Tensor, e: Tensor | None, batch: Batch) -> tuple[Tensor, Tensor | None]:
        new_x, new_e = layer(x, e, batch)
        if not self.training:
            return new_x, new_e
        gate = (x.new_empty(batch.num_graphs, 1).bernoulli_(self.survival) / self.survival)[batch.members.target]
        if e is not None and new_e is not e:
            new_e = e + gate[batch.edges.target] * (new_e - e)
        return x + gate * (new_x - x), new_e
