"""Graph attention: a softmax over the edges that enter each node, head by head.

A *slot* is an edge or, from `links` on, a node's own loop. `scores` has each node's score as a source for every head,
then as a target. `scale` is a column of factors per node, or absent. `used` is `alpha` after dropout, if any.
"""

import numpy as np

from gtricks.ops.kernels.aggregate import edge_weight
from gtricks.ops.kernels.dropout import dropped
from gtricks.ops.kernels.rows import dot, optional
from gtricks.ops.kernels.simd import LANES, WIDE, Columns, as_matrix, columns, exp, item, load, store, zeros
from gtricks.ops.kernels.team import Floats, Ints, Kernel, barrier, inlined, share

SLOPE = 0.2
_SLOPE, _ZERO, _ONE = np.float32(SLOPE), np.float32(0), np.float32(1)
Graph = tuple[Ints, Ints, Floats, Floats, int]  # entering, source, weight, loops, links


@inlined
def _slots(graph: Graph, node: int) -> range:
    return range(graph[0][node], graph[0][node + 1] + (len(graph[3]) > 0))


@inlined
def _slot(graph: Graph, node: int, at: int) -> tuple[int, int, np.float32]:
    """(slot, source, weight)."""
    entering, source, weight, loops, links = graph
    if at == entering[node + 1]:
        return links + node, node, item(loops, 0, node)
    return at, source[at], edge_weight(weight, at)


@inlined
def _logit(scores: Floats, bonus: Floats, slot: int, source: int, node: int, head: int) -> np.float32:
    logit: np.float32 = item(scores, source, head) + item(scores, node, scores.shape[1] // 2 + head)
    return logit + item(bonus, slot, head) if slot < len(bonus) else logit


@inlined
def _mix(
    z: Floats, graph: Graph, used: Floats, scale: Floats, bias: Floats, out: Floats, node: int, head: int, cols: Columns
) -> None:
    total = zeros(cols)
    for at in _slots(graph, node):
        slot, source, _ = _slot(graph, node, at)
        total += item(used, slot, head) * edge_weight(scale, source) * load(z, source, cols)
    store(out, node, cols, total * (_ONE / edge_weight(scale, node)) + optional(bias, 0, cols))


@Kernel
def attention_forward(
    me: int,
    size: int,
    z: Floats,
    vectors: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    loops: Floats,
    links: int,
    bonus: Floats,
    scale: Floats,
    scores: Floats,
    alpha: Floats,
    used: Floats,
    key: int,
    threshold: int,
    bias: Floats,
    out: Floats,
) -> None:
    graph, heads = (entering, source, weight, loops, links), alpha.shape[1]
    width = z.shape[1] // heads
    first, last = share(len(z), me, size)
    for node in range(first, last):
        for head in range(heads):
            scores[node, head] = edge_weight(scale, node) * dot(z, node, vectors, 0, head * width, head * width + width)
            scores[node, heads + head] = (
                dot(z, node, vectors, 1, head * width, head * width + width) if len(vectors) > 1 else _ZERO
            )
    barrier()
    for node in range(first, last):
        for head in range(heads):
            highest = np.float32(-3e38)
            for at in _slots(graph, node):
                slot, other, present = _slot(graph, node, at)
                logit = _logit(scores, bonus, slot, other, node, head)
                alpha[slot, head] = logit = max(logit, _SLOPE * logit)
                highest = max(highest, logit) if present > 0 else highest
            for at in _slots(graph, node):
                alpha[_slot(graph, node, at)[0], head] -= highest
    spans = (
        (entering[first] * heads, entering[last] * heads),
        ((links + first) * heads, (links + (last if len(loops) else first)) * heads),
    )
    for low, high in spans:
        for start in range(low, high, LANES):
            store(alpha, 0, columns(start, high, LANES), exp(load(alpha, 0, columns(start, high, LANES))))
    for node in range(first, last):
        for head in range(heads):
            mass = _ZERO
            for at in _slots(graph, node):
                slot, _, present = _slot(graph, node, at)
                mass += present * item(alpha, slot, head)
            inverse = _ZERO if mass == 0 else _ONE / mass
            for at in _slots(graph, node):
                slot, _, present = _slot(graph, node, at)
                alpha[slot, head] *= present * inverse
    for low, high in spans:
        for start in range(low, high if threshold else low, LANES):
            cols = columns(start, high, LANES)
            store(used, 0, cols, dropped(load(alpha, 0, cols), key, threshold, 0, cols))
    mixing = used if threshold else alpha
    for node in range(first, last):
        for head in range(heads):
            low, high = head * width, head * width + width
            for start in range(low, high - WIDE + 1, WIDE):
                _mix(z, graph, mixing, scale, bias, out, node, head, columns(start, start + WIDE, WIDE))
            for start in range(low + width // WIDE * WIDE, high, LANES):
                _mix(z, graph, mixing, scale, bias, out, node, head, columns(start, high, LANES))


@inlined
def _spread(
    grad: Floats,
    z: Floats,
    vectors: Floats,
    reverse: tuple[Ints, Ints, Ints],
    own: int,
    used: Floats,
    scale: Floats,
    slopes: tuple[np.float32, np.float32],
    results: tuple[Floats, Floats],
    node: int,
    head: int,
    cols: Columns,
) -> None:
    (leaving, order, ends), (grad_z, for_vectors) = reverse, results
    total = zeros(cols) if own < 0 else item(used, own, head) / edge_weight(scale, node) * load(grad, node, cols)
    for place in range(leaving[node], leaving[node + 1]):
        total += item(used, order[place], head) / edge_weight(scale, ends[place]) * load(grad, ends[place], cols)
    total = total * edge_weight(scale, node) + slopes[0] * load(vectors, 0, cols)
    store(for_vectors, 0, cols, load(for_vectors, 0, cols) + slopes[0] * load(z, node, cols))
    if len(vectors) > 1:
        total += slopes[1] * load(vectors, 1, cols)
        store(for_vectors, 1, cols, load(for_vectors, 1, cols) + slopes[1] * load(z, node, cols))
    store(grad_z, node, cols, total)


@Kernel
def attention_backward(
    me: int,
    size: int,
    z: Floats,
    vectors: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    loops: Floats,
    links: int,
    bonus: Floats,
    scale: Floats,
    scores: Floats,
    alpha: Floats,
    used: Floats,
    threshold: int,
    leaving: Ints,
    order: Ints,
    ends: Ints,
    grad: Floats,
    grad_logits: Floats,
    grad_z: Floats,
    shares: Floats,
) -> None:
    graph, heads, mixing = (entering, source, weight, loops, links), alpha.shape[1], used if threshold else alpha
    width = z.shape[1] // heads
    first, last = share(len(z), me, size)
    for node in range(first, last):
        for head in range(heads):
            mean, inverse = _ZERO, _ONE / edge_weight(scale, node)
            for at in _slots(graph, node):
                slot, other, _ = _slot(graph, node, at)
                part = dot(grad, node, z, other, head * width, head * width + width)
                grad_logits[slot, head] = part = part * item(mixing, slot, head) * edge_weight(scale, other) * inverse
                mean += part
            for at in _slots(graph, node):
                slot, other, _ = _slot(graph, node, at)
                slope = _ONE if _logit(scores, bonus, slot, other, node, head) > 0 else _SLOPE
                grad_logits[slot, head] = (item(grad_logits, slot, head) - item(alpha, slot, head) * mean) * slope
    barrier()
    shares[me] = 0
    reverse, results = (leaving, order, ends), (grad_z, as_matrix(shares, me, 0, len(vectors), z.shape[1]))
    for node in range(first, last):
        own = links + node if len(loops) else -1
        for head in range(heads):
            as_source = as_target = _ZERO if own < 0 else item(grad_logits, own, head)
            for place in range(leaving[node], leaving[node + 1]):
                as_source += item(grad_logits, order[place], head)
            for edge in range(entering[node], entering[node + 1]):
                as_target += item(grad_logits, edge, head)
            slopes, low, high = (as_source * edge_weight(scale, node), as_target), head * width, head * width + width
            for start in range(low, high - WIDE + 1, WIDE):
                _spread(
                    grad,
                    z,
                    vectors,
                    reverse,
                    own,
                    mixing,
                    scale,
                    slopes,
                    results,
                    node,
                    head,
                    columns(start, start + WIDE, WIDE),
                )
            for start in range(low + width // WIDE * WIDE, high, LANES):
                _spread(
                    grad,
                    z,
                    vectors,
                    reverse,
                    own,
                    mixing,
                    scale,
                    slopes,
                    results,
                    node,
                    head,
                    columns(start, high, LANES),
                )
