"""Sums over the edges that enter each node, and their gradients, which are sums over the edges that leave it."""

import numpy as np

from gtricks.ops.kernels.rows import optional
from gtricks.ops.kernels.simd import LANES, WIDE, Columns, columns, item, load, store, where_positive
from gtricks.ops.kernels.team import Floats, Ints, Kernel, inlined, share


@Kernel
def index_edges(
    me: int, size: int, source: Ints, target: Ints, entering: Ints, leaving: Ints, order: Ints, ends: Ints
) -> None:
    """Row pointers by target and by source, the edges in order of source, and the target of each of those.

    Edges that are unsorted or out of range leave -1 in `entering[0]`.
    """
    entering[:] = 0
    leaving[:] = 0
    previous = 0
    for edge in range(len(source)):
        if not (previous <= target[edge] < len(entering) - 1 and 0 <= source[edge] < len(leaving) - 1):
            entering[0] = -1
            return
        previous = target[edge]
        entering[target[edge] + 1] += 1
        leaving[source[edge]] += 1
    for node in range(1, len(entering)):
        entering[node] += entering[node - 1]
    for node in range(1, len(leaving)):
        leaving[node] += leaving[node - 1]
    for edge in range(len(source) - 1, -1, -1):
        leaving[source[edge]] -= 1
        order[leaving[source[edge]]] = edge
        ends[leaving[source[edge]]] = target[edge]


@inlined
def edge_weight(weight: Floats, edge: int) -> np.float32:
    return item(weight, 0, edge) if len(weight) else np.float32(1)


@inlined
def _gather(
    x: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    loops: Floats,
    e: Floats,
    bias: Floats,
    out: Floats,
    node: int,
    cols: Columns,
) -> None:
    total = optional(bias, 0, cols)
    if len(loops):
        total += item(loops, 0, node) * load(x, node, cols)
    for edge in range(entering[node], entering[node + 1]):
        message = load(x, source[edge], cols)
        if len(e):
            message += load(e, edge, cols)
            message = where_positive(message, message, 0.0)
        total += edge_weight(weight, edge) * message
    store(out, node, cols, total)


@Kernel
def aggregate_forward(
    me: int,
    size: int,
    x: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    loops: Floats,
    e: Floats,
    bias: Floats,
    out: Floats,
) -> None:
    width = out.shape[1]
    first, last = share(len(out), me, size)
    for node in range(first, last):
        for start in range(0, width - WIDE + 1, WIDE):
            _gather(x, entering, source, weight, loops, e, bias, out, node, columns(start, start + WIDE, WIDE))
        for start in range(width // WIDE * WIDE, width, LANES):
            _gather(x, entering, source, weight, loops, e, bias, out, node, columns(start, width, LANES))


@inlined
def _scatter(
    grad: Floats,
    index: tuple[Ints, Ints, Ints],
    weight: Floats,
    loops: Floats,
    inputs: tuple[Floats, ...],
    node: int,
    cols: Columns,
) -> None:
    leaving, order, ends = index
    x, base_x, grad_x, e, base_e, grad_e = inputs
    total = optional(base_x, node, cols)
    if len(loops) and node < len(grad):  # in a hop, most sources are no targets
        total += item(loops, 0, node) * load(grad, node, cols)
    for place in range(leaving[node], leaving[node + 1]):
        edge = order[place]
        part = edge_weight(weight, edge) * load(grad, ends[place], cols)
        if len(e):
            part = where_positive(load(x, node, cols) + load(e, edge, cols), part, 0.0)
        if len(grad_e):
            store(grad_e, edge, cols, part + optional(base_e, edge, cols))
        total += part
    store(grad_x, node, cols, total)


@Kernel
def aggregate_backward(
    me: int,
    size: int,
    grad: Floats,
    leaving: Ints,
    order: Ints,
    ends: Ints,
    weight: Floats,
    loops: Floats,
    x: Floats,
    base_x: Floats,
    grad_x: Floats,
    e: Floats,
    base_e: Floats,
    grad_e: Floats,
) -> None:
    width, index, inputs = grad.shape[1], (leaving, order, ends), (x, base_x, grad_x, e, base_e, grad_e)
    first, last = share(len(grad_x), me, size)
    for node in range(first, last):
        for start in range(0, width - WIDE + 1, WIDE):
            _scatter(grad, index, weight, loops, inputs, node, columns(start, start + WIDE, WIDE))
        for start in range(width // WIDE * WIDE, width, LANES):
            _scatter(grad, index, weight, loops, inputs, node, columns(start, width, LANES))
