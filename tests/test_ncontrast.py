import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import Communities, prepared, toy_recipe, trainer_for
from hypothesis import given
from hypothesis import strategies as st

from gtricks import ops
from gtricks.model import Output
from gtricks_plugins.tricks.ncontrast import nearness


def dense_power(source, target, nodes, hops):
    joined = torch.eye(nodes).index_put_((target, source), (source != target).float(), accumulate=True)
    scale = joined.sum(1).rsqrt()
    return (scale[:, None] * joined * scale).matrix_power(hops)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_nearness_is_the_dense_power_on_the_sample(seed, hops):
    torch.manual_seed(seed)
    source, target, rows = torch.randint(30, (40,)), torch.randint(30, (40,)).sort().values, torch.randint(30, (12,))
    near, far, values = nearness(ops.Edges(source, target, 30), rows, hops)
    got = torch.zeros(12, 12).index_put_((far, near), values)
    torch.testing.assert_close(got, dense_power(source, target, 30, hops)[rows][:, rows])


def sampled(backbone, *settings):
    recipe = toy_recipe(backbone, ["ncontrast"], [f"tricks.ncontrast.{each}" for each in settings], Communities())
    trainer, generator = trainer_for(recipe), torch.Generator().manual_seed(0)
    return trainer, next(iter(trainer.learner.batches(trainer.feed.training(generator), generator))), prepared(recipe)


def by_formula(form, z, gamma):
    others, cosine = 1 - torch.eye(len(z)), F.normalize(z) @ F.normalize(z).T
    if form == "code":
        exponents = torch.exp(2 * cosine * others)
        return -torch.log((gamma * exponents).sum(1) / exponents.sum(1) + 1e-8).mean()
    has_neighbour = (gamma * others).sum(1) > 0
    assert not has_neighbour.all()
    exponents = (torch.exp(2 * cosine if form == "paper" else z @ z.T) * others)[has_neighbour]
    above, below = (gamma, torch.ones_like(gamma)) if form == "paper" else (gamma > 0, gamma == 0)
    return -torch.log((exponents * above[has_neighbour]).sum(1) / (exponents * below[has_neighbour]).sum(1)).mean()


@pytest.mark.parametrize("form", ["code", "paper", "simplified"])
def test_each_form_equals_its_formula(form):
    trainer, batch, data = sampled(
        "gcn", f"form={form}", "sample=24", "hops=1", "weight=3", *["temperature=0.5"] * (form != "simplified")
    )
    rows, z = batch.graph["ncontrast_rows"], torch.randn(90, 4, requires_grad=True)
    ours = trainer.learner.loss.terms["ncontrast"](Output(None, z), batch)
    wanted = 3 * by_formula(form, z[rows], dense_power(*data.graphs.edge_index, 90, 1)[rows][:, rows])
    torch.testing.assert_close(ours, wanted)
    torch.testing.assert_close(torch.autograd.grad(ours, z), torch.autograd.grad(wanted, z))


@pytest.mark.parametrize("size", [20, 2000])
def test_an_mlp_computes_only_the_sample_and_each_training_node_once(size):
    _, batch, data = sampled("mlp", f"sample={size}")
    labelled, train = ~batch.y.isnan()[:, 0], data.splits[0].train
    assert batch.num_nodes == len(train) + min(size, 90) // 2
    ours, wanted = (
        torch.cat([batch.node["values"], batch.y], 1)[labelled],
        torch.cat([data.graphs.node["values"], data.y], 1)[train],
    )
    assert sorted(ours.tolist()) == sorted(wanted.tolist())


def test_two_hundred_thousand_nodes_train_in_two_gigabytes():
    if not Path("/proc/self/status").exists():  # getrusage would report the peak of pytest itself, if that is higher
        pytest.skip("needs /proc")
    script = (
        "import dataclasses, helpers; from gtricks.recipe import *; from gtricks.train import run;"
        "recipe = load_recipe('graph_mlp/cora', Overrides(['train.epochs=2']));"
        "run(dataclasses.replace(recipe, data=helpers.Communities(nodes=200_000, features=64)),"
        "device='cpu', threads=1);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.append({str(Path(__file__).parent)!r}); {script}"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert int(done.stdout) * 1024 < 2e9
