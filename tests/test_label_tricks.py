import math
from pathlib import Path

import pytest
import torch
from helpers import Communities, Toy, learner_for, prepared, toy_recipe, trainer_for
from safetensors.torch import load_file
from torch_geometric.nn.models import CorrectAndSmooth, LabelPropagation

from gtricks.train import run

ALL = ["label_input", "label_reuse", "label_propagation", "correct_and_smooth", "ncontrast", "batch_norm", "dropout"]


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_held_out_labels_reach_no_weight_and_no_prediction(task, monkeypatch):
    predictions = []
    predict = type(learner_for(toy_recipe()).model).predict
    monkeypatch.setattr(
        "gtricks.model.Model.predict", lambda *args: predictions.append(predict(*args)) or predictions[-1]
    )

    def outcome(*scrambled):
        result = run(
            toy_recipe("gat", ALL, ["train.epochs=8", "train.lr=0.05"], Communities(task=task, scrambled=scrambled))
        )
        last = load_file(Path(result["run"], "seed-0", "last.safetensors"))
        return (
            {name: value for name, value in last.items() if name.startswith("learner.")},
            predictions[-1],
            result["test"],
        )

    weights, final, score = outcome()
    torch.testing.assert_close(outcome("val", "test")[0], weights, rtol=0, atol=0)
    _, other_final, other_score = outcome("test")
    assert other_final.equal(final)
    assert other_score["mean"] < score["mean"] - 0.2


def test_label_input_alone_learns_classes_without_features():
    data, settings = Communities(nodes=600, features=0), ["train.epochs=60", "train.lr=0.03"]
    blind, told = (run(toy_recipe("gcn", tricks, settings, data))["test"]["mean"] for tricks in ([], ["label_input"]))
    assert blind < 0.5
    assert told > 0.9


def passes(tricks, training):
    trainer, seen = (
        trainer_for(toy_recipe("gcn", tricks, ["tricks.label_input.reveal=0.3"], Communities(nodes=3000))),
        [],
    )
    network = trainer.learner.model.network
    network.register_forward_hook(lambda _, args, out: seen.append((args[0], out[0])))
    batch = next(trainer.feed.training(torch.Generator()))
    trainer.learner(
        next(iter(trainer.learner.batches([batch], torch.Generator())))
    ) if training else trainer.learner.eval().model(batch)
    return batch, seen


def test_a_label_is_either_shown_or_trained_on():
    given, ((batch, _),) = passes(["label_input"], training=True)
    shown, trained = batch.node["label_input"].any(1), ~batch.y.isnan()[:, 0]
    assert not (shown & trained).any()
    assert (shown | trained).equal(~given.y.isnan()[:, 0])
    assert shown.sum() / (shown | trained).sum() == pytest.approx(0.3, abs=0.04)
    assert batch.node["label_input"][shown].argmax(1).equal(given.y[shown, 0].long())


@pytest.mark.parametrize("training", [True, False])
def test_label_reuse_fills_in_what_was_not_shown(training):
    given, ((first, guess), (second, logits)) = passes(["label_input", "label_reuse"], training)
    shown = first.node["label_input"].any(1)
    assert training or shown.equal(~given.y.isnan()[:, 0])
    torch.testing.assert_close(
        second.node["label_input"], torch.where(shown[:, None], first.node["label_input"], guess.softmax(1))
    )
    assert logits.requires_grad
    assert not guess.requires_grad


def refiner(trick, settings=(), task="multiclass"):
    recipe = toy_recipe("gcn", [trick], [f"tricks.{trick}.{each}" for each in settings], Communities(task=task))
    data = prepared(recipe)
    batch = next(trainer_for(recipe, data=data).feed.training(torch.Generator()))
    return learner_for(recipe).model.refiners[trick], batch, data.splits[0].train, data.graphs.edge_index


def test_label_propagation_equals_pyg():
    module, batch, train, edge_index = refiner("label_propagation", ["mix=0.8"])
    predictions = torch.rand(90, 3).softmax(1)
    spread = LabelPropagation(50, 0.9)(batch.y[:, 0].nan_to_num().long(), edge_index, train, post_step=lambda x: x)
    wanted = 0.2 * predictions + 0.8 * spread
    torch.testing.assert_close(module(predictions, batch), wanted / wanted.sum(1, keepdim=True))


def test_label_propagation_of_numbers_is_a_weighted_mean():
    module, batch, *_ = refiner("label_propagation", ["mix=1"], "regression")
    assert module(torch.zeros(90, 1), batch.replace(y=batch.y * 0 + 7))[:-1].flatten().tolist() == pytest.approx(
        [7] * 89
    )


@pytest.mark.parametrize("scale", [None, 2.0])
def test_correct_and_smooth_equals_pyg(scale):
    module, batch, train, edge_index = refiner("correct_and_smooth", [f"scale={scale}"] if scale else [])
    predictions, labels = torch.randn(90, 3).softmax(1), batch.y[train, 0].long()
    theirs = CorrectAndSmooth(50, 0.979, 50, 0.756, autoscale=scale is None, scale=scale or 1)
    wanted = theirs.smooth(theirs.correct(predictions, labels, train, edge_index), labels, train, edge_index)
    torch.testing.assert_close(module(predictions, batch), wanted / wanted.sum(1, keepdim=True), atol=1e-4, rtol=0)


def test_predictions_that_are_exactly_right_are_not_corrected():
    module, batch, *_ = refiner("correct_and_smooth", ["smooth_steps=0"])
    right = torch.eye(3)[torch.arange(90) % 3]
    assert module(right, batch).equal(right)


def test_post_processing_changes_the_scores_but_not_the_training():
    settings, data = ["train.epochs=10", "train.lr=0.03"], Communities(nodes=600)
    plain, refined = (run(toy_recipe("mlp", tricks, settings, data)) for tricks in ([], ["correct_and_smooth"]))
    assert plain["seeds"][0]["best_epoch"] == refined["seeds"][0]["best_epoch"]
    assert min(refined[part]["mean"] - plain[part]["mean"] for part in ("val", "test")) > 0.2


@pytest.mark.parametrize(
    ("trick", "kind", "of_margin"),
    [
        ("loge", None, lambda v: math.log(1 - math.log(2) + math.log1p(math.exp(-v))) - math.log(1 - math.log(2))),
        ("robust_loss", "savage", lambda v: 1 / (1 + math.exp(v)) ** 2),
        ("robust_loss", "sigmoid", lambda v: 1 / (1 + math.exp(v))),
        ("robust_loss", "exponential", lambda v: math.exp(-v)),
    ],
)
def test_losses_equal_their_margin_forms(trick, kind, of_margin):
    loss = learner_for(
        toy_recipe("gcn", [trick], [f"tricks.{trick}.kind={kind}"] if kind else [], Toy(task="binary"))
    ).loss
    logits, y = torch.tensor([[2.0], [-1.0], [3.0], [9.0]]), torch.tensor([[1.0], [1.0], [0.0], [torch.nan]])
    assert loss.supervised(logits, y).item() == pytest.approx(sum(map(of_margin, (2, -1, -3))) / 3, rel=1e-5)
    assert loss.supervised(logits * 1e4, y).isfinite()


def test_node_targets_over_many_graphs():
    for padding in ("true", "false"):
        settings = ["train.epochs=15", "train.lr=0.03", f"train.padding={padding}"]
        assert run(toy_recipe("sage", [], settings, Toy(level="node", task="multiclass")))["test"]["mean"] == 1


def test_the_best_epoch_can_be_chosen_by_loss():
    result = run(
        toy_recipe("gcn", [], ["train.epochs=60", "train.lr=0.1", "train.select_by=loss"], Communities(purity=0.6)),
        "run",
    )
    losses = [float(line.split(",")[3]) for line in Path("run/seed-0/history.csv").read_text().splitlines()[1:]]
    assert 1 < result["seeds"][0]["best_epoch"] == losses.index(min(losses)) + 1 < 60
