from typing import ClassVar

from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Backbone, Block, Site, States


class MLP(Backbone):
    """A multi-layer perceptron on each node: it never looks at an edge.

    h'_v = h_v W + b

    W is Glorot-uniform and b starts at 0, as in Graph-MLP, arXiv:2106.04051.
    """

    uses_edges: ClassVar[bool] = False
    local = takes_hops = True

    def convolution(self, site: Site) -> nn.Module:
        return NodeLinear(site)


class NodeLinear(Block):
    fusable = handles_padding = True

    def __init__(self, site: Site) -> None:
        super().__init__()
        self.linear = nn.Linear(site.in_width, site.width)
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, x: Tensor, e: Tensor | None, batch: Batch) -> States:
        return ops.linear(batch.own_rows(x), self.linear.weight, self.linear.bias), None
