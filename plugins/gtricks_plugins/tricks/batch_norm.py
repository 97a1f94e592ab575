from pydantic import Field

from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import BatchNorm, Site


class BatchNormalization(Trick):
    """Normalises each channel over the nodes, or the edges, of a batch.

    y = weight * (x - mean) / sqrt(var + 1e-5) + bias

    Evaluation, and training on a single row, use the running statistics. Other tricks that want a norm inside
    themselves, such as ffn, get this one. On gin, whose convolution ends in an MLP, GNN+ keeps only those inner norms;
    so by default the one after the convolution is there only if the layer would have none otherwise.

    Paper: Ioffe and Szegedy, 2015, arXiv:1502.03167; placed as in GNN+, arXiv:2502.09263.
    """

    local = True

    momentum: float = Field(0.1, gt=0, le=1)
    """How far each step moves the running statistics."""
    after_convolution: bool | None = None
    """Whether the convolution's result is normalised. Unless set: yes, but for gin as described."""
    last_layer: bool = True
    """Whether the last of several layers has norms. Sum pooling adds their batch noise up over a graph's nodes."""

    def ranges(self) -> dict[str, Choices]:
        return {"momentum": Range(low=0.01, high=0.3, log=True)}

    @hookimpl
    def norm_slot(self, site: Site) -> BatchNorm | None:
        if not self.last_layer and 0 < site.layer == site.setup.backbone.layers - 1:
            return None
        wanted = self.after_convolution
        if wanted is None:
            wanted = not (site.setup.backbone.ends_in_mlp and site.inner_norms)
        return BatchNorm(site.width, site.rows, self.momentum) if wanted or site.inner else None
