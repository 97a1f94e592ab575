import torch
from torch import nn

from gtricks.hooks import Trick, hookimpl
from gtricks.model import SharedNeighbors, Site


class AdamicAdar(Trick):
    """Tells the head which neighbours the ends of a link share, counting those with few others more.

    s_uv = sum over the nodes w next to both u and v of 1 / ln(d_w), or of 1 where d_w is 1
    head input = h_u * h_v + Linear(s_uv)

    Neighbours are those of the training edges, either way round and without weights.

    Paper: Adamic and Adar, 2003, Friends and Neighbors on the Web.
    """

    @hookimpl
    def encode_rows(self, site: Site) -> nn.Module:
        site.setup.require_links()
        return SharedNeighbors(site.width, _worth)


def _worth(degree: torch.Tensor) -> torch.Tensor:
    return torch.where(degree > 1, 1 / degree.log(), 1.0)
