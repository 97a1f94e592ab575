"""What the kind of target decides: the loss, what logits mean, and the metric."""

import functools
from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gtricks.data import Shapes
from gtricks.errors import InputError, suggestion
from gtricks.recipe import Training
from gtricks.train.metrics import LINK_METRICS, METRICS, Metric, link_metric, token_f1

# The default comes first.
_LOSSES = {
    "regression": ("l1", "mse"),
    "binary": ("bce",),
    "multilabel": ("bce",),
    "multiclass": ("cross_entropy", "bce"),
    "sequence": ("cross_entropy",),
}
_DEFAULT_METRIC = {
    "regression": "mae",
    "binary": "roc_auc",
    "multilabel": "roc_auc",
    "multiclass": "accuracy",
    "sequence": "token_f1",
}


def within_bounds(predictions: Tensor, y: Tensor, bounds: Tensor | None) -> Tensor:
    """A prediction on the right side of a bound is as good as exact."""
    return (
        predictions
        if bounds is None
        else torch.where((predictions - y) * bounds > 0, y.to(predictions.dtype), predictions)
    )


def _suitable_metrics(shapes: Shapes) -> Mapping[str, Metric | None]:
    if shapes.level == "link":
        return {**LINK_METRICS, **dict.fromkeys(("hits@20", "hits@50", "hits@100"))}
    if shapes.task == "sequence":
        return {"token_f1": Metric(functools.partial(token_f1, end=shapes.outputs // shapes.positions - 1))}
    return {
        name: metric
        for name, metric in METRICS.items()
        if metric.for_classes == (shapes.task != "regression")
        and not (metric.needs_both_classes and shapes.task == "multiclass" and shapes.outputs > 2)
    }


class Task:
    def __init__(self, shapes: Shapes, train: Training) -> None:
        self.kind = shapes.task
        self.loss = train.loss or _LOSSES[self.kind][0]
        if self.loss not in _LOSSES[self.kind]:
            choices = ", ".join(_LOSSES[self.kind])
            raise InputError(f"train.loss = {self.loss!r} does not suit {self.kind} targets; choose from {choices}")
        self.metric_name = train.metric or shapes.metric or _DEFAULT_METRIC[self.kind]
        self.on_links, self._positions = shapes.level == "link", shapes.positions
        suitable = _suitable_metrics(shapes)
        metric = link_metric(self.metric_name) if self.on_links else suitable.get(self.metric_name)
        if metric is None:
            hint, what = suggestion(self.metric_name, suitable), "links" if self.on_links else f"{self.kind} targets"
            raise InputError(f"train.metric = {self.metric_name!r} is no metric for {what}; {hint}")
        self.metric = metric

    def losses(self, logits: Tensor, y: Tensor) -> Tensor:
        """One for each element of `y`, which has no NaN."""
        if self.loss == "cross_entropy":
            return (
                -logits.reshape(-1, logits.shape[1] // self._positions)
                .log_softmax(1)
                .gather(1, y.long().reshape(-1, 1))
                .view_as(y)
            )
        if self.kind == "multiclass":
            chosen = (y == torch.arange(logits.shape[1], device=y.device)).to(logits.dtype)
            return F.binary_cross_entropy_with_logits(logits, chosen, reduction="none").mean(1, keepdim=True)
        function = {"l1": F.l1_loss, "mse": F.mse_loss, "bce": F.binary_cross_entropy_with_logits}[self.loss]
        return function(logits, y.to(logits.dtype), reduction="none")  # type: ignore[operator, no-any-return]

    def scorable(self, y: Tensor) -> list[int]:
        """The targets on which the metric is defined."""
        if self.on_links or self.kind == "sequence":
            return [0] * bool(len(y))
        if self.metric.needs_both_classes:
            return ((y == 0).any(0) & (y == 1).any(0)).nonzero()[:, 0].tolist()
        return (~y.isnan()).any(0).nonzero()[:, 0].tolist()

    def score(self, predictions: Tensor, y: Tensor, bounds: Tensor | None = None) -> float:
        """The mean over the scorable targets; NaN if a prediction is not finite."""
        if not predictions.isfinite().all():
            return float("nan")
        if self.metric.rivals or self.kind == "sequence":
            return self.metric.of_target(y.double().numpy(), predictions.numpy())
        if self.on_links:
            predictions, y = predictions.reshape(-1, 1), y.reshape(-1, 1)
        predictions, scores = within_bounds(predictions, y, bounds), []
        for target in self.scorable(y):
            known = ~y[:, target].isnan()
            column = predictions[known] if self.kind == "multiclass" else predictions[known, target]
            if self.kind in ("binary", "multilabel"):
                column = torch.stack([1 - column, column], dim=1)
            scores.append(self.metric.of_target(y[known, target].double().numpy(), column.numpy()))
        return float(np.mean(scores))
