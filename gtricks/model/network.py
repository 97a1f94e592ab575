"""The whole model: encoder, layers and head, inside the tricks that wrap its prediction."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.model.block import Block
from gtricks.model.encoders import Encoder, FirstStates
from gtricks.model.head import Head, build_head
from gtricks.model.layer import Layers, wrapped
from gtricks.model.layerwise import is_large, layer_by_layer
from gtricks.model.randomness import seeded
from gtricks.model.setup import Setup, Site
from gtricks.model.stack import refusal


class Output(NamedTuple):
    logits: Tensor  # [rows, outputs]
    embedding: Tensor  # [num_nodes, width]: the last node states before the logits


class Network(Block):
    fusable = handles_padding = True

    def __init__(self, setup: Setup, encoder: Encoder, head: Head) -> None:
        super().__init__()
        stack, depth, outputs, headless = setup._stack, setup.backbone.layers, setup.data.outputs, head.kind == "none"
        self.encoder, self.width = FirstStates(setup, encoder), setup.hidden
        readout = stack.exclusive("readout", setup=setup)
        if readout is not None and headless:
            raise refusal(stack.implementing("readout")[0], "it needs a head, and head.kind is none")
        widths = [self.encoder.width, *[setup.hidden] * (depth - 1), outputs if headless else setup.hidden]
        sites = (
            Site(
                setup,
                index,
                "node",
                widths[index],
                widths[index + 1],
                has_edge_state=bool(self.encoder.edges),
                is_output=headless and index == depth - 1,
            )
            for index in range(depth)
        )
        self.body = Layers(sites, readout and readout.module)
        with seeded(stack.seed, "head"):
            self.head = build_head(
                head, Site(setup, depth + 1, setup.data.level, (readout and readout.width) or widths[-1], outputs)
            )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        x, embedding = self.body(*self.encoder(batch), batch)
        return self.head(x, batch), embedding


class Model(nn.Module):
    """`model(batch)` is an `Output`, and `model.predict(batch)` probabilities, or values in their own units."""

    handles_padding = True

    def __init__(self, setup: Setup, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.labels, self.by_layers = setup.labels, setup.by_layers
        self.network = Network(setup, encoder, head)
        self.wrappers = nn.ModuleDict(setup._stack.collect("wrap_prediction", setup=setup))
        self.refiners = nn.ModuleDict(setup._stack.collect("refine", setup=setup))

    def _one_pass(self, batch: Batch) -> Output:
        if (
            self.by_layers
            and not (self.training or torch.is_grad_enabled())
            and is_large(batch.num_nodes, len(batch.edges), self.network.width)
        ):
            return Output(*layer_by_layer(self.network, batch))
        return Output(*self.network(batch.replace(carry={})))

    def forward(self, batch: Batch) -> Output:
        output: Output = wrapped(self._one_pass, self.wrappers.children())(batch)
        return output

    def predict(self, batch: Batch) -> Tensor:
        predictions = self.labels.predictions(self(batch).logits.double())  # so that confident ones do not tie at 1
        for refiner in self.refiners.values():
            predictions = refiner(predictions.float(), batch).double()
        return self.labels.in_own_units(predictions)
