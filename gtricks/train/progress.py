"""How far one seed has come, and the interface through which a display follows it."""

import statistics
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from gtricks.data.dataset import Note


class Epoch(BaseModel):
    epoch: int  # from 1
    loss: float
    val: float
    val_loss: float
    lr: float
    seconds: float


class Progress(BaseModel):
    """With the weights and the optimizer's state, all that resuming needs."""

    seed: int
    split: int
    history: list[Epoch] = []
    best_epoch: int = 0
    steps_in_epoch: int = 0
    loss_in_epoch: float = 0.0
    seconds_in_epoch: float = 0.0
    finished: bool = False
    halves: list[float] = []  # in a study: the least badness so far on each half of the validation rows
    samples: list[float] = []  # in a study: see `Groups.samples`
    val: float | None = None  # these two are of the final predictions, after any post-processing
    test: float | None = None
    trivial: dict[str, float | None] = {}

    @property
    def best_val(self) -> float | None:
        return self.history[self.best_epoch - 1].val if self.best_epoch else None

    def summary(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "split": self.split,
            "epochs": len(self.history),
            "best_epoch": self.best_epoch,
            "val": self.val,
            "test": self.test,
            "trivial": self.trivial,
            "epoch_seconds": statistics.median(epoch.seconds for epoch in self.history),
        }


class Observer:
    """Does nothing; a display overrides what it needs."""

    def preparing(self, what: str) -> None: ...

    def starting(self, result: dict[str, Any], notes: Sequence[Note]) -> None: ...

    def stepped(self, progress: Progress, steps_per_epoch: int) -> None: ...

    def validated(self, progress: Progress) -> None: ...
