"""Tricks that the core has never heard of, on every hook."""

from typing import ClassVar

import pytest
import torch
from helpers import SIX, batch_of, gradients, learner_for, prepared, toy_recipe, trainer_for
from torch import nn

from gtricks.errors import InputError
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Pool
from gtricks.train import run


class Calls(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(modules)

    def forward(self, *args):
        return self.function(*args, **self.parts)


class VirtualNode(Trick):
    @hookimpl
    def wrap_layer(self, site):
        def exchange(layer, x, e, batch, mlp, pool):
            state = batch.carry.get("virtual", x.new_zeros(batch.num_graphs, x.shape[1]))
            x, e = layer(x + state[batch.members.target], e, batch)
            batch.carry["virtual"] = mlp(pool(x, batch) + state)
            return x, e

        return Calls(exchange, mlp=nn.Linear(site.width, site.width), pool=Pool("sum"))


class Adversarial(Trick):
    """FLAG: several passes with a growing perturbation, and one update."""

    @hookimpl
    def wrap_layer(self, site):
        return (
            Calls(lambda layer, x, e, batch: layer(x + batch.node.get("noise", 0), e, batch))
            if site.layer == 0
            else None
        )

    @hookimpl
    def wrap_step(self, setup):
        def ascend(step, batch, weight):
            noise = torch.zeros(batch.num_nodes, setup.hidden)
            for _ in range(3):
                loss = step(batch.replace(node={**batch.node, "noise": noise.requires_grad_()}), weight / 3)
                noise = noise.detach() + 0.01 * noise.grad.sign()
            return loss

        return Calls(ascend)


class Reuse(Trick):
    """A second pass that reads the first one's prediction."""

    @hookimpl
    def wrap_prediction(self):
        def twice(predict, batch):
            guess = predict(batch).logits.detach()[batch.members.target]
            return predict(batch.replace(node={**batch.node, "values": batch.node["values"] + guess}))

        return Calls(twice)


class Smoothness(Trick):
    @hookimpl
    def loss_term(self):
        return Calls(
            lambda output, batch: (
                (output.embedding[batch.edges.source] - output.embedding[batch.edges.target]).square().mean()
            )
        )


class Tempered(Trick):
    @hookimpl
    def transform_loss(self):
        return Calls(torch.log1p)


class Echo(Trick):
    @hookimpl
    def wrap_batches(self):
        module = Calls(lambda batches, generator: (batch for batch in batches for _ in range(2)))
        module.count = lambda usual: 2 * usual
        return module


class TorchDropout(Trick):
    @hookimpl
    def after_slot(self, site):
        return nn.Sequential(nn.Linear(site.width, site.width), nn.Dropout(0.3)) if site.rows == "node" else None


OUTSIDE = {
    kind.__name__.lower(): kind()
    for kind in (VirtualNode, Adversarial, Reuse, Smoothness, Tempered, Echo, TorchDropout)
}


@pytest.mark.parametrize("names", [*([name] for name in OUTSIDE), list(OUTSIDE)], ids="+".join)
def test_outside_tricks_change_training_and_repeat(names):
    recipe = toy_recipe(extra={name: OUTSIDE[name] for name in names})
    assert run(recipe)["val"] == run(recipe)["val"] != run(toy_recipe())["val"]


def test_a_fusable_wrapper_around_a_layer_that_is_not():
    assert run(toy_recipe(tricks=["drop_edge"], extra={"mine": TorchDropout()}))["status"] == "done"


def test_a_wrapped_step_adds_up_weighted_gradients():
    class Halves(Trick):
        @hookimpl
        def wrap_step(self):
            return Calls(lambda step, batch, weight: (step(batch, weight / 2) + step(batch, weight / 2)) / 2)

    tricks = set(SIX) - {"dropout"}
    once, twice = (trainer_for(toy_recipe(tricks=tricks, extra=extra)).learner for extra in ({}, {"halves": Halves()}))
    batch = batch_of(prepared(toy_recipe()), range(16))
    torch.testing.assert_close(once(batch), twice(batch))
    torch.testing.assert_close(gradients(once), gradients(twice))


def test_a_loss_transform_may_ask_for_the_labels():
    class ByClass(nn.Module):
        def forward(self, losses, y):
            return losses * y

    class Weighted(Trick):
        @hookimpl
        def transform_loss(self):
            return ByClass()

    loss = learner_for(toy_recipe(extra={"weighted": Weighted()})).loss
    assert loss.supervised(torch.zeros(3, 1), torch.tensor([[2.0], [3], [torch.nan]])) == (4 + 9) / 2


def test_a_pass_can_leave_the_running_statistics_alone():
    class Twice(Trick):
        @hookimpl
        def wrap_step(self):
            def twice(step, batch, weight):
                step(batch, weight)
                with step.keeping_buffers():
                    return step(batch, weight)

            return Calls(twice)

    once, twice = (learner_for(toy_recipe(extra=extra)) for extra in ({}, {"twice": Twice()}))
    for learner in (once, twice):
        learner(batch_of(prepared(toy_recipe()), range(16)))
    torch.testing.assert_close(once.state_dict(), twice.state_dict())


def test_wrappers_go_by_phase_and_then_by_name():
    entered = []

    class Noting(Trick):
        mark: str

        @hookimpl
        def wrap_prediction(self):
            return Calls(lambda predict, batch: entered.append(self.mark) or predict(batch))

    class Early(Noting):
        phase: ClassVar[int] = -1

    recipe = toy_recipe(extra={"b": Noting(mark="b"), "z": Early(mark="z"), "a": Noting(mark="a")})
    learner_for(recipe)(batch_of(prepared(recipe), range(4)))
    assert entered == ["z", "a", "b"]


def test_a_module_that_does_not_declare_it_never_sees_padding():
    extra = {"virtual": VirtualNode()}
    assert not trainer_for(toy_recipe(extra=extra), "meta").padded
    with pytest.raises(InputError, match=r"train.padding.*wrappers.0.virtual"):
        run(toy_recipe(settings=["train.padding=true"], extra=extra))


class OtherNorm(Trick):
    @hookimpl
    def norm_slot(self, site):
        return nn.LayerNorm(site.width)


class Idle(Trick):
    @hookimpl
    def after_slot(self):
        return None


class Misspelt(Trick):
    @hookimpl
    def after_solt(self): ...


class Unwilling(Trick):
    @hookimpl
    def after_slot(self):
        raise Refusal("it needs coordinates")


@pytest.mark.parametrize(
    ("trick", "message"),
    [
        (OtherNorm, "batch_norm and mine both fill norm_slot"),
        (Idle, "nothing to act on"),
        (Misspelt, "after_solt"),
        (Unwilling, "needs coordinates"),
    ],
)
def test_a_trick_that_cannot_act_is_refused_with_the_cure(trick, message):
    with pytest.raises(InputError, match=f"(?s){message}.*--without mine"):
        learner_for(toy_recipe(extra={"mine": trick()}))
