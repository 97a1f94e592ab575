"""Scores over a whole split. Unknown labels are NaN, and are left out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    """`of_target(labels, predictions)` scores one target; for classes, those are probabilities [rows, classes]."""

    of_target: Callable[[Array, Array], float]
    for_classes: bool = True
    higher_is_better: bool = True
    needs_both_classes: bool = False


def _confusion(labels: Array, probabilities: Array) -> tuple[Array, Array, Array]:
    """For each class: rows that are right, that have it, and that were given it."""
    chosen, classes = probabilities.argmax(1), probabilities.shape[1]
    right, actual, predicted = (
        np.bincount(each.astype(int), minlength=classes) for each in (chosen[chosen == labels], labels, chosen)
    )
    return right.astype(float), actual.astype(float), predicted.astype(float)


def _balanced_accuracy(labels: Array, probabilities: Array) -> float:
    right, actual, _ = _confusion(labels, probabilities)
    return float((right[actual > 0] / actual[actual > 0]).mean())


def _macro_f1(labels: Array, probabilities: Array) -> float:
    right, actual, predicted = _confusion(labels, probabilities)
    occurs = actual + predicted > 0
    return float((2 * right[occurs] / (actual + predicted)[occurs]).mean())


def _ranking(name: str) -> Metric:
    def score(labels: Array, probabilities: Array) -> float:
        import sklearn.metrics  # takes a second, so only for the tasks that need it

        return float(getattr(sklearn.metrics, name)(labels, probabilities[:, 1]))

    return Metric(score, needs_both_classes=True)


METRICS = {
    "mae": Metric(lambda y, p: float(np.abs(p - y).mean()), for_classes=False, higher_is_better=False),
    "rmse": Metric(lambda y, p: float(np.sqrt(np.square(p - y).mean())), for_classes=False, higher_is_better=False),
    "accuracy": Metric(lambda y, p: float((p.argmax(1) == y).mean())),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "macro_f1": Metric(_macro_f1),
    "roc_auc": _ranking("roc_auc_score"),
    "ap": _ranking("average_precision_score"),
}
