"""Link prediction: a graph's edges become the rows, and the held-out ones leave the graph before anything sees it."""

from dataclasses import replace
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from gtricks.data.dataset import Dataset, Note, Source
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Shapes, Target
from gtricks.data.loading import load_dataset
from gtricks.data.splits import Splitting, as_split
from gtricks.errors import InputError
from gtricks.options import Options

PART = "link_part"  # the edge field with a graph folder's own split: 0, 1, 2, or -1 for none
_FRACTIONS = (0.85, 0.05, 0.1)


class Links(Options):
    """A recipe's [links] table. With it, the task is to predict edges."""

    split: Literal["column", "random"] | None = None
    """Unless set: the split column of a graph folder's edges if there is one, else at random."""
    fractions: list[float] | None = Field(default=None, min_length=3, max_length=3)
    """Of the edges, for train, val and test; 85/5/10 unless set."""
    split_seed: int = Field(default=0, ge=0, le=10**6)
    """Of the split, and of the pairs that held-out edges are scored against."""
    negatives: int | None = Field(default=None, ge=1, le=10**6)
    """How many other pairs each held-out edge is scored against. Unless set: 1, or 1,000 for each end with MRR."""
    batch_size: int = Field(default=65536, ge=1)
    """Training edges in a step, where the data is one graph."""

    @model_validator(mode="after")
    def _fractions_add_up(self) -> Self:
        Splitting.check_fractions(self.fractions)
        return self


def link_shapes(shapes: Shapes, *, directed: bool = False) -> Shapes:
    return Shapes(
        level="link", task="binary", node=shapes.node, edge=shapes.edge, weighted=shapes.weighted, directed=directed
    )


def pair_keys(source: Tensor, target: Tensor, nodes: int, *, directed: bool = False) -> Tensor:
    """A number for each pair of nodes."""
    return source * nodes + target if directed else source.minimum(target) * nodes + source.maximum(target)


def _held_out(graphs: Graphs, parts: Tensor) -> Tensor:
    """Which edges lie between two nodes that a val or test edge joins, either way round."""
    keys = pair_keys(graphs.edge_index[0], graphs.edge_index[1], graphs.num_nodes)
    return torch.isin(keys, keys[parts > 0])


def without_held_out(graphs: Graphs, parts: Tensor) -> Graphs:
    kept = ~_held_out(graphs, parts)
    edge = {name: rows[kept] for name, rows in graphs.edge.items() if name != PART}
    return replace(graphs, edge_index=graphs.edge_index[:, kept], edge=edge)


def _parts(graphs: Graphs, options: Links) -> tuple[Tensor, Note]:
    """Each edge's. Edges between the same two nodes share the latest of their parts, and loops are in none."""
    source, target = graphs.edge_index
    joined, pair = pair_keys(source, target, graphs.num_nodes).unique(return_inverse=True)
    dice = torch.rand(len(joined), generator=torch.Generator().manual_seed(options.split_seed), dtype=torch.float64)
    loops = joined // graphs.num_nodes == joined % graphs.num_nodes
    parts, given = torch.where(loops, -1, 0), graphs.edge.get(PART) if options.split != "random" else None
    if given is None and options.split == "column":
        raise InputError('links.split is "column", but the edges have no split; name the column in data.split_column')
    if given is not None and options.fractions:
        raise InputError('links.fractions is set, but the edges have their own split; set links.split = "random"')
    shares = options.fractions or _FRACTIONS
    note = f"edges at random, {'/'.join(f'{100 * share:g}' for share in shares)}, with seed {options.split_seed}"
    if given is not None:
        parts = parts.scatter_reduce(0, pair, given.long(), "amax", include_self=False).masked_fill(loops, -1)
        shares = (1, 0, 0) if (parts == 1).any() else (0.9, 0.1, 0)
        note = "the edges' own" + "; it has no val rows, so a tenth of the train rows validate" * bool(shares[1])
    free = (parts == 0).nonzero()[:, 0]
    val, test = (max(round(share * len(free)), 1) if share else 0 for share in shares[1:])
    order = free[dice[free].argsort()]
    parts[order[:val]], parts[order[val : val + test]] = 1, 2
    return parts[pair], ("split", note)


def load_links(source: Source, options: Links) -> Dataset:
    """Its graphs lack the held-out edges, and its rows are `pairs`."""
    data = load_dataset(source.for_links())
    assert data.layout is not None
    graphs, (first, second) = data.graphs, data.graphs.edge_index
    parts, note = _parts(graphs, options)
    # An edge whose reverse is held out leaves the graph with it, but is not scored in its part.
    own = parts if PART not in graphs.edge or options.split == "random" else graphs.edge[PART]
    mirrored = (own < parts) & _held_out(graphs, own)
    forward, backward = (
        pair_keys(*ends, graphs.num_nodes, directed=True) for ends in ((first, second), (second, first))
    )
    directed = not forward.unique().equal(backward.unique())
    keys, row = pair_keys(first, second, graphs.num_nodes, directed=directed).unique(return_inverse=True)
    pairs, split = (
        torch.stack([keys // graphs.num_nodes, keys % graphs.num_nodes], 1),
        as_split(keys.scatter(0, row, parts.masked_fill(mirrored, -1))),
    )
    if not (len(split.train) and len(split.val)):
        sizes = ", ".join(f"{len(rows)} {name}" for name, rows in split._asdict().items())
        raise InputError(f"{len(pairs)} edges split into {sizes} ({note[1]}); some must train, and some validate")
    dropped = f"{int(mirrored.sum()):,} edges are the reverse of one in a later part of the split"
    layout = data.layout.model_copy(
        update={
            "given": link_shapes(data.layout.given, directed=directed),
            "targets": (Target(name="link", classes=("0", "1")),),
            "cross_validated": False,
        }
    )
    sources, targets = pairs.T.tolist() if "id" in data.keys else ((), ())
    columns = (("graph", "graph", sources), ("source", "id", sources), ("target", "id", targets))
    return Dataset(
        without_held_out(graphs, parts),
        torch.ones(len(pairs), 1),
        [split],
        [*(each for each in data.notes if each[0] != "split"), note, *[("left out", dropped)] * bool(mirrored.any())],
        layout,
        keys={name: [data.keys[key][node] for node in nodes] for name, key, nodes in columns if key in data.keys},
        pairs=pairs,
    )
