import torch
from torch import nn

from gtricks.hooks import Trick, hookimpl
from gtricks.model import SharedNeighbors, Site


class ResourceAllocation(Trick):
    """Tells the head how much would pass from one end of a link to the other through shared neighbours.

    s_uv = sum over the nodes w next to both u and v of 1 / d_w
    head input = h_u * h_v + Linear(s_uv)

    Neighbours are those of the training edges, either way round and without weights.

    Paper: Zhou, Lu and Zhang, 2009, arXiv:0901.0553.
    """

    @hookimpl
    def encode_rows(self, site: Site) -> nn.Module:
        site.setup.require_links()
        return SharedNeighbors(site.width, torch.reciprocal)
