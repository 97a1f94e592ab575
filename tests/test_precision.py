"""Products with bfloat16 factors, against exact products of rounded numbers."""

import contextlib
import os
import subprocess
import sys

import pytest
import torch
from helpers import batch_of, gradients, learner_for, prepared, toy_recipe
from hypothesis import given
from hypothesis import strategies as st

import gtricks
from gtricks import ops


def rounded(x):
    return x.detach().bfloat16().double()


def check_linear(count, inputs, outputs, idle):
    x, weight, bias, add = (
        torch.randn(shape, requires_grad=True)
        for shape in ((count, inputs), (outputs, inputs), (outputs,), (count, outputs))
    )
    grad = torch.randn(count, outputs) * (torch.rand(count, 1) >= idle)
    with ops.products_in("bfloat16"):
        out = ops.linear(x, weight, bias, add)
    out.backward(grad)
    for found, exact in (
        (out, rounded(x) @ rounded(weight).T + bias + add),
        (x.grad, rounded(grad) @ rounded(weight)),
        (weight.grad, rounded(grad).T @ rounded(x)),
        (bias.grad, grad.double().sum(0)),
    ):
        torch.testing.assert_close(
            found.double(), exact, rtol=0, atol=3e-4
        )  # rounding itself moves them 100 times more


widths = st.sampled_from([1, 2, 3, 16, 33, 70, 81, 130, 257, 600])


@given(
    st.integers(0, 2**31),
    st.sampled_from([0, 1, 2, 5, 64, 333, 1601]),
    widths,
    widths,
    st.sampled_from([0, 0.8]),
    st.integers(1, 3),
)
def test_linear_rounds_its_factors_and_nothing_else(seed, count, inputs, outputs, idle, team):
    torch.manual_seed(seed)
    torch.set_num_threads(team)
    check_linear(count, inputs, outputs, idle)


def test_a_processor_without_the_instruction_gives_the_same():
    script = "from test_precision import check_linear; check_linear(333, 81, 70, 0)"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": "kernels"}
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | generic | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True
    )


@pytest.mark.parametrize("mode", [contextlib.nullcontext, ops.plain_torch])
def test_ties_and_special_values_round_as_in_torch(mode):
    x = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, 3.4e38, torch.inf, -torch.inf, torch.nan, 0])[:, None]
    with mode(), ops.products_in("bfloat16"):
        torch.testing.assert_close(
            ops.linear(x, torch.ones(1, 1)), x.bfloat16().float(), rtol=0, atol=0, equal_nan=True
        )
    torch.testing.assert_close(ops.linear(x, torch.ones(1, 1)), x, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, ops.plain_torch])
def test_orthogonalized_keeps_singular_values_near_one(mode):
    torch.manual_seed(0)
    matrices = torch.randn(3, 33, 70)
    with mode(), ops.products_in("bfloat16"):
        rough = ops.orthogonalized(matrices, 5)
    assert 0 < (rough - ops.orthogonalized(matrices, 5)).abs().max() < 0.05
    assert rough.dtype is torch.float32
    assert (torch.linalg.svdvals(rough) - 1).abs().max() < 0.35


@pytest.mark.parametrize("mode", [contextlib.nullcontext, ops.plain_torch])
def test_only_training_is_rounded(mode):
    grads, predictions = [], []
    for precision in ("float32", "bfloat16"):
        recipe = toy_recipe(settings=[f"train.precision={precision}"])
        learner, batch = learner_for(recipe), batch_of(prepared(recipe), range(16))
        with mode():
            predictions.append(learner.model.eval().predict(batch))
            learner.train()(batch)
        grads.append(torch.cat([each.flatten() for each in gradients(learner).values()]))
    assert torch.equal(*predictions)
    assert 1e-4 < (grads[0] - grads[1]).norm() / grads[0].norm() < 0.3


def test_a_run_learns_as_well():
    exact, rough = (
        gtricks.run(gtricks.load_recipe("tuned_gcn", settings={"train.epochs": 30, "train.precision": each}), each)
        for each in ("float32", "bfloat16")
    )
    assert rough["val"]["mean"] == pytest.approx(exact["val"]["mean"], abs=0.02)
    assert rough["val"]["mean"] > 0.9
