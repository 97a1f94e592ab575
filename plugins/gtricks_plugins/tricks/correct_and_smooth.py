import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Labels, Setup

LARGEST_SCALE = 1000


class CorrectAndSmooth(Trick):
    """Spreads the model's errors on training nodes to their neighbours, then smooths the predictions.

    spread(X0) repeats X = f(alpha S X + (1 - alpha) X0), with S = D^-1/2 A D^-1/2
    correct: Z = Z + s * spread(Y - Z on training nodes, 0 elsewhere); f clamps to [-1, 1]
    smooth:  Z = spread(Y on training nodes, Z elsewhere); f clamps to [0, 1]

    Unless scale is set, s gives each node's correction the mean size of a training node's error. With a fixed scale, f
    instead resets the training nodes. Training and the choice of epoch are not affected. What Bag of Tricks calls C&S
    is correct_steps = 0, smooth_alpha = 0.6 and loops = true.

    Paper: Huang et al., 2021, arXiv:2010.13993. The defaults are the gtrick library's for ogbn-arxiv.
    """

    correct_steps: int = Field(50, ge=0, le=1000)
    """0 leaves the correction out."""
    correct_alpha: float = Field(0.979, gt=0, le=1)
    """How far errors travel."""
    smooth_steps: int = Field(50, ge=0, le=1000)
    """0 leaves the smoothing out."""
    smooth_alpha: float = Field(0.756, gt=0, le=1)
    """How far predictions travel."""
    scale: float | None = Field(None, gt=0)
    """A fixed s."""
    loops: bool = False
    """Whether S is built from A + I."""

    def ranges(self) -> dict[str, Choices]:
        return {"correct_alpha": Range(low=0.3, high=1.0), "smooth_alpha": Range(low=0.1, high=0.95)}

    @hookimpl
    def refine(self, setup: Setup) -> nn.Module | None:
        setup.require_nodes()
        setup.require_classes()
        return Refinement(setup.labels, self) if self.correct_steps or self.smooth_steps else None


class Refinement(nn.Module):
    handles_padding = True

    def __init__(self, labels: Labels, options: CorrectAndSmooth) -> None:
        super().__init__()
        self.labels, self.options = labels, options

    def forward(self, predictions: Tensor, batch: Batch) -> Tensor:
        labels, options, edges = self.labels, self.options, batch.edges.normalized(loops=self.options.loops)
        known, truth, z = labels.known(batch.y), labels.of_targets(batch.y), labels.of_predictions(predictions)
        if options.correct_steps:
            z = z + self._correction((truth - z) * known, known, edges, batch.members)
        z = ops.diffuse(
            torch.where(known, truth, z), edges, options.smooth_alpha, options.smooth_steps, lambda x: x.clamp(0, 1)
        )
        return labels.as_predictions(z.clamp(min=0), predictions)

    def _correction(self, errors: Tensor, known: Tensor, edges: ops.Edges, members: ops.Edges) -> Tensor:
        alpha, steps, scale = self.options.correct_alpha, self.options.correct_steps, self.options.scale
        if scale is not None:
            return scale * ops.diffuse(errors, edges, alpha, steps, lambda x: torch.where(known, errors, x))
        spread = ops.diffuse(errors, edges, alpha, steps, lambda x: x.clamp(-1, 1))
        usual = members.total(errors.abs().sum(1)) / members.total(known.any(1).to(errors.dtype))  # in each graph
        factor = usual[members.target, None] / spread.abs().sum(1, keepdim=True)
        return spread * torch.where(factor <= LARGEST_SCALE, factor, 1.0)  # also 1 for 0 / 0, when there is no error
