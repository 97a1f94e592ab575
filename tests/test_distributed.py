"""Several gloo processes against one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import Communities, Toy, command, quick, toy_recipe, trainer_for
from safetensors.torch import load_file
from test_executors import sabotaged
from test_studies import molecules

import gtricks
from gtricks.errors import InputError
from gtricks.model import Share

WITHOUT_CHANCE = ["batch_norm", "dropout", "rwse"]


def assert_same_training(one, other):
    """Adam's moments are running means of the gradients and their squares, so they would show a wrong weighting."""
    first, second = (load_file(f"{name}/seed-0/last.safetensors") for name in (one, other))
    for name in ("optimizer.mean", "optimizer.square"):
        torch.testing.assert_close(first[name], second[name], rtol=1e-3, atol=1e-4 * float(first[name].abs().max()))
    assert first["optimizer.step"] == second["optimizer.step"] > 1
    assert sorted(path.relative_to(one) for path in Path(one).rglob("*")) == sorted(
        path.relative_to(other) for path in Path(other).rglob("*")
    )


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("size", [3, 4, 16, 32, 33, 50])
def test_each_graph_is_in_exactly_one_share(size, ranks):
    feed, shares = trainer_for(toy_recipe(settings=[f"train.batch_size={size}"])).feed, []
    whole = [batch.y[:, 0].sort().values for batch in feed.training(torch.Generator().manual_seed(0))]
    for rank in range(ranks):
        feed.share = Share(rank, ranks)
        shares.append([batch.y[~batch.y.isnan()] for batch in feed.training(torch.Generator().manual_seed(0))])
    assert all(torch.cat(parts).sort().values.equal(y) for y, *parts in zip(whole, *shares, strict=True))


@pytest.mark.parametrize("setting", ["neighbor_sampling.batch_size=53", "partition.parts=3"])
def test_each_node_is_in_exactly_one_share(setting):
    trainer = trainer_for(toy_recipe("gcn", [setting.partition(".")[0]], [f"tricks.{setting}"], Communities()))
    whole, labels = next(trainer.feed.training(torch.Generator())), []
    whole = whole.replace(y=whole.y * 0 + torch.arange(90)[:, None])
    for rank in range(2):
        trainer.learner.share = Share(rank, 2)
        batches = list(trainer.learner.batches([whole], torch.Generator().manual_seed(0)))
        assert len(batches) == trainer.learner.count_batches(1, trainer.feed.labelled) == 2
        labels += [batch.y[~batch.y.isnan()] for batch in batches]
    assert torch.cat(labels).sort().values.equal(whole.y[~whole.y.isnan()])


@pytest.mark.parametrize(
    "recipe",
    [
        # 33 graphs with unknown labels among them, so that the counts differ and the last batch has one graph.
        toy_recipe(
            tricks=["ffn", "edge_features", "standardize"], settings=["train.clip=0"], data=Toy(task="multilabel")
        ),
        toy_recipe(
            "sage",
            ["neighbor_sampling"],
            ["train.clip=0", "tricks.neighbor_sampling={fanout=-1,batch_size=53}"],
            Communities(),
        ),
    ],
    ids=["graphs", "sampled"],
)
def test_two_processes_give_the_gradients_of_one(recipe, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))  # for the toy data
    one, two = gtricks.run(recipe, "one"), gtricks.run(recipe, "two", devices=2)
    assert_same_training("one", "two")
    assert (two["val"]["mean"], two["hardware"]["processes"]) == (pytest.approx(one["val"]["mean"]), 2)


def test_a_killed_process_ends_the_job_and_resume_goes_on(capsys, monkeypatch):
    Path("my.toml").write_text(sabotaged(0, with_tricks="partition").toml())
    # Each process saves at every chance, and the fuse is lit in the third epoch.
    trigger = (
        "        self.steps = getattr(self, 'steps', 0) + 1\n        if self.steps < 6:\n            return losses\n"
    )
    source = Path("sabotage.py").read_text().replace("        (self.folder /", f"{trigger}        (self.folder /")
    Path("sabotage.py").write_text(
        source.replace(
            "        self.folder = ",
            "        __import__('gtricks.train.loop').train.loop.CHECKPOINT_SECONDS = 0\n        self.folder = ",
        )
    )
    Path("fuse-0").touch()
    arguments = ["run", "my.toml", "--plugin", "sabotage.py", "--devices", 2, "--json"]
    monkeypatch.setattr("gtricks.train.loop.CHECKPOINT_SECONDS", 30)  # so that it is put back in this process
    status, _, error = command(capsys, *arguments, "--out", "run")
    assert (status, "of 2 died" in error, "--resume" in error) == (1, True, True)
    assert load_file("run/seed-0/last.safetensors")["optimizer.step"] == 4
    resumed, whole = (json.loads(command(capsys, *arguments, "--out", out, "--resume")[1]) for out in ("run", "whole"))
    assert resumed["status"] == "done"
    torch.testing.assert_close(
        *(load_file(f"{each['run']}/seed-0/last.safetensors") for each in (resumed, whole)), rtol=0, atol=0
    )


def test_torchrun_as_two_machines_writes_one_run_folder():
    recipe = quick(
        "gcn_plus",
        molecules(),
        {"train.batch_size": 19, "train.clip": 0.0, "train.lr": 1e-4},
        without_tricks=WITHOUT_CHANCE,
    )
    Path("my.toml").write_text(recipe.toml())
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        launch = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {free.getsockname()[1]}"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "OMP_NUM_THREADS": "1"}
    machines = [
        subprocess.Popen(
            [sys.executable, *f"{launch} --node-rank {rank} -m gtricks run my.toml --out run-{rank} --json".split()],
            stdout=subprocess.PIPE,
            env=environment,
        )
        for rank in range(2)
    ]
    first, second = (machine.communicate(timeout=200)[0] for machine in machines)
    assert ([machine.returncode for machine in machines], second, Path("run-1").exists()) == ([0, 0], b"", False)
    assert json.loads(first)["val"]["mean"] == pytest.approx(gtricks.run(recipe, "one")["val"]["mean"], rel=1e-4)
    assert_same_training("one", "run-0")


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        (toy_recipe("gcn", [], data=Communities()), {}, "one whole graph"),
        (toy_recipe(settings=["train.batch_size=1"]), {}, "too small to share"),
        (toy_recipe(), {"jobs": 2}, "choose one"),
        (toy_recipe(), {"devices": 0}, "--devices 0"),
    ],
)
def test_what_cannot_be_shared_is_refused(recipe, options, message):
    with pytest.raises(InputError, match=message):
        gtricks.run(recipe, **{"devices": 2} | options)
