import copy
import csv
import json
import math
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from helpers import GNN_PLUS, Toy, batch_of, gradients, learner_for, prepared, toy_recipe, trainer_for
from safetensors.torch import load_file

from gtricks import ops, registry
from gtricks.errors import InputError, TrainingError
from gtricks.hooks import Trick, hookimpl
from gtricks.recipe import Training
from gtricks.train import Observer, RunFolder, loop, run
from gtricks.train.optimizer import learning_rate


@pytest.fixture(autouse=True)
def _toy_is_installed(monkeypatch):
    """So that a run folder's recipe, which says nci, can be read back."""
    load = registry.Registry.load
    monkeypatch.setattr(
        registry.Registry,
        "load",
        lambda self, kind, name: (Toy, self.find(kind, name)) if kind == "dataset" else load(self, kind, name),
    )


def best(result, seed=0):
    return load_file(Path(result["run"], f"seed-{seed}", "best.safetensors"))


def history(folder, seed=0):
    return list(csv.DictReader(Path(folder, f"seed-{seed}", "history.csv").read_text().splitlines()))


def assert_identical(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("task", "metric", "low", "high"),
    [
        ("regression", "mae", 0, 0.4),
        ("binary", "roc_auc", 0.95, 1),
        ("multilabel", "roc_auc", 0.95, 1),
        ("multiclass", "accuracy", 0.85, 1),
    ],
)
def test_each_task_is_learned(task, metric, low, high):
    result = run(
        toy_recipe(settings=["train.epochs=25", "train.lr=0.01", "backbone.hidden=24"], data=Toy(task=task, count=400))
    )
    assert result["metric"] == metric
    assert low <= result["test"]["mean"] <= high


@pytest.mark.parametrize("threads", [1, 2])
def test_a_seed_gives_the_same_result_alone_or_among_others(threads):
    settings, data = ["backbone.hidden=64", "train.batch_size=200"], Toy(count=400)
    alone = run(toy_recipe(settings=[*settings, "train.seeds=[1]"], data=data), threads=threads)
    both = run(toy_recipe(settings=[*settings, "train.seeds=[0, 1]"], data=data), threads=threads)
    assert_identical(best(alone, 1), best(both, 1))
    first, second = (each["test"] for each in both["seeds"])
    assert first != second == alone["test"]["mean"]
    assert both["test"] == pytest.approx({"mean": (first + second) / 2, "std": abs(first - second) / math.sqrt(2)})


def test_test_labels_reach_no_weight():
    plain, scaled = (run(toy_recipe(data=Toy(held_out_scale=scale))) for scale in (1, 100))
    assert_identical(best(plain), best(scaled))
    assert scaled["test"]["mean"] > 10 * plain["test"]["mean"]


def test_no_batch_holds_a_held_out_label():
    trainer, seen = trainer_for(toy_recipe()), []
    trainer.learner.model.register_forward_pre_hook(lambda _, args: seen.append(args[0].y))
    trainer.feed.validation_logits(trainer.learner), trainer.feed.predictions(trainer.learner, "test")
    assert len(torch.cat(seen)) == 27
    assert torch.cat(seen).isnan().all()


def test_the_test_score_is_that_of_the_best_validation_epoch():
    recipe = toy_recipe(settings=["train.epochs=40", "train.lr=0.05", "train.schedule=constant", "train.patience=4"])
    result = run(recipe, "run")
    (seed,), scores = result["seeds"], [float(row["val"]) for row in history("run")]
    assert seed["best_epoch"] == scores.index(min(scores)) + 1 == seed["epochs"] - 4
    shutil.move("run", "moved")
    data = prepared(recipe)
    logits = RunFolder("moved").model(0)(batch_of(data, data.splits[0].test)).logits
    assert (logits - data.y[data.splits[0].test]).abs().mean().item() == pytest.approx(seed["test"], abs=1e-5)


@pytest.mark.parametrize("backbone", GNN_PLUS)
def test_a_last_batch_of_one_atom_trains(backbone):
    recipe = toy_recipe(backbone)
    data = prepared(recipe)
    trainer = trainer_for(recipe, data=data)
    assert trainer.step(batch_of(data, [data.graphs.node_ptr.diff().argmin()]), 0).isfinite()
    assert all(value.isfinite().all() for value in trainer.learner.state_dict().values())


@pytest.mark.parametrize(
    ("name", "oracle"), [("adamw", torch.optim.AdamW), ("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)]
)
@pytest.mark.parametrize("clip", [0, 0.1])
def test_updates_equal_torchs_optimizers(name, oracle, clip):
    settings = [
        f"train.optimizer={name}",
        f"train.clip={clip}",
        "train.weight_decay=0.1",
        "train.schedule=constant",
        "train.warmup=0",
    ]
    recipe = toy_recipe("gin", ["residual", "ffn"], settings)
    data = prepared(recipe)
    trainer = trainer_for(recipe, data=data)
    model = copy.deepcopy(trainer.learner.model)
    optimizer = oracle(model.parameters(), 1e-3, weight_decay=0.1)
    for number in range(5):
        batch = batch_of(data, range(number, number + 8))
        trainer.step(batch, number)
        optimizer.zero_grad()
        torch.nn.functional.l1_loss(model(batch).logits, batch.y).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), clip or math.inf)
        optimizer.step()
    torch.testing.assert_close(trainer.learner.model.state_dict(), model.state_dict())


def test_the_papers_schedule():
    train = Training(epochs=2000, warmup=0.025, schedule_by="epoch", lr=1.0)
    rates = [learning_rate(train, epoch * 313 + 7, 313) for epoch in (0, 25, 50, 1025, 1999)]
    assert rates == pytest.approx([1e-6, 0.5, 1, 0.5, (1 + math.cos(math.pi * 1949 / 1950)) / 2])


@pytest.mark.parametrize("schedule", ["cosine", "linear", "constant"])
@pytest.mark.parametrize(("epochs", "steps"), [(1, 1), (1, 3), (3, 100)])
def test_a_run_of_any_length_reaches_its_rate(schedule, epochs, steps):
    train = Training(epochs=epochs, warmup=0.6, schedule=schedule, lr=1.0)
    rates = [learning_rate(train, step, steps) for step in range(epochs * steps)]
    peak = rates.index(1)
    assert min(rates) > 0
    assert rates[:peak] == sorted(rates[:peak])
    assert rates[peak:] == sorted(rates[peak:], reverse=True)


def at_step(monkeypatch, wanted, action):
    step, calls = loop.Trainer.step, iter(range(10**6))

    def watched(trainer, batch, number):
        if next(calls) == wanted:
            action(trainer)
        return step(trainer, batch, number)

    monkeypatch.setattr(loop.Trainer, "step", watched)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_weights(monkeypatch):
    settings = ["train.schedule=constant", "train.warmup=0"]
    wanted = best(run(toy_recipe(settings=[*settings, "train.epochs=2"])))
    at_step(monkeypatch, 7, lambda trainer: trainer.optimizer.weights.fill_(torch.nan))
    with pytest.raises(
        TrainingError, match=r"seed 0, epoch 3: the loss is nan at step 2\. The best weights, of epoch \d, are kept"
    ):
        run(toy_recipe(settings=settings), "run")
    assert_identical(best({"run": "run"}), wanted)
    assert RunFolder("run").result()["status"] == "failed"


class Killed(BaseException):
    pass


def die(trainer):
    raise Killed


@pytest.mark.parametrize("step", [0, 2, 4, 8, 9, 13, 17])
@pytest.mark.parametrize(
    ("action", "error"), [(lambda _: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt), (die, Killed)]
)
def test_a_resumed_run_ends_as_one_left_alone(monkeypatch, step, action, error):
    recipe = toy_recipe(settings=["train.seeds=[0, 1]"])
    monkeypatch.setattr("gtricks.train.runs.save_curves", lambda *_: None)
    whole = run(recipe)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    at_step(monkeypatch, step, action)
    with pytest.raises(error):
        run(recipe, "run")
    resumed = run(recipe, "run", resume=True)
    assert (resumed["val"], resumed["test"]) == (whole["val"], whole["test"])
    for seed in (0, 1):
        assert_identical(best(resumed, seed), best(whole, seed))
        assert [row["loss"] for row in history("run", seed)] == [row["loss"] for row in history(whole["run"], seed)]


def test_a_run_is_never_overwritten():
    run(toy_recipe(), "run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    with pytest.raises(InputError, match="--resume"):
        run(toy_recipe(), "run")
    with pytest.raises(InputError, match=r"train.lr was 0.001 and is now 0.5"):
        run(toy_recipe(settings=["train.lr=0.5"]), "run", resume=True)
    assert before == {path: path.read_bytes() for path in Path("run").rglob("*.*")}


def test_two_runs_cannot_share_a_folder():
    class Rival(Observer):
        def validated(self, progress):
            run(toy_recipe(), "run", resume=True)

    with pytest.raises(InputError, match="another process"):
        run(toy_recipe(), "run", observer=Rival())


def test_a_folder_from_a_later_release_is_refused():
    Path("run").mkdir()
    Path("run/result.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade gtricks"):
        RunFolder("run").result()


@pytest.mark.parametrize("held", ["none", "ones", "strided"])
def test_a_step_adds_to_whatever_gradients_there_are(held):
    recipe = toy_recipe(tricks=["ffn", "edge_features"])
    batch, ours, plain = batch_of(prepared(recipe), range(8)), learner_for(recipe), learner_for(recipe)
    for own, other in zip(ours.parameters(), plain.parameters(), strict=True) if held != "none" else ():
        own.grad, other.grad = torch.ones(*own.shape, 1 + (held == "strided"))[..., 0], torch.ones_like(other)
    ours(batch)
    with ops.plain_torch():
        plain(batch)
    torch.testing.assert_close(gradients(ours), gradients(plain), rtol=1e-3, atol=1e-4)


def test_a_loss_term_can_ask_for_a_parameters_gradient():
    found = []

    class Probe(torch.nn.Module):
        def forward(self, output, batch):
            found.extend(torch.autograd.grad(output.logits.sum(), last, retain_graph=True))
            return output.logits.new_zeros(())

    class Probing(Trick):
        @hookimpl
        def loss_term(self):
            return Probe()

    recipe = toy_recipe(extra={"probing": Probing()})
    learner = learner_for(recipe)
    last = learner.model.network.head.linear_2.bias
    learner(batch_of(prepared(recipe), range(8)))
    assert found[0].tolist() == [8]
