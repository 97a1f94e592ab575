from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone, Block, Site, States


class GraphSAGE(Backbone):
    """GraphSAGE: a node's own state beside the mean of its neighbours'.

    h'_v = h_v W_own + (mean over u->v of h_u) W + b

    Paper: Hamilton, Ying and Leskovec, 2017, arXiv:1706.02216.
    """

    local = takes_hops = True

    def convolution(self, site: Site) -> nn.Module:
        return SAGEConvolution(site)


class SAGEConvolution(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site) -> None:
        super().__init__()
        self.neighbors = nn.Linear(site.in_width, site.width)
        self.own = nn.Linear(site.in_width, site.width, bias=False)

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        weight, bias = self.neighbors.weight, self.neighbors.bias
        edges = batch.edges.derived(ops.Edges.averaging, weight.dtype)
        if self.neighbors.in_features > self.neighbors.out_features and (
            not batch.is_hop or ops.is_sparse(x)
        ):  # the narrower rows
            mean = ops.aggregate(ops.linear(x, weight), edges, bias=bias)
        else:
            mean = ops.linear(ops.aggregate(x, edges), weight, bias)
        return ops.linear(batch.own_rows(x), self.own.weight, add=mean), None
