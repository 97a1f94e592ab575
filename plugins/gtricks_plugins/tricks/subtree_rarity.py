from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch, Graphs
from gtricks.hooks import Choices, Refusal, Trick, hookimpl
from gtricks.model import Block, Encoding, Setup

PLACES = 2**20  # kinds of subtree that share a place are counted together
LONGEST_RING = 12


class SubtreeRarity(Trick):
    """Tells each node how common its surroundings are in the other training graphs.

    c^0_v = hash(codes of v, codes of its edges, whether it is in a ring)
    c^k_v = hash(c^(k-1)_v, the pairs (c^(k-1)_u, codes of u->v) over u->v), with one code for all edges in rings
    n^k_v = the nodes of the other training graphs that have c^k_v
    h_v = Encoder(x_v) + Linear(log(1 + n^k_v) / 3 - 1 and whether n^k_v = 0, for k = 0, ..., depth)

    The counts use no labels, and are stored with the model in a table of 4 MB. Leaving out a training graph's own
    nodes makes it look as a new graph will. Rings have up to 12 edges, and their one code makes the Kekule forms of a
    molecule alike. Numeric features are not read. It suits nci and zinc unusually well, because their targets include a
    score for how common a molecule's fragments are.

    Paper: the subtrees are those of Shervashidze et al., 2011, Weisfeiler-Lehman Graph Kernels.
    """

    depth: int = Field(3, ge=0, le=8)
    """The hops of the largest subtree."""

    def ranges(self) -> dict[str, Choices]:
        return {"depth": [1, 2, 3]}

    @hookimpl
    def check(self, setup: Setup) -> None:
        if setup.data.level != "graph":
            raise Refusal(f"it needs targets on graphs, and here they are on {setup.data.level}s")

    @hookimpl
    def prepare(self, graphs: Graphs) -> Graphs:
        edges = graphs.edges
        if (rings := ops.cycle_counts(edges, LONGEST_RING)) is None:
            raise Refusal("these graphs are too dense to find their rings")
        in_ring, bonds = rings.any(1), _row_hashes(graphs.edge.get("codes"), len(edges))
        atoms = _row_hashes(graphs.node.get("codes"), graphs.num_nodes)
        colours = [_mixed(_mixed(atoms, edges.total(bonds)), edges.total(in_ring.long()).sign())]
        bonds = bonds.masked_fill(in_ring, 0)
        for _ in range(self.depth):
            colours.append(_mixed(colours[-1], edges.total(_mixed(colours[-1][edges.source], bonds))))
        places = torch.stack(colours, dim=1) % PLACES
        _, alike, counts = (places + PLACES * graphs.owners[:, None]).unique(return_inverse=True, return_counts=True)
        return graphs.with_fields({"subtrees": places.int(), "own_subtrees": counts[alike].int()})

    @hookimpl
    def encode_nodes(self, setup: Setup) -> Encoding:
        return Encoding(Rarity(self.depth + 1, setup.hidden))


def _mixed(first: Tensor, second: Tensor | int) -> Tensor:
    """A hash of each pair, by products that wrap around. Stored models depend on its exact values."""
    state = first
    for addend in (1, second, 0):
        state = (state + addend) * 6364136223846793005
        state = state ^ (state >> 29)
    return state


def _row_hashes(codes: Tensor | None, count: int) -> Tensor:
    hashes = _mixed(torch.zeros(count, dtype=torch.long), 0)
    for column in () if codes is None else codes.T:
        hashes = _mixed(hashes, column)
    return hashes


class Rarity(Block):
    fusable = handles_padding = True
    counts: Tensor

    def __init__(self, depths: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * depths, width)
        self.register_buffer("counts", torch.zeros(PLACES, dtype=torch.int32))

    def fit_batches(self, batches: Iterable[Batch]) -> None:
        self.counts.zero_()
        for batch in batches:
            places = batch.node["subtrees"].flatten()
            self.counts.index_add_(0, places, torch.ones_like(places))

    def features(self, places: Tensor, own: Tensor) -> Tensor:
        counts = self.counts.index_select(0, places.flatten()).view_as(places)
        others = (counts - own).clamp(min=0) if self.training else counts  # padding may copy a held-out node
        return torch.cat([others.log1p() / 3 - 1, others == 0], dim=1).to(self.linear.weight.dtype)

    def forward(self, batch: Batch) -> Tensor:
        features = ops.each_call(self.features, batch.node["subtrees"], batch.node["own_subtrees"])
        return ops.linear(features, self.linear.weight, self.linear.bias)
