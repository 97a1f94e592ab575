"""From a batch's inputs to the first node and edge states."""

import functools
from typing import Literal

import torch
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Inputs
from gtricks.errors import InputError
from gtricks.model.block import Block
from gtricks.model.chain import BatchNorm, Chain
from gtricks.model.head import UnitRows
from gtricks.model.randomness import seeded
from gtricks.model.setup import Setup, Site
from gtricks.model.stack import refusal
from gtricks.options import Options


class Encoder(Options):
    """A recipe's [encoder] table."""

    kind: Literal["linear", "relu", "l2", "none"] = "linear"
    """With relu, that follows; with l2, BatchNorm, ReLU and scaling to unit rows. With none, numeric node features go
    straight into the first convolution. Categories are always embedded."""
    dropout: bool = False
    """Whether the recipe's dropout follows the encoder."""


class Embedding(Block):
    """The sum of one embedding per column of `codes`; without codes, one learned vector."""

    fusable = handles_padding = True
    offsets: Tensor

    def __init__(self, rows: Literal["node", "edge"], inputs: Inputs, width: int) -> None:
        super().__init__()
        self.rows, self.coded, sizes = rows, bool(inputs.codes), inputs.codes or (1,)
        # As in the released GNN+ code: OGB's atom and bond tables are Glorot-uniform, and a lone table is normal.
        fill = nn.init.xavier_uniform_ if len(sizes) > 1 and not inputs.unit_normal else nn.init.normal_
        self.table = nn.Parameter(torch.cat([fill(torch.empty(size, width)) for size in sizes]))
        if inputs.last_is_unknown:
            self.table.data[torch.tensor(sizes).cumsum(0) - 1] = 0
        self.register_buffer("offsets", torch.tensor([0, *sizes]).cumsum(0)[:-1], persistent=False)

    def _lookup(self, codes: Tensor | ops.Edges) -> ops.Edges:
        """From rows of the table to the rows that use them."""
        if isinstance(codes, ops.Edges):
            codes = self.offsets.new_zeros(codes.num_nodes if self.rows == "node" else len(codes), 1)
        owners = torch.arange(len(codes), device=codes.device)[:, None].expand_as(codes)
        return ops.Edges((codes + self.offsets).flatten(), owners.flatten(), len(codes), num_sources=len(self.table))

    def forward(self, batch: Batch) -> Tensor:
        return ops.aggregate(
            self.table, ops.each_call(self._lookup, getattr(batch, self.rows)["codes"] if self.coded else batch.edges)
        )


class InputEncoder(Block):
    """The embedding of the `codes` plus a linear map of the `values`; with neither, one learned vector."""

    fusable = handles_padding = True

    def __init__(
        self,
        rows: Literal["node", "edge"],
        inputs: Inputs,
        width: int,
        *,
        added: int = 0,
        transform: Chain | None = None,
    ) -> None:
        """`forward` will be given `added` more columns of values. `transform` acts on the values and the embedding."""
        super().__init__()
        self.rows, self.has_values, self.transform = rows, bool(inputs.values), transform or Chain()
        self.embedding = Embedding(rows, inputs, width) if inputs.codes or not inputs.values else None
        self.linear = nn.Linear(inputs.values + added, width) if inputs.values + added else None

    def forward(self, batch: Batch, *added: Tensor) -> Tensor:
        x: Tensor | None = None if self.embedding is None else self.transform(self.embedding(batch), batch)
        if parts := [getattr(batch, self.rows)["values"], *added] if self.has_values else list(added):
            values = self.transform(_side_by_side(parts), batch)
            x = values if self.linear is None else ops.linear(values, self.linear.weight, self.linear.bias, add=x)
        assert x is not None
        return x


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else ops.concat(*parts)


class FirstStates(Block):
    fusable = handles_padding = True

    def __init__(self, setup: Setup, options: Encoder) -> None:
        super().__init__()
        stack, inputs = setup._stack, setup.data.node
        features, nodes, edges, transforms = (
            stack.collect(hook, setup=setup)
            for hook in ("add_features", "encode_nodes", "encode_edges", "transform_features")
        )
        if edges and not setup.backbone.takes_edge_features:
            raise refusal(next(iter(edges)), "this backbone takes no edge features")
        taken = {name: part.width for name, part in nodes.items() if part.width is not None}
        added, raw = (
            sum(part.width for part in features.values()),
            options.kind == "none" and inputs.values and not inputs.codes,
        )
        if raw and len(taken) < len(nodes):
            raise refusal(
                next(name for name in nodes if name not in taken), "it adds to the encoder, and encoder.kind is none"
            )
        if not raw and sum(taken.values()) >= setup.hidden:
            takers = " and ".join(f"{name} takes {width}" for name, width in taken.items())
            raise InputError(
                f"backbone.hidden is {setup.hidden}, but {takers} of those columns, which leaves none for the node "
                "features; raise backbone.hidden or lower that width"
            )
        self.width = inputs.values + added + sum(taken.values()) if raw else setup.hidden
        self.features = nn.ModuleDict({name: part.module for name, part in features.items()})
        with seeded(stack.seed, "encoder"):
            own = 1 if raw else setup.hidden - sum(taken.values())
            self.inputs = InputEncoder("node", inputs, own, added=added, transform=Chain(**transforms))
        if raw:
            self.inputs.linear = None
        self.beside = nn.ModuleDict({name: nodes[name].module for name in taken})
        self.added = nn.ModuleDict({name: part.module for name, part in nodes.items() if name not in taken})
        self.after = Chain(
            norm=BatchNorm(self.width) if options.kind == "l2" else None,
            activation=nn.ReLU() if options.kind in ("relu", "l2") else None,
            unit=UnitRows() if options.kind == "l2" else None,
            dropout=Site(setup, -1, "node", self.width, self.width).dropout() if options.dropout else None,
        )
        self.edges = nn.ModuleDict(edges)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        def outputs(modules: nn.ModuleDict) -> list[Tensor]:
            return [module(batch) for module in modules.values()]

        x = _side_by_side([self.inputs(batch, *outputs(self.features)), *outputs(self.beside)])
        x = self.after(functools.reduce(ops.add, outputs(self.added), x), batch)
        return x, self.edge_state(batch)

    def edge_state(self, batch: Batch) -> Tensor | None:
        return functools.reduce(ops.add, (module(batch) for module in self.edges.values())) if self.edges else None
