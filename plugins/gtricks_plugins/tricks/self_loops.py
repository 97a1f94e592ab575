from typing import ClassVar

import torch

from gtricks.data import Graphs
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Setup


class SelfLoops(Trick):
    """Gives every node exactly one edge to itself.

    A = A + I, after dropping the loops that the data has

    A new loop has weight 1, and zeros for its features. Encodings such as rwse see the graph without these loops. By
    default gcn (the renormalisation trick) and gat add such loops themselves, and then this trick is refused.

    Paper: Bag of Tricks, arXiv:2103.13355; tunedGNN, arXiv:2406.08993.
    """

    phase: ClassVar[int] = 10

    @hookimpl
    def check(self, setup: Setup) -> None:
        setup.require_edges()
        if setup.backbone.adds_loops():
            raise Refusal("this backbone gives each node exactly one loop already")

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        proper, count = graphs.edge_index[0] != graphs.edge_index[1], graphs.num_nodes
        edge = {
            name: torch.cat([rows[proper], rows.new_full((count, *rows.shape[1:]), name == "weight")])
            for name, rows in graphs.edge.items()
        }
        return graphs.with_edges(
            torch.cat([graphs.edge_index[:, proper], torch.arange(count).expand(2, -1)], dim=1), edge
        )
