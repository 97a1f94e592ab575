import torch

from gtricks.data import Graphs
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Setup


class SymmetricAttention(Trick):
    """Scales attention by the degrees of both ends, so that uniform attention is exactly a GCN.

    h'_v = sqrt(d_v) * sum over u->v of attention_uv z_u / sqrt(d_u)

    d counts a node's neighbours and the node itself, in the whole graph whatever drop_edge removes. As in the authors'
    code, the attention score reads the scaled z_u.

    Paper: Bag of Tricks, arXiv:2103.13355.
    """

    @hookimpl
    def check(self, setup: Setup) -> None:
        if not setup.backbone.attends:
            raise Refusal("this backbone has no attention")

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        degree = graphs.edges.total(graphs.edges.apart_from_loops(torch.float32)) + 1
        return graphs.with_fields({"attention_scale": degree.rsqrt()[:, None]})
