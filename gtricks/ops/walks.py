"""Random-walk probabilities."""

from itertools import pairwise

import torch
from torch import Tensor

from gtricks.ops.edges import Edges
from gtricks.ops.fusion import has_kernels
from gtricks.ops.kernels.team import team_size
from gtricks.ops.kernels.walks import STARTS, walk_probabilities


def random_walks(edges: Edges, node_ptr: Tensor, steps: int, *, on_edges: bool = False) -> tuple[Tensor, Tensor | None]:
    """With P = D_out^-1 A: P^k[v, v] as [num_nodes, steps] and, if asked, P^k[u, v] as [num_edges, steps], k from 1.

    `node_ptr` [num_graphs + 1] says where each graph's nodes start; no edge may join two graphs. A is weighted by
    `edges.weight`, and repeated edges add up.
    """
    weight = edges.weights(torch.float32) if edges.weight is None else edges.weight
    leaving = weight.new_zeros(edges.num_nodes).index_add_(0, edges.source, weight)
    chance = weight / torch.where(leaving > 0, leaving, 1.0)[edges.source]
    nodes, links = chance.new_empty(edges.num_nodes, steps), chance.new_empty(len(edges), steps) if on_edges else None
    if has_kernels(chance):
        threads, largest = team_size(nodes.numel()), int(node_ptr.diff().max())
        state, outputs = chance.new_empty(2 * threads * largest, STARTS), (nodes, nodes[:0] if links is None else links)
        walk_probabilities(threads, node_ptr.long().contiguous(), *edges.index[:2], chance[None], state, *outputs)
        return nodes, links
    edge_ptr = torch.searchsorted(edges.target, node_ptr)
    for (low, high), (first, last) in zip(pairwise(node_ptr.tolist()), pairwise(edge_ptr.tolist()), strict=True):
        pairs = edges.source[first:last] - low, edges.target[first:last] - low
        power = step = chance.new_zeros(high - low, high - low).index_put_(pairs, chance[first:last], accumulate=True)
        for k in range(steps):
            nodes[low:high, k] = power.diagonal()
            if links is not None:
                links[first:last, k] = power[pairs]
            power = power @ step
    return nodes, links
