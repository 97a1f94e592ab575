import contextlib
import inspect
from types import SimpleNamespace

import pytest
import torch
from extra_tricks.degree_encoding import DegreeEncoding
from extra_tricks.drop_path import DropPath
from extra_tricks.focal_loss import FocalLoss
from extra_tricks.pair_norm import PairNorm
from extra_tricks.sam import Sam
from torch import nn
from torch.testing import assert_close

import gtricks
from gtricks.testing import assert_sound

TRICKS = {
    "degree_encoding": DegreeEncoding,
    "drop_path": DropPath,
    "focal_loss": FocalLoss,
    "pair_norm": PairNorm,
    "sam": Sam,
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def site(layer=0, in_width=3):
    setup = SimpleNamespace(backbone=SimpleNamespace(layers=4))
    return SimpleNamespace(setup=setup, layer=layer, rows="node", in_width=in_width, width=3, is_output=False)


def batch_of(sizes):
    owners = torch.repeat_interleave(torch.tensor(sizes))
    members = SimpleNamespace(target=owners, total=lambda x: torch.stack([part.sum(0) for part in x.split(sizes)]))
    return SimpleNamespace(num_graphs=len(sizes), members=members)


@pytest.mark.parametrize("name", TRICKS)
def test_passes_the_checks(name):
    assert_sound(TRICKS[name]())


def test_pair_norm_treats_each_graph_alone():
    x, sizes = torch.randn(8, 3), [3, 1, 4]
    centred = [part - part.mean(0) for part in x.split(sizes)]
    expected = torch.cat([2 * c / (c.square().sum() / len(c) + 1e-6).sqrt() for c in centred])
    assert_close(PairNorm(scale=2).after_slot(site())(x, batch_of(sizes)), expected)


def test_drop_path_drops_or_rescales_a_whole_graphs_update():
    batch = batch_of([2] * 1000)
    batch.edges = SimpleNamespace(target=torch.arange(1, 2000, 2))  # one edge in each graph
    x, e = torch.randn(2000, 3), torch.randn(1000, 3)

    def layer(x, e, batch):
        return x + 1, e + 2

    module = DropPath(rate=0.5).wrap_layer(site(layer=1))  # p = 1 - 0.5 * 2 / 4
    new_x, new_e = module(layer, x, e, batch)
    kept = (new_e != e)[:, :1].float()
    assert kept.mean().item() == pytest.approx(0.75, abs=0.05)
    assert_close(new_x, x + kept.repeat_interleave(2, 0) / 0.75)
    assert_close(new_e, e + 2 * kept / 0.75)
    assert_close(module.eval()(layer, x, e, batch), (x + 1, e + 2))
    assert DropPath().wrap_layer(site(in_width=5)) is None


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_follows_the_formula(gamma):
    p = torch.tensor([[0.01], [0.5], [0.9], [1.0]])
    losses = (-p.log()).requires_grad_()
    focal = FocalLoss(gamma=gamma).transform_loss(SimpleNamespace(require_classes=lambda: None))(losses)
    assert_close(focal, -((1 - p) ** gamma) * p.log())
    assert torch.autograd.grad(focal.sum(), losses)[0].isfinite().all()


def test_degree_encoding_adds_the_embedding_of_the_capped_degree():
    edges = SimpleNamespace(target=torch.tensor([0, 0, 0, 1, 2, 2]))
    graphs = SimpleNamespace(edges=edges, num_nodes=4, with_fields=SimpleNamespace)
    trick, x = DegreeEncoding(cap=2), torch.randn(4, 3)
    module = trick.wrap_layer(site())
    new_x, _ = module(lambda x, e, batch: (x, e), x, None, trick.prepare(graphs))
    assert_close(new_x, x + module.table.weight[[2, 1, 2, 0]])
    assert trick.wrap_layer(site(layer=1)) is None


class CubicStep(nn.Module):
    """A step on sum(w^3) / 3, whose gradient is w^2."""

    keeping_buffers = contextlib.nullcontext

    def __init__(self, start):
        super().__init__()
        self.w, self.unused = nn.Parameter(start.clone()), nn.Parameter(torch.ones(1))

    def forward(self, batch, weight):
        loss = self.w.pow(3).sum() / 3
        (weight * loss).backward()
        return loss.detach()


@pytest.mark.parametrize("accumulated", [None, [5.0, -7.0]])
def test_sam_adds_the_uphill_gradient_to_what_is_there(accumulated):
    w = torch.tensor([1.0, -2.0])
    step = CubicStep(w)
    step.w.grad = torch.tensor(accumulated) if accumulated else None
    loss = Sam(radius=0.1).wrap_step()(step, None, 0.5)
    uphill = w + 0.1 * w**2 / (w**2).norm()
    assert_close(step.w.grad, torch.tensor(accumulated or 0.0) + 0.5 * uphill**2)
    assert_close(loss, w.pow(3).sum() / 3)
    assert torch.equal(step.w, w)
    assert step.unused.grad is None


def test_all_five_stack_with_bag_of_tricks(tmp_path):
    files = [inspect.getfile(trick) for trick in TRICKS.values()]
    recipe = gtricks.load_recipe("bag_of_tricks", plugins=files, with_tricks=list(TRICKS), settings={"train.epochs": 2})
    assert gtricks.run(recipe, tmp_path / "run")["status"] == "done"
