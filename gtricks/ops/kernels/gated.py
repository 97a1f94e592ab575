"""GatedGCN's normalised gated sum. `parts` holds four blocks of columns: own, message, target gate, source gate."""

from gtricks.ops.kernels.aggregate import edge_weight
from gtricks.ops.kernels.rows import optional
from gtricks.ops.kernels.simd import LANES, Columns, columns, exp, load, store, zeros
from gtricks.ops.kernels.team import Floats, Ints, Kernel, barrier, inlined, share

EPSILON = 1e-6


@inlined
def _block(block: int, start: int, width: int) -> Columns:
    return columns(block * width + start, block * width + width, LANES)


@Kernel
def gated_forward(
    me: int,
    size: int,
    parts: Floats,
    entering: Ints,
    source: Ints,
    weight: Floats,
    gate: Floats,
    normalize: int,
    out: Floats,
    logits: Floats,
    opened: Floats,
) -> None:
    """`opened` gets the sigmoid of `logits`."""
    width = out.shape[1]
    first, last = share(len(out), me, size)
    for node in range(first, last):
        low, high = entering[node], entering[node + 1]
        for start in range(0, width, LANES):
            cols = _block(0, start, width)
            mine = load(parts, node, _block(2, start, width))
            total, mass = zeros(cols), zeros(cols) + EPSILON
            for edge in range(low, high):
                logit = mine + load(parts, source[edge], _block(3, start, width)) + optional(gate, edge, cols)
                sigmoid = 1.0 / (1.0 + exp(0.0 - logit))
                store(logits, edge, cols, logit)
                store(opened, edge, cols, sigmoid)
                sigmoid *= edge_weight(weight, edge)
                total += sigmoid * load(parts, source[edge], _block(1, start, width))
                mass += sigmoid
            store(out, node, cols, load(parts, node, cols) + (total / mass if normalize else total))


@Kernel
def gated_backward(
    me: int,
    size: int,
    grad_out: Floats,
    grad_logits: Floats,
    parts: Floats,
    entering: Ints,
    source: Ints,
    leaving: Ints,
    order: Ints,
    ends: Ints,
    weight: Floats,
    normalize: int,
    opened: Floats,
    per_mass: Floats,
    grad_parts: Floats,
    grad_gate: Floats,
) -> None:
    """`per_mass` is working space of `grad_out`'s shape."""
    width = opened.shape[1]
    first, last = share(len(parts), me, size)
    for node in range(first, last):
        low, high = entering[node], entering[node + 1]
        for start in range(0, width, LANES):
            cols, messages = _block(0, start, width), _block(1, start, width)
            total, mass, mine = zeros(cols), zeros(cols) + EPSILON, zeros(cols)
            for edge in range(low, high):
                sigmoid = edge_weight(weight, edge) * load(opened, edge, cols)
                total += sigmoid * load(parts, source[edge], messages)
                mass += sigmoid
            grad, inverse = optional(grad_out, node, cols), 1.0 / mass
            scaled, mean = (grad * inverse, total * inverse) if normalize else (grad, zeros(cols))
            for edge in range(low, high):
                sigmoid = load(opened, edge, cols)
                slope = edge_weight(weight, edge) * sigmoid * (1.0 - sigmoid)
                part = optional(grad_logits, edge, cols) + scaled * (load(parts, source[edge], messages) - mean) * slope
                store(grad_gate, edge, cols, part)
                mine += part
            store(per_mass, node, cols, scaled)
            store(grad_parts, node, cols, grad)
            store(grad_parts, node, _block(2, start, width), mine)
    barrier()
    for node in range(first, last):
        low, high = leaving[node], leaving[node + 1]
        for start in range(0, width, LANES):
            cols = _block(0, start, width)
            message, mine = zeros(cols), zeros(cols)
            for place in range(low, high):
                edge = order[place]
                message += edge_weight(weight, edge) * load(opened, edge, cols) * load(per_mass, ends[place], cols)
                mine += load(grad_gate, edge, cols)
            store(grad_parts, node, _block(1, start, width), message)
            store(grad_parts, node, _block(3, start, width), mine)
