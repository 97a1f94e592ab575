"""Ops that pass messages along edges."""

from typing import Any

import torch
from torch import Tensor

from gtricks.ops.edges import Edges, weight_arrays
from gtricks.ops.kernels.aggregate import aggregate_backward, aggregate_forward
from gtricks.ops.kernels.gated import EPSILON, gated_backward, gated_forward
from gtricks.ops.kernels.team import ABSENT, Floats, team_size
from gtricks.ops.tape import Tape, empty, expect, primitive


def _learned(x: Tensor, edges: Edges, *_: Any, **__: Any) -> bool:
    return edges.learned


def _aggregate(tape: Tape, x: Any, /, edges: Edges, e: Any = None, bias: Any = None) -> Any:
    (nodes, grad_x), (features, grad_e), (offset, grad_bias) = tape.read(x), tape.read(e), tape.read(bias)
    index, (weight, loops), width = edges.index, edges.derived(weight_arrays), nodes.shape[1]
    expect("x", nodes, edges.num_sources, width)
    expect("e", features, len(index.source), width)
    expect("bias", offset, 1, width)
    out, threads = empty(edges.num_nodes, width), team_size(len(index.source) * width)
    aggregate_forward(threads, nodes, index.entering, index.source, weight, loops, features, offset, out)
    if features is ABSENT:
        nodes = ABSENT  # backward needs the inputs for the ReLU only

    def backward(grad: Floats) -> None:
        for_x = empty(edges.num_sources, width)
        for_e = ABSENT if features is ABSENT else empty(*features.shape)
        shares = empty(threads, width) if grad_bias.wanted else ABSENT
        inputs = (nodes, grad_x.take(), for_x, features, grad_e.take(), for_e)
        aggregate_backward(threads, grad, index.reverse, weight, loops, inputs, shares)
        grad_e.add(for_e)
        grad_x.add(for_x)
        grad_bias.add(shares[:1])

    return tape.write(backward, (grad_x, grad_e, grad_bias), out)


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
        out = out + edges.loops[:, None].to(x.dtype) * x
    return out if bias is None else out + bias


def _gated_aggregate(tape: Tape, parts: Any, /, edges: Edges, gate: Any = None, normalize: bool = True) -> Any:
    (blocks, grad_parts), (extra, grad_gate) = tape.read(parts), tape.read(gate)
    index, (weight, _), width = edges.index, edges.derived(weight_arrays), blocks.shape[1] // 4
    count, links = edges.num_nodes, len(index.source)
    expect("parts", blocks, max(count, edges.num_sources), 4 * width)
    expect("parts", blocks, min(count, edges.num_sources), 4 * width)
    expect("gate", extra, links, width)
    out, logits, opened = empty(count, width), empty(links, width), empty(links, width)
    threads = team_size(links * width)
    gated_forward(threads, blocks, index.entering, index.source, weight, extra, normalize, out, logits, opened)

    def backward(grad_out: Floats, grad_logits: Floats) -> None:
        for_parts, for_gate = empty(count, 4 * width), empty(links, width)
        gated_backward(
            threads,
            grad_out,
            grad_logits,
            blocks,
            *index,
            weight,
            normalize,
            opened,
            empty(count, width),
            for_parts,
            for_gate,
        )
        grad_parts.add(for_parts)
        grad_gate.add(for_gate)

    return tape.write(backward, (grad_parts, grad_gate), out, logits)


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
