from pydantic import Field

from gtricks.hooks import Trick, hookimpl
from gtricks.model import LayerNorm, Site


class LayerNormalization(Trick):
    """Normalises each node, or edge, over its own channels.

    y = weight * (x - mean) / sqrt(var + eps) + bias

    Rows do not affect each other. Other tricks that want a norm inside themselves, such as ffn, get this one.

    Paper: Ba, Kiros and Hinton, 2016, arXiv:1607.06450; placed as in tunedGNN, arXiv:2406.08993.
    """

    local = True

    eps: float = Field(1e-5, gt=0)
    """Keeps the division finite."""

    @hookimpl
    def norm_slot(self, site: Site) -> LayerNorm:
        return LayerNorm(site.width, self.eps)
