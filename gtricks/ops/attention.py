"""Graph attention."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.edges import Edges, read_edges
from gtricks.ops.fusion import primitive
from gtricks.ops.kernels.attention import SLOPE, attention_backward, attention_forward
from gtricks.ops.program import ABSENT, ONE, THREADS, Matrix
from gtricks.ops.random import Drop
from gtricks.ops.tape import Tape


def _attend(
    tape: Tape,
    z: Any,
    /,
    edges: Edges,
    vectors: Any,
    heads: int,
    bonus: Any = None,
    scale: Any = None,
    drop: Drop | None = None,
    bias: Any = None,
) -> Any:
    z, vectors, bonus, scale, bias = map(tape.read, (z, vectors, bonus, scale, bias))
    links, width = read_edges(tape, edges), z.matrix.cols
    for rows in (links.nodes, links.sources):
        tape.expect("z", z.matrix, rows, width // heads * heads)
    count = min(max(tape.fixed(vectors.matrix.rows), 1), 2)
    tape.expect("vectors", vectors.matrix, tape.constant(count), width)
    tape.expect("bonus", bonus.matrix, links.count, heads)
    tape.expect("scale", scale.matrix, links.nodes, 1)
    tape.expect("bias", bias.matrix, ONE, width)
    alpha, out = tape.new(links.slots, heads), tape.new(links.nodes, width)
    key, threshold = tape.read_words(drop) if drop else (0, 0)
    graph = (*links.forward, links.weight, links.loops, links.count)
    kept = (
        z.matrix,
        vectors.matrix,
        *graph,
        bonus.matrix,
        scale.matrix,
        tape.new(links.nodes, 2 * heads),
        alpha,
        tape.new(links.slots, heads) if drop else ABSENT,
    )
    tape.call(attention_forward, *kept, key, threshold, bias.matrix, out)

    def backward(grad: Matrix) -> None:
        for_logits, for_z, shares = (
            tape.new(links.slots, heads),
            tape.new(links.nodes, width),
            tape.new(THREADS, count * width),
        )
        tape.call(attention_backward, *kept, threshold, *links.reverse, grad, for_logits, for_z, shares)
        z.grad.add(for_z)
        vectors.grad.add_shares(shares)
        bonus.grad.add(for_logits._replace(rows=links.count))
        bias.grad.add_rows_of(grad)

    return tape.write(backward, (z, vectors, bonus, bias), out)


@primitive(_attend, unless=lambda z, edges, *_, **__: edges.learned)
def attend(
    z: Tensor,
    /,
    edges: Edges,
    vectors: Tensor,
    heads: int,
    bonus: Tensor | None = None,
    scale: Tensor | None = None,
    drop: Drop | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """GAT's weighted sum of z [num_nodes, heads * width], for each head's columns:

        s_uv = LeakyReLU(vectors[0] . scale_u z_u + vectors[1] . z_v + bonus_uv)
        out_v = sum_{u->v} drop(softmax(s)_uv) scale_u z_u / scale_v + bias

    The softmax is over the edges that enter v, and v itself if `edges.loops` is set; each term of it is multiplied by
    its weight. `vectors` may lack its second row.
    `bonus` is [num_edges, heads], and `scale` [num_nodes, 1] is a constant.
    """
    nodes, source, target, weight = len(z), edges.source, edges.target, edges.weights(z.dtype)
    if edges.loops is not None:
        own = torch.arange(nodes, device=z.device)
        source, target, weight = (
            torch.cat([source, own]),
            torch.cat([target, own]),
            torch.cat([weight, edges.loops.to(z.dtype)]),
        )
    scale = None if scale is None else scale.detach().to(z.dtype)
    sent, z = (each.unflatten(1, (heads, -1)) for each in (z if scale is None else z * scale, z))
    as_source, as_target = (
        (each * vector.view(heads, -1)).sum(2)
        for each, vector in zip((sent, z), F.pad(vectors, (0, 0, 0, 2 - len(vectors))), strict=True)
    )
    logits = as_source.index_select(0, source) + as_target.index_select(0, target)
    if bonus is not None:
        logits = logits + F.pad(bonus, (0, 0, 0, len(source) - len(bonus)))
    logits = F.leaky_relu(logits, SLOPE).masked_fill(weight[:, None] <= 0, -1e30)
    highest = as_target.detach().scatter_reduce(
        0, target[:, None].expand_as(logits), logits.detach(), "amax", include_self=False
    )
    alpha = (logits - highest.index_select(0, target)).exp() * weight[:, None]
    mass = torch.zeros_like(as_target).index_add(0, target, alpha)
    alpha = alpha / mass.masked_fill(mass == 0, 1).index_select(0, target)
    messages = (alpha if drop is None else drop(alpha))[:, :, None] * sent.index_select(0, source)
    out = torch.zeros_like(z).index_add(0, target, messages).flatten(1)
    out = out if scale is None else out / scale
    return out if bias is None else out + bias
