import torch
from torch import Tensor

from gtricks.data import Batch, Graphs
from gtricks.hooks import Choices, Trick, hookimpl
from gtricks.model import Block, Encoding


class DegreeProfile(Trick):
    """Gives each node its degree and a summary of its neighbours' degrees as features.

    x_v = x_v || (d_v, and the min, max, mean and standard deviation of d_u over v->u)

    d counts the edges that leave a node. The summary is 0 where none does.

    Paper: Cai and Wang, 2018, arXiv:1811.03508; as in GNN+ on MalNet, arXiv:2502.09263.
    """

    local = True

    log: bool = False
    """Take log(1 + x) of the five, which suits graphs with hubs."""

    def ranges(self) -> dict[str, Choices]:
        return {"log": [False, True]}

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        source, target = graphs.edge_index
        degree = source.bincount(minlength=graphs.num_nodes).double()
        theirs = degree[target]

        def summary(values: Tensor, kind: str) -> Tensor:
            return torch.zeros_like(degree).scatter_reduce_(0, source, values, kind, include_self=False)

        low, high, mean = (summary(theirs, kind) for kind in ("amin", "amax", "mean"))
        profile = torch.stack([degree, low, high, mean, summary((theirs - mean[source]).square(), "mean").sqrt()], 1)
        return graphs.with_fields({"degree_profile": (profile.log1p() if self.log else profile).float()})

    @hookimpl
    def add_features(self) -> Encoding:
        return Encoding(Profile(), 5)


class Profile(Block):
    fusable = handles_padding = True

    def forward(self, batch: Batch) -> Tensor:
        return batch.node["degree_profile"]
