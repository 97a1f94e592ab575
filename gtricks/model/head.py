"""From node embeddings to logits: pooling, then a few linear maps."""

from itertools import pairwise
from typing import Literal, Self

import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.errors import InputError
from gtricks.model.block import Block
from gtricks.model.chain import Chain
from gtricks.model.setup import Site
from gtricks.options import Options

Pooling = Literal["sum", "mean", "max"]


class Head(Options):
    """A recipe's [head] table."""

    pooling: Pooling = "sum"
    """How a graph's nodes become one row."""
    kind: Literal["linear", "halving", "mlp", "l2_mlp"] = "halving"
    """`halving` halves the width at each map; `mlp` keeps it, with dropout; `l2_mlp` keeps it, with unit rows."""
    layers: int | None = Field(None, ge=1, le=16)
    """How many linear maps there are; 3 unless set."""

    @model_validator(mode="after")
    def _linear_has_one_map(self) -> Self:
        if self.kind == "linear" and self.layers not in (None, 1):
            raise ValueError("a linear head has one map; set layers = 1, or choose another kind")
        return self


class Pool(Block):
    """One row per graph. Padding nodes belong to a padding graph."""

    handles_padding = True

    def __init__(self, kind: Pooling) -> None:
        super().__init__()
        self.kind, self.fusable = kind, kind != "max"

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if self.kind == "max":
            index = batch.members.target[:, None].expand_as(x)
            return x.new_zeros(batch.num_graphs, x.shape[1]).scatter_reduce(0, index, x, "amax", include_self=False)
        return ops.aggregate(x, batch.members.derived(ops.Edges.averaging) if self.kind == "mean" else batch.members)


class UnitRows(nn.Module):
    handles_padding = True

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x)


def build_head(head: Head, site: Site) -> Chain:
    count = 1 if head.kind == "linear" else head.layers or 3
    widths = [site.in_width >> index if head.kind == "halving" else site.in_width for index in range(count)]
    if not widths[-1]:
        raise InputError(f"a halving head of {count} maps leaves no column of {site.in_width}; lower head.layers")
    modules: dict[str, nn.Module | None] = {"pool": Pool(head.pooling)}
    for index, sizes in enumerate(pairwise([*widths, site.width])):
        modules[f"dropout_{index}"] = site.dropout() if head.kind == "mlp" else None
        modules[f"linear_{index}"] = nn.Linear(*sizes)
        if index < count - 1:
            modules[f"activation_{index}"] = nn.ReLU() if head.kind == "l2_mlp" else site.activation()
            modules[f"unit_{index}"] = UnitRows() if head.kind == "l2_mlp" else None
    return Chain(**modules)
