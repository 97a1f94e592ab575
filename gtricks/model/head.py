"""From node embeddings to logits: pooling, then a few linear maps."""

from itertools import pairwise
from typing import Literal

import torch.nn.functional as F
from pydantic import Field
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

    pooling: Pooling | None = None
    """How a graph's nodes become one row; sum unless set. Only for targets on graphs."""
    kind: Literal["linear", "halving", "mlp", "l2_mlp", "none"] | None = None
    """`halving` halves the width at each map; `mlp` keeps it, with dropout; `l2_mlp` keeps it, with unit rows; with
    `none`, the last convolution gives the logits. Unless set: halving for graphs, linear for nodes."""
    layers: int | None = Field(None, ge=1, le=16)
    """How many linear maps there are; 3 unless set."""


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
    pools = site.rows == "graph"
    kind = head.kind or ("halving" if pools else "linear")
    count = {"none": 0, "linear": 1}.get(kind, head.layers or 3)
    if head.layers not in (None, count):
        raise InputError(f'head.layers = {head.layers} does not go with a head of kind {kind}; set head.kind = "mlp"')
    if head.pooling and not pools:
        raise InputError("head.pooling is set, but the targets are on nodes, so nothing is pooled; remove it")
    widths = [site.in_width >> index if kind == "halving" else site.in_width for index in range(count)]
    if not all(widths):
        raise InputError(f"a halving head of {count} maps leaves no column of {site.in_width}; lower head.layers")
    modules: dict[str, nn.Module | None] = {"pool": Pool(head.pooling or "sum") if pools else None}
    for index, sizes in enumerate(pairwise([*widths, site.width])):
        modules[f"dropout_{index}"] = site.dropout() if kind == "mlp" else None
        modules[f"linear_{index}"] = nn.Linear(*sizes)
        if index < count - 1:
            modules[f"activation_{index}"] = nn.ReLU() if kind == "l2_mlp" else site.activation()
            modules[f"unit_{index}"] = UnitRows() if kind == "l2_mlp" else None
    return Chain(**modules)
