"""The whole model: encoder, layers and head, inside the tricks that wrap its prediction."""

from typing import NamedTuple

from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.model.block import Block
from gtricks.model.encoders import Encoder
from gtricks.model.head import Head, build_head
from gtricks.model.layer import Layers, wrapped
from gtricks.model.randomness import seeded
from gtricks.model.setup import Setup, Site
from gtricks.model.stack import refusal


class Output(NamedTuple):
    logits: Tensor  # [rows, outputs]
    embedding: Tensor  # [num_nodes, width]: what the head read


class Network(Block):
    fusable = handles_padding = True

    def __init__(self, setup: Setup, head: Head) -> None:
        super().__init__()
        stack, hidden, depth = setup._stack, setup.hidden, setup.backbone.layers
        nodes, edges = stack.collect("encode_nodes", setup=setup), stack.collect("encode_edges", setup=setup)
        if edges and not setup.backbone.takes_edge_features:
            raise refusal(next(iter(edges)), "this backbone takes no edge features")
        with seeded(stack.seed, "encoder"):
            self.encoder = Encoder(setup.data.node, hidden, nodes, edges)
        self.body = Layers(Site(setup, index, "node", hidden, hidden, bool(edges)) for index in range(depth))
        with seeded(stack.seed, "head"):
            self.head = build_head(head, Site(setup, depth, "graph", hidden, setup.data.outputs))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        embedding = self.body(*self.encoder(batch), batch)
        return self.head(embedding, batch), embedding


class Model(nn.Module):
    """`model(batch)` is an `Output`."""

    handles_padding = True

    def __init__(self, setup: Setup, head: Head) -> None:
        super().__init__()
        self.network = Network(setup, head)
        self.wrappers = nn.ModuleDict(setup._stack.collect("wrap_prediction", setup=setup))

    def _predict(self, batch: Batch) -> Output:
        return Output(*self.network(batch.replace(carry={})))

    def forward(self, batch: Batch) -> Output:
        output: Output = wrapped(self._predict, self.wrappers.children())(batch)
        return output
