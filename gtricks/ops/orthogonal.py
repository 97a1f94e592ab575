"""The nearest matrices with orthonormal rows, roughly."""

from torch import Tensor

from gtricks.ops.fusion import has_kernels
from gtricks.ops.kernels.orthogonal import CUBIC, LINEAR, QUINTIC, newton_schulz
from gtricks.ops.kernels.team import team_size
from gtricks.ops.precision import as_factor, rounds_factors


def orthogonalized(matrices: Tensor, rounds: int) -> Tensor:
    """For [count, rows, columns], with at most as many rows as columns. It has no gradient."""
    x: Tensor = matrices.detach() / matrices.detach().norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if has_kernels(x):
        x, (_, rows, width), threads = x.contiguous(), x.shape, team_size(x.numel())
        space = x.new_empty(threads, rows * (2 * rows + width))
        newton_schulz(threads, rounds_factors(), x.view(-1, width), rows, rounds, space)
        return x
    x = as_factor(x)
    for _ in range(rounds):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)
    return x.to(matrices.dtype)
