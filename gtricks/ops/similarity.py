"""What contrastive losses are made of."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.ops.edges import Edges, read_edges
from gtricks.ops.fusion import primitive
from gtricks.ops.kernels.similarity import SMALLEST_NORM, similarity_backward, similarity_forward
from gtricks.ops.program import THREADS, Matrix
from gtricks.ops.tape import Tape


def _similarity_sums(tape: Tape, z: Any, /, edges: Edges, sharpness: float, diagonal: float) -> Any:
    z, links = tape.read(z), read_edges(tape, edges)
    for rows in (links.nodes, links.sources):
        tape.expect("z", z.matrix, rows, z.matrix.cols)
    count = tape.fixed(links.nodes)
    inputs, kept = (
        (z.matrix, *links.forward, links.weight, float(sharpness)),
        (tape.new(*z.matrix[1:]), tape.new(links.nodes, count)),
    )
    out = tape.new(links.nodes, 2)
    tape.call(similarity_forward, *inputs, float(diagonal), *kept, out)

    def backward(grad: Matrix) -> None:
        result = tape.new(*z.matrix[1:])
        tape.call(similarity_backward, *inputs, *kept, *links.reverse, grad, tape.new(THREADS, 2 * count), result)
        z.grad.add(result)

    return tape.write(backward, (z,), out)


@primitive(_similarity_sums, unless=lambda z, edges, *_, **__: edges.learned)
def similarity_sums(z: Tensor, /, edges: Edges, sharpness: float, diagonal: float) -> Tensor:
    """[rows, 2]: `sum_{u->v} weight_uv E_uv` and `sum_u E_uv`, where E_uv = exp(sharpness * cosine(z_u, z_v)).

    E_vv is the constant `diagonal`. Memory grows with the square of the rows, and sharpness may be up to 50.
    """
    unit = F.normalize(z, eps=SMALLEST_NORM)
    pairs = (
        (sharpness * unit @ unit.T).exp().masked_fill(torch.eye(len(z), dtype=torch.bool, device=z.device), diagonal)
    )
    return torch.stack([edges.total(pairs[edges.target, edges.source] * edges.weights(z.dtype)), pairs.sum(1)], dim=1)
