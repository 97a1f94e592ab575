"""From a batch's inputs to the first node and edge states."""

import functools
from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Inputs
from gtricks.errors import InputError
from gtricks.model.block import Block
from gtricks.model.setup import Encoding


class InputEncoder(Block):
    """The sum of one embedding per column of `codes` and a linear map of `values`; with neither, one learned vector."""

    fusable = handles_padding = True
    offsets: Tensor

    def __init__(self, rows: Literal["node", "edge"], inputs: Inputs, width: int) -> None:
        super().__init__()
        self.rows, self.coded = rows, bool(inputs.codes)
        sizes = inputs.codes or (() if inputs.values else (1,))
        # As in the released GNN+ code: OGB's atom and bond tables are Glorot-uniform, and a lone table is normal.
        tables = [
            nn.init.xavier_uniform_(torch.empty(size, width)) if len(sizes) > 1 else torch.randn(size, width)
            for size in sizes
        ]
        self.table_rows = sum(sizes)
        self.table = nn.Parameter(torch.cat(tables)) if tables else None
        self.register_buffer("offsets", torch.tensor([0, *sizes]).cumsum(0)[:-1], persistent=False)
        self.linear = nn.Linear(inputs.values, width) if inputs.values else None

    def _lookup(self, codes: Tensor | ops.Edges) -> ops.Edges:
        """From rows of the table to the rows that use them."""
        if isinstance(codes, ops.Edges):
            codes = self.offsets.new_zeros(codes.num_nodes if self.rows == "node" else len(codes), 1)
        owners = torch.arange(len(codes), device=codes.device)[:, None].expand_as(codes)
        return ops.Edges((codes + self.offsets).flatten(), owners.flatten(), len(codes), num_sources=self.table_rows)

    def forward(self, batch: Batch) -> Tensor:
        fields = getattr(batch, self.rows)
        embedded = None
        if self.table is not None:
            embedded = ops.aggregate(
                self.table, ops.each_call(self._lookup, fields["codes"] if self.coded else batch.edges)
            )
        if self.linear is None:
            assert embedded is not None
            return embedded
        return ops.linear(fields["values"], self.linear.weight, self.linear.bias, add=embedded)


class Encoder(Block):
    fusable = handles_padding = True

    def __init__(
        self, inputs: Inputs, hidden: int, nodes: Mapping[str, Encoding], edges: Mapping[str, nn.Module]
    ) -> None:
        super().__init__()
        taken = {name: part.width for name, part in nodes.items() if part.width is not None}
        if sum(taken.values()) >= hidden:
            takers = " and ".join(f"{name} takes {width}" for name, width in taken.items())
            raise InputError(
                f"backbone.hidden is {hidden}, but {takers} "
                "of those columns, which leaves none for the node features; raise backbone.hidden or lower that width"
            )
        self.inputs = InputEncoder("node", inputs, hidden - sum(taken.values()))
        self.beside = nn.ModuleDict({name: nodes[name].module for name in taken})
        self.added = nn.ModuleDict({name: part.module for name, part in nodes.items() if name not in taken})
        self.edges = nn.ModuleDict(edges)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        x = self.inputs(batch)
        if self.beside:
            x = ops.concat(x, *(part(batch) for part in self.beside.values()))
        x = functools.reduce(ops.add, [part(batch) for part in self.added.values()], x)
        return x, functools.reduce(ops.add, [part(batch) for part in self.edges.values()]) if self.edges else None
