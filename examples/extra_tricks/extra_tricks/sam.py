from pydantic import Field
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.hooks import Trick, hookimpl
from gtricks.train import Step


class Sam(Trick):
    """Sharpness-aware minimisation: takes the gradient a short way uphill, at the cost of a second pass.

    gradient = grad L(w + radius * g / |g|), with g = grad L(w)

    Foret et al. 2021, arXiv:2010.01412.
    """

    radius: float = Field(0.05, gt=0)
    """How far uphill, as an L2 norm over all parameters; the paper's rho."""

    @hookimpl
    def wrap_step(self) -> nn.Module:
        return UphillStep(self.radius)


class UphillStep(nn.Module):
    def __init__(self, radius: float) -> None:
        super().__init__()
        self.radius = radius

    def forward(self, step: Step, batch: Batch, weight: float) -> Tensor:
        saved = [(p, p.detach().clone(), p.grad) for p in step.parameters()]
        for p, _, _ in saved:
            p.grad = None  # what an outer wrapper has accumulated must not steer the climb
        loss = step(batch, 1.0)
        norm = sum(p.grad.square().sum() for p, _, _ in saved if p.grad is not None) ** 0.5
        for p, _, accumulated in saved:
            if p.grad is not None:
                p.detach().add_(self.radius * p.grad / (norm + 1e-12))
            p.grad = accumulated
        with step.keeping_buffers():
            step(batch, weight)
        for p, value, _ in saved:
            p.detach().copy_(value)
        return loss
