"""From node embeddings to logits: pooling, then a few linear maps."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import torch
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

_PAIRS_IN_EVALUATION = 8192


class Head(Options):
    """A recipe's [head] table."""

    pooling: Pooling | None = None
    """How a graph's nodes become one row; sum unless set. Only for targets on graphs."""
    kind: Literal["linear", "halving", "mlp", "l2_mlp", "dot", "none"] | None = None
    """`halving` halves the width at each map; `mlp` keeps it, with dropout; `l2_mlp` keeps it, with unit rows; with
    `none`, the last convolution gives the logits; `dot` is the inner product of a link's ends. Unless set: halving
    for graphs, linear for nodes, mlp for links."""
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


class Summands(Block):
    """Adds what tricks know of each row."""

    fusable = handles_padding = True

    def __init__(self, modules: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.parts = nn.ModuleDict(modules)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return functools.reduce(ops.add, (module(batch) for module in self.parts.values()), x)


class PairHead(Block):
    """A head on the product of each pair's two embeddings. A map of the first tells the directions apart."""

    def __init__(self, rest: Chain, width: int, directed: bool, dot: bool) -> None:
        super().__init__()
        self.source, self.rest, self.dot = Chain(linear=nn.Linear(width, width) if directed else None), rest, dot

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        assert batch.pairs is not None
        sources, outputs = self.source(x, batch), []
        for pairs in [batch.pairs] if self.training else batch.pairs.split(_PAIRS_IN_EVALUATION):
            product = sources.index_select(0, pairs[:, 0]) * x.index_select(0, pairs[:, 1])
            out = self.rest(product, batch.replace(pairs=pairs))
            outputs.append(out.sum(1, keepdim=True) if self.dot else out)
        return torch.cat(outputs)


class SharedNeighbors(nn.Module):
    """For `encode_rows`: a linear map of the sum of `worth(degree)` over the neighbours that a pair shares."""

    def __init__(self, width: int, worth: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.linear, self.worth = nn.Linear(1, width), worth

    def forward(self, batch: Batch) -> Tensor:
        assert batch.pairs is not None
        worth = self.worth(ops.neighbor_counts(batch.edges).clamp(min=1).float())
        sums = ops.shared_neighbors(batch.edges, batch.pairs, worth)
        return ops.linear(sums[:, None], self.linear.weight, self.linear.bias)


class UnitRows(nn.Module):
    handles_padding = True

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x)


def build_head(head: Head, site: Site) -> Block:
    pools, links = site.rows == "graph", site.rows == "link"
    kind = head.kind or ("halving" if pools else "mlp" if links else "linear")
    if kind == ("none" if links else "dot"):
        raise InputError(
            f"head.kind = {kind!r} does not suit targets on {site.rows}s; choose {'dot' if links else 'linear'}"
        )
    count = {"none": 0, "dot": 0, "linear": 1}.get(kind, head.layers or 3)
    if head.layers not in (None, count):
        raise InputError(f'head.layers = {head.layers} does not go with a head of kind {kind}; set head.kind = "mlp"')
    if head.pooling and not pools:
        raise InputError(f"head.pooling is set, but the targets are on {site.rows}s, so nothing is pooled; remove it")
    widths = [site.in_width >> index if kind == "halving" else site.in_width for index in range(count)]
    if not all(widths):
        raise InputError(f"a halving head of {count} maps leaves no column of {site.in_width}; lower head.layers")
    modules: dict[str, nn.Module | None] = {"pool": Pool(head.pooling or "sum") if pools else None}
    added = site.setup._stack.collect("encode_rows", site=replace(site, width=site.in_width))
    modules["added"] = Summands(added) if added else None
    for index, sizes in enumerate(pairwise([*widths, site.width])):
        modules[f"dropout_{index}"] = site.dropout() if kind == "mlp" else None
        modules[f"linear_{index}"] = nn.Linear(*sizes)
        if index < count - 1:
            modules[f"activation_{index}"] = nn.ReLU() if kind == "l2_mlp" else site.activation()
            modules[f"unit_{index}"] = UnitRows() if kind == "l2_mlp" else None
    chain = Chain(**modules)
    return PairHead(chain, site.in_width, site.setup.data.directed, kind == "dot") if links else chain
