"""Scores over a whole split. Unknown labels are NaN, and are left out."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gtricks.data.negatives import Filter

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    """`of_target(labels, predictions)` scores one target; for classes, those are probabilities [rows, classes]."""

    of_target: Callable[[Array, Array], float]
    for_classes: bool = True
    higher_is_better: bool = True
    needs_both_classes: bool = False
    least_negatives: int = 1  # for links
    rivals: Filter | None = None  # for links: whether an edge is ranked among those with another target, and which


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


def _hits(top: int, labels: Array, probabilities: Array) -> float:
    """The share of edges that score above all but `top` - 1 of the other pairs."""
    others = np.sort(probabilities[labels == 0, 1])
    return float((probabilities[labels == 1, 1] > others[-top]).mean()) if len(others) >= top else 1.0


def _reciprocal_rank(labels: Array, scores: Array) -> float:
    """Both are [..., 1 + rivals]. An edge that ties has the mean of its best and its worst rank."""
    own, rivals = scores[..., :1], np.where(labels[..., 1:] == 0, scores[..., 1:], -np.inf)
    return float((1 / (1 + ((rivals > own).sum(-1) + (rivals >= own).sum(-1)) / 2)).mean())


def token_f1(labels: Array, tokens: Array, end: int) -> float:
    """Between the sets of tokens before the first `end`, averaged over rows."""

    def distinct(rows: Array) -> Array:
        ordered = np.sort(np.where((rows == end).cumsum(1) > 0, np.nan, rows))
        return np.where(np.diff(ordered, prepend=-1) == 0, np.nan, ordered)

    truth, guess = distinct(labels), distinct(tokens)
    sizes = (~np.isnan(truth)).sum(1) + (~np.isnan(guess)).sum(1)
    return float((2 * (truth[:, :, None] == guess[:, None]).sum((1, 2)) / np.maximum(sizes, 1)).mean())


LINK_METRICS = {
    "roc_auc": METRICS["roc_auc"],
    "ap": METRICS["ap"],
    "mrr": Metric(_reciprocal_rank, rivals="raw"),
    "mrr_filtered": Metric(_reciprocal_rank, rivals="filtered"),
    "mrr_extended": Metric(_reciprocal_rank, rivals="extended"),
}


def link_metric(name: str) -> Metric | None:
    hits = re.fullmatch(r"hits@([1-9][0-9]{0,8})", name)
    return (
        Metric(functools.partial(_hits, int(hits[1])), least_negatives=int(hits[1])) if hits else LINK_METRICS.get(name)
    )


def higher_is_better(name: str) -> bool:
    return name not in METRICS or METRICS[name].higher_is_better
