"""Random-walk probabilities, for a block of start nodes at a time, so that no matrix of nodes by nodes exists."""

from gtricks.ops.kernels.simd import LANES, columns, item, load, store, zeros
from gtricks.ops.kernels.team import Floats, Ints, Kernel

STARTS = 2 * LANES


@Kernel
def walk_probabilities(
    me: int,
    size: int,
    node_ptr: Ints,
    entering: Ints,
    source: Ints,
    chance: Floats,
    state: Floats,
    nodes: Floats,
    edges: Floats,
) -> None:
    """`chance` is each edge's step probability. `state` is working space: [threads * 2 * largest graph, STARTS]."""
    cols = columns(0, STARTS, STARTS)
    room, job = len(state) // (2 * size), 0
    for graph in range(len(node_ptr) - 1):
        low, high = node_ptr[graph], node_ptr[graph + 1]
        for block in range(low, high, STARTS):
            job += 1
            if job % size != me:
                continue
            # state[now + v, s] is the probability of being at v, having started from node block + s.
            now, following = 2 * me * room - low, (2 * me + 1) * room - low
            stop = min(block + STARTS, high)
            state[now + low : now + high] = 0
            for node in range(block, stop):
                state[now + node, node - block] = 1
            for step in range(nodes.shape[1]):
                for node in range(low, high):
                    total = zeros(cols)
                    for edge in range(entering[node], entering[node + 1]):
                        total += item(chance, 0, edge) * load(state, now + source[edge], cols)
                    store(state, following + node, cols, total)
                    if len(edges):
                        for edge in range(entering[node], entering[node + 1]):
                            if block <= source[edge] < stop:
                                edges[edge, step] = item(state, following + node, source[edge] - block)
                now, following = following, now
                for node in range(block, stop):
                    nodes[node, step] = item(state, now + node, node - block)
