import functools
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Output, Setup

_FIELDS = ("ncontrast_source", "ncontrast_target", "ncontrast_weight", "ncontrast_rows")


class NeighborContrast(Trick):
    """Adds a loss that pulls the embeddings of nearby nodes together, so that even an MLP learns the graph.

    g = S^hops, with S = D^-1/2 (A + I) D^-1/2;  c_ij = the cosine of the embeddings z_i and z_j
    code:       l_i = -log(sum_j g_ij exp(c_ij / temperature) / sum_k exp(c_ik / temperature) + 1e-8), with c_ii = 0
    paper:      l_i = -log(sum_j g_ij exp(c_ij / temperature) / sum_k exp(c_ik / temperature)), for j and k other than i
    simplified: l_i = -log sum over near j of exp(z_i . z_j) + log sum over the other k of exp(z_i . z_k)
    loss += weight * mean of l_i

    The sums run over a sample of nodes, drawn anew at each step with replacement. The training nodes come first in it,
    or if they are more than half of it, a random choice of them does. The last two forms skip a node with an empty sum.
    A backbone that uses no edges computes only the sample and the training nodes.

    Paper: Graph-MLP, arXiv:2106.04051.
    """

    weight: float = Field(1.0, gt=0)
    """The authors' alpha."""
    hops: int = Field(2, ge=1, le=8)
    """How far a neighbour may be."""
    temperature: float = Field(1.0, ge=0.02)
    """The reciprocal of the tau in the authors' code."""
    sample: int = Field(2000, ge=2, le=8192)
    """How many nodes are compared; time and memory grow with its square, not with the graph's."""
    form: Literal["code", "paper", "simplified"] = "code"
    """The authors' released code, their equation, or a variant without normalisation."""

    @model_validator(mode="after")
    def _simplified_has_no_temperature(self) -> Self:
        if self.form == "simplified" and self.temperature != 1:
            raise ValueError("the simplified form has no temperature; set it to 1")
        return self

    def ranges(self) -> dict[str, Choices]:
        ranges: dict[str, Choices] = {"weight": Range(low=0.1, high=100.0, log=True), "hops": [1, 2, 3, 4]}
        return ranges if self.form == "simplified" else {**ranges, "temperature": Range(low=0.3, high=2.0, log=True)}

    @hookimpl
    def wrap_batches(self, setup: Setup) -> nn.Module:
        return Sampler(
            self,
            shrinks=setup.data.level == "node" and not setup.backbone.uses_edges,
            on_nodes=setup.data.level == "node",
        )

    @hookimpl
    def loss_term(self) -> nn.Module:
        return Contrast(self)


def _transition(edges: ops.Edges) -> tuple[Any, Any]:
    """S with rows for targets, and its transpose, on the host."""
    from scipy import sparse

    scaled = edges.normalized(loops=True)
    assert scaled.loops is not None
    weight, target, source, loops = (
        each.cpu().numpy() for each in (scaled.weights(torch.float32), edges.target, edges.source, scaled.loops)
    )
    matrix = sparse.csr_array((weight, (target, source)), (edges.num_nodes,) * 2) + sparse.diags_array(loops)
    return matrix.tocsr(), matrix.T.tocsr()


def nearness(edges: ops.Edges, rows: Tensor, hops: int) -> tuple[Tensor, ...]:
    """`(S^hops)[rows][:, rows]` as sources, targets and weights. The walks from both ends meet halfway."""
    halves = [
        functools.reduce(lambda reached, _: reached @ matrix, range(count - 1), matrix[rows.numpy()])
        for matrix, count in zip(edges.derived(_transition), (hops - hops // 2, hops // 2), strict=True)
    ]
    near = (halves[0] @ halves[1].T if hops > 1 else halves[0][:, rows.numpy()]).tocoo()
    return torch.from_numpy(near.col).long(), torch.from_numpy(near.row).long(), torch.from_numpy(near.data)


class Sampler(nn.Module):
    def __init__(self, options: NeighborContrast, shrinks: bool, on_nodes: bool) -> None:
        super().__init__()
        self.options, self.shrinks, self.on_nodes = options, shrinks, on_nodes

    def forward(self, batches: Iterable[Batch], generator: torch.Generator) -> Iterator[Batch]:
        for batch in batches:
            size = min(self.options.sample, batch.num_nodes)
            labelled = (~batch.y.isnan()).any(1).nonzero()[:, 0].cpu() if self.on_nodes else torch.arange(0)
            labelled = labelled[torch.randperm(len(labelled), generator=generator)]
            first = min(len(labelled), size // 2)
            rows = torch.cat([labelled[:first], torch.randint(batch.num_nodes, (size - first,), generator=generator)])
            fields = dict(zip(_FIELDS, (*nearness(batch.edges, rows, self.options.hops), rows), strict=True))
            if self.shrinks:
                batch = _only(batch, torch.cat([rows, labelled[first:]]), range(first, size))
                fields["ncontrast_rows"] = torch.arange(size)
            yield batch.replace(
                graph={**batch.graph, **{name: each.to(batch.y.device) for name, each in fields.items()}}
            )


def _only(batch: Batch, rows: Tensor, drawn: range) -> Batch:
    """Those nodes, without edges. A training node that was `drawn` as well counts only once in the usual loss."""
    rows = rows.to(batch.y.device)
    part = batch.part(rows, rows[:0], ops.Edges(rows[:0], rows[:0], len(rows)))
    part.y[drawn.start : drawn.stop] = torch.nan
    return part


class Contrast(nn.Module):
    def __init__(self, options: NeighborContrast) -> None:
        super().__init__()
        self.options = options

    def forward(self, output: Output, batch: Batch) -> Tensor:
        source, target, weight, rows = (batch.graph[name] for name in _FIELDS)
        z, form = output.embedding.index_select(0, rows), self.options.form
        if form == "simplified":
            losses, counted = _simplified(z, target * len(z) + source)
        else:
            pairs = ops.Edges(source, target, len(z), weight=weight)
            near, total = ops.similarity_sums(z, pairs, 1 / self.options.temperature, float(form == "code")).unbind(1)
            counted = near > 0 if form == "paper" else torch.ones_like(near, dtype=torch.bool)
            ratio = near / total.masked_fill(~counted, 1)
            losses = -(ratio + 1e-8 if form == "code" else ratio.masked_fill(~counted, 1)).log()
        return self.options.weight * losses.masked_fill(~counted, 0).sum() / counted.sum().clamp(min=1)


def _simplified(z: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    near = torch.zeros(len(z) ** 2, dtype=torch.bool, device=z.device).index_fill_(0, places, True).view(len(z), -1)
    near, far, products = near.clone().fill_diagonal_(False), (~near).fill_diagonal_(False), ops.linear(z, z)
    pulled, pushed = (products.masked_fill(~chosen, -1e30).logsumexp(1) for chosen in (near, far))
    return pushed - pulled, near.any(1) & far.any(1)
