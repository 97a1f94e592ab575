"""Ops that pass messages along edges."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gtricks.ops.edges import Edges, EdgeWords, read_edges
from gtricks.ops.fusion import primitive
from gtricks.ops.kernels.aggregate import aggregate_backward, aggregate_forward
from gtricks.ops.kernels.gated import EPSILON, gated_backward, gated_forward
from gtricks.ops.program import ABSENT, ONE, Matrix
from gtricks.ops.tape import Tape


def _learned(x: Tensor, edges: Edges, *_: Any, **__: Any) -> bool:
    return edges.learned


def _aggregate(tape: Tape, x: Any, /, edges: Edges, e: Any = None, bias: Any = None) -> Any:
    return record_sum(tape, x, read_edges(tape, edges), e, bias)


def record_sum(tape: Tape, x: Any, links: EdgeWords, e: Any, bias: Any) -> Any:
    x, e, bias = map(tape.read, (x, e, bias))
    width = x.matrix.cols
    tape.expect("x", x.matrix, links.sources, width)
    tape.expect("e", e.matrix, links.count, width)
    tape.expect("bias", bias.matrix, ONE, width)
    out = tape.new(links.nodes, width)
    tape.call(aggregate_forward, x.matrix, *links.forward, links.weight, links.loops, e.matrix, bias.matrix, out)

    def backward(grad: Matrix) -> None:
        # The kernel works by source, so it needs somewhere to put the sources' gradient even if nobody wants it.
        apart = x is e or not x.grad.wanted
        for_x = (ABSENT, tape.new(*x.matrix[1:])) if apart else x.grad.extend()
        nodes = ABSENT if e.matrix is ABSENT else x.matrix  # only the ReLU needs them
        tape.call(
            aggregate_backward,
            grad,
            *links.reverse,
            links.weight,
            links.loops,
            nodes,
            *for_x,
            e.matrix,
            *e.grad.extend(),
        )
        if apart:
            x.grad.add(for_x[1])
        bias.grad.add_rows_of(grad)

    return tape.write(backward, (x, e, bias), out)


@primitive(_aggregate, unless=_learned)
def aggregate(x: Tensor, /, edges: Edges, e: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    """`out_v = loops_v x_v + sum_{u->v} weight_uv m_uv + bias`, where m_uv is x_u, or ReLU(x_u + e_uv) given `e`.

    x is [num_sources, width] and e is [num_edges, width].
    """
    messages = x.index_select(0, edges.source)
    if e is not None:
        messages = (messages + e).relu()
    out = edges.total(messages if edges.weight is None else messages * edges.weight[:, None].to(x.dtype))
    if edges.loops is not None:
        out = out + edges.loops[:, None].to(x.dtype) * x[: edges.num_nodes]
    return out if bias is None else out + bias


def _gated_aggregate(tape: Tape, parts: Any, /, edges: Edges, gate: Any = None, normalize: bool = True) -> Any:
    parts, gate = tape.read(parts), tape.read(gate)
    links, width = read_edges(tape, edges), parts.matrix.cols // 4
    tape.expect("parts", parts.matrix, links.nodes, 4 * width)
    tape.expect("parts", parts.matrix, links.sources, 4 * width)
    tape.expect("gate", gate.matrix, links.count, width)
    out, logits, opened = tape.new(links.nodes, width), tape.new(links.count, width), tape.new(links.count, width)
    tape.call(gated_forward, parts.matrix, *links.forward, links.weight, gate.matrix, normalize, out, logits, opened)

    def backward(grad_out: Matrix, grad_logits: Matrix) -> None:
        per_mass, for_parts, for_gate = (
            tape.new(links.nodes, width),
            tape.new(links.nodes, 4 * width),
            tape.new(links.count, width),
        )
        graph = (*links.forward, *links.reverse, links.weight)
        tape.call(
            gated_backward,
            grad_out,
            grad_logits,
            parts.matrix,
            *graph,
            normalize,
            opened,
            per_mass,
            for_parts,
            for_gate,
        )
        parts.grad.add(for_parts)
        gate.grad.add(for_gate)

    return tape.write(backward, (parts, gate), out, logits)


@primitive(_gated_aggregate, unless=_learned)
def gated_aggregate(
    parts: Tensor, /, edges: Edges, gate: Tensor | None = None, normalize: bool = True
) -> tuple[Tensor, Tensor]:
    """GatedGCN's sum. `parts` [num_nodes, 4 * width] is (own, message, target, source), and `gate` is per edge.

    With g_uv = target_v + source_u + gate_uv and n_uv = weight_uv sigmoid(g_uv), returns
    `own_v + sum n_uv message_u / (sum n_uv + 1e-6)` and g. Without `normalize` there is no division.
    """
    own, message, target, source = parts.chunk(4, dim=1)
    logits = target.index_select(0, edges.target) + source.index_select(0, edges.source)
    if gate is not None:
        logits = logits + gate
    opened = torch.sigmoid(logits)
    if edges.weight is not None:
        opened = opened * edges.weight[:, None].to(opened.dtype)
    total = edges.total(opened * message.index_select(0, edges.source))
    return own + (total / (edges.total(opened) + EPSILON) if normalize else total), logits


def diffuse(
    start: Tensor, edges: Edges, alpha: float, steps: int, after: Callable[[Tensor], Tensor] = lambda x: x
) -> Tensor:
    """`x = after(alpha * aggregate(x, edges) + (1 - alpha) * start)`, `steps` times from `start`."""
    x = start
    for _ in range(steps):
        x = after(start.lerp(aggregate(x, edges), alpha))
    return x
