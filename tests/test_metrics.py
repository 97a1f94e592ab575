import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gtricks.data import Shapes
from gtricks.errors import InputError
from gtricks.recipe import Training
from gtricks.train.task import Task

NAN = float("nan")


def task(kind, metric=None, outputs=3, loss=None):
    return Task(Shapes(task=kind, outputs=outputs), Training(metric=metric, loss=loss))


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("macro_f1", lambda y, p: metrics.f1_score(y, p, average="macro")),
    ],
)
@given(st.integers(0, 10**6))
def test_class_metrics_equal_scikit_learns(name, oracle, seed):
    random = np.random.default_rng(seed)
    y, probabilities = np.r_[0, 1, random.integers(4, size=8)], random.random((10, 5))
    score = task("multiclass", name, 5).score(torch.tensor(probabilities), torch.tensor(y)[:, None].float())
    assert score == pytest.approx(oracle(y, probabilities.argmax(1)))


@pytest.mark.parametrize(
    ("kind", "name", "oracle"),
    [
        ("multilabel", "roc_auc", metrics.roc_auc_score),
        ("multilabel", "ap", metrics.average_precision_score),
        ("regression", "mae", metrics.mean_absolute_error),
        ("regression", "rmse", metrics.root_mean_squared_error),
    ],
)
@given(st.integers(0, 10**6))
def test_gaps_are_left_out_and_ties_count_half(kind, name, oracle, seed):
    random = np.random.default_rng(seed)
    y, predictions = (
        np.r_[[[0] * 3, [1] * 3], random.choice([0, 1, NAN], (20, 3))],
        random.integers(5, size=(22, 3)) / 4,
    )
    wanted = np.mean([oracle(a[~np.isnan(a)], b[~np.isnan(a)]) for a, b in zip(y.T, predictions.T, strict=True)])
    assert task(kind, name).score(torch.tensor(predictions), torch.tensor(y)) == pytest.approx(wanted)


def test_a_target_with_one_class_is_left_out_of_the_mean():
    y, predictions = torch.tensor([[0.0, 0], [1, 0], [1, 0]]), torch.tensor([[0.2, 0.9], [0.1, 0.5], [0.7, 0.1]])
    assert task("multilabel").scorable(y) == [0]
    assert task("multilabel").score(predictions, y) == 0.5


def test_balanced_accuracy_does_not_reward_the_majority():
    assert task("binary", "balanced_accuracy").score(torch.zeros(4, 1), torch.tensor([[0.0], [0], [0], [1]])) == 0.5


@pytest.mark.parametrize("options", [{"metric": "mae"}, {"metric": "roc_auc"}, {"metric": "acuracy"}, {"loss": "l1"}])
def test_a_metric_or_loss_that_does_not_suit_the_task_is_refused(options):
    with pytest.raises(InputError, match=f"train.{next(iter(options))}"):
        task("multiclass", **options)
