import torch
from torch import nn

from gtricks.hooks import Trick, hookimpl
from gtricks.model import SharedNeighbors, Site


class CommonNeighbors(Trick):
    """Tells the head how many neighbours the two ends of a link share.

    s_uv = the number of nodes w next to both u and v
    head input = h_u * h_v + Linear(s_uv)

    Neighbours are those of the training edges, either way round and without weights.

    Paper: Liben-Nowell and Kleinberg, 2007, The Link-Prediction Problem for Social Networks.
    """

    @hookimpl
    def encode_rows(self, site: Site) -> nn.Module:
        site.setup.require_links()
        return SharedNeighbors(site.width, torch.ones_like)
