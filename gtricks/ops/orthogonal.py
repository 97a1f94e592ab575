"""The nearest matrices with orthonormal rows, roughly."""

from torch import Tensor

from gtricks.ops.fusion import has_kernels
from gtricks.ops.kernels.orthogonal import CUBIC, LINEAR, QUINTIC, newton_schulz
from gtricks.ops.kernels.team import team_size


def orthogonalized(matrices: Tensor, rounds: int) -> Tensor:
    """For [count, rows, columns], with at most as many rows as columns. It has no gradient."""
    x: Tensor = matrices.detach() / matrices.detach().norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if has_kernels(x):
        x, (_, rows, width), threads = x.contiguous(), x.shape, team_size(x.numel())
        newton_schulz(threads, x.view(-1, width), rows, rounds, x.new_empty(threads, rows * (2 * rows + width)))
        return x
    for _ in range(rounds):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)
    return x
