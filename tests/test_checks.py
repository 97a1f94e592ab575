"""For each check, a faulty trick that it catches."""

import random
from typing import ClassVar

import pytest
import torch
from torch import nn

from gtricks import ops
from gtricks.authoring.checks import CHECKS
from gtricks.authoring.verdicts import check_trick
from gtricks.errors import InputError
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Block
from gtricks.testing import assert_sound


class Module(Block):
    def __init__(self, function):
        super().__init__()
        self.function, self.calls, self.gain = function, 0, nn.Parameter(torch.tensor(0.5))

    def forward(self, x, batch):
        return self.function(self, x, batch)


class Padded(Module):
    handles_padding = True


class Fusable(Block):
    fusable = True

    def __init__(self, _):
        super().__init__()

    def forward(self, x, batch):  # its control flow depends on the batch
        return ops.add(x, x) if batch.num_nodes % 2 else ops.epilogue(x, activation="gelu")


def faulty(function, kind=Module, breaks=(), local=False):
    class Faulty(Trick):
        @hookimpl
        def after_slot(self, site):
            return kind(function) if site.rows == "node" else None

    Faulty.breaks, Faulty.local = breaks, local
    return Faulty()


def counting(self, x, batch):
    self.calls += self.training
    return x * self.gain + self.calls


def editing(self, x, batch):
    batch.node["mine"] = x.detach()
    return x * self.gain


FAULTS = {
    "shapes": (faulty(lambda self, x, batch: x[:, :3] * self.gain), "site.width"),
    "effect": (faulty(lambda self, x, batch: x), "Return the changed value"),
    "gradients": (faulty(lambda self, x, batch: x * self.gain.detach()), "after_Faulty.gain"),
    "seed": (faulty(lambda self, x, batch: x * self.gain + random.random() * self.training), "torch's generator"),
    "evaluation": (faulty(lambda self, x, batch: nn.functional.dropout(x * self.gain)), "if self.training"),
    "independence": (faulty(lambda self, x, batch: x - self.gain * x.mean(0)), "batch.members"),
    "node_order": (faulty(lambda self, x, batch: x + self.gain * x.roll(1, 0)), "row number"),
    "batch_unchanged": (faulty(editing), "batch.replace"),
    "no_edges": (faulty(lambda self, x, batch: x + self.gain * x[batch.edges.source].mean()), "Guard each division"),
    "padding": (faulty(lambda self, x, batch: x - self.gain * x.mean(0), Padded), "batch.mask"),
    "fusion": (faulty(None, Fusable), "ops.each_call"),
    "locality": (faulty(lambda self, x, batch: x - self.gain * x.mean(0), local=True), "do not set `local`"),
    "resume": (faulty(counting), "register_buffer"),
}


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_catches_its_fault_and_says_what_to_change(check, monkeypatch):
    monkeypatch.setattr("gtricks.authoring.verdicts.CHECKS", {check: CHECKS[check]})
    trick, cure = FAULTS[check]
    ((_, result, message),) = check_trick(trick)
    assert result == "failed"
    assert cure in message
    assert check_trick(faulty(lambda self, x, batch: x * self.gain))[0].result == "passed"


def test_an_error_is_traced_to_the_tricks_own_line():
    verdicts = check_trick(faulty(lambda self, x, batch: x.nothing))
    assert f"AttributeError: 'Tensor' object has no attribute 'nothing', at {__file__}, line" in verdicts[0].message
    assert {verdict.result for verdict in verdicts[1:]} == {"skipped"}


def test_a_trick_may_break_a_check_on_purpose():
    def centre(self, x, batch):
        return x - self.gain * x.mean(0)

    with pytest.raises(AssertionError, match=r"^independence: [^\n]*$"):
        assert_sound(faulty(centre))
    assert_sound(faulty(centre, breaks=("independence",)))
    with pytest.raises(InputError, match="did you mean independence"):
        assert_sound(faulty(centre, breaks=("independent",)))


def test_a_trick_that_is_refused_everywhere_does_not_pass():
    class Never(Trick):
        phase: ClassVar[int] = 1

        @hookimpl
        def check(self):
            raise Refusal("it needs coordinates")

    with pytest.raises(InputError, match=r"refused on every.*needs coordinates"):
        check_trick(Never())
