"""Training one seed."""

import functools
import itertools
import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

from gtricks.data import Batch
from gtricks.errors import InputError, TrainingError
from gtricks.model.block import without_padding_support
from gtricks.ops import derive_key
from gtricks.recipe import Training
from gtricks.train.feed import Feed
from gtricks.train.folder import Checkpoint, ReplicateFolder
from gtricks.train.groups import Groups
from gtricks.train.learner import Learner
from gtricks.train.optimizer import FlatOptimizer, learning_rate, plateau_factor
from gtricks.train.progress import Epoch, Observer, Progress
from gtricks.train.team import Team

CHECKPOINT_SECONDS = 30.0
_STEPS_BETWEEN_LOOKS = 16  # reading a loss waits for the device


def pads(learner: Learner, train: Training, device: torch.device) -> bool:
    unable = without_padding_support(learner)
    if train.padding and unable:
        raise InputError(
            f"train.padding is true, but {unable[0]} does not declare handles_padding; leave train.padding unset"
        )
    return not unable and (device.type != "cpu" if train.padding is None else train.padding)


class Trainer:
    def __init__(
        self,
        learner: Learner,
        train: Training,
        feed: Feed,
        progress: Progress,
        groups: Groups | None = None,
        team: Team | None = None,
    ) -> None:
        self.learner, self.train, self.feed, self.progress = learner.to(feed.device), train, feed, progress
        self.optimizer = FlatOptimizer(learner, train)
        learner.fit(feed.unshared)
        feed.focus(learner)
        self.padded = pads(learner, train, feed.device)
        self.steps_per_epoch = learner.count_batches(len(feed), feed.labelled)
        self.team, self._leads, self._slowed = team, team is None or team.leads, 1.0
        self.best: dict[str, Tensor] = {}
        self.groups, self._halves = groups, groups.halves() if groups else []
        self._best_on_half: list[dict[str, Tensor]] = [{}, {}]
        self._generators = [torch.default_generator]
        if feed.device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[self.optimizer.weights.device.index])

    def step(self, batch: Batch, number: int) -> Tensor:
        """One update. It never waits for the device."""
        self.start(number)
        loss: Tensor = self.learner(batch)
        if self.team is not None:
            loss = self.team.average(self.optimizer.gathered(), loss, (~batch.y.isnan()).sum())
        self.optimizer.step(self._slowed * learning_rate(self.train, number, self.steps_per_epoch))
        return loss

    def start(self, step: int) -> None:
        self.learner.clock.start(step)
        for generator in self._generators:  # for modules that draw from torch's own
            generator.manual_seed(derive_key(self.learner.clock.seed, "step", step))

    def fit(self, folder: ReplicateFolder, observer: Observer, stop: Callable[[], bool]) -> Tensor | None:
        """Go on from the folder's checkpoint, if it has one, to the end or until `stop()`.

        At the end, `progress.finished` is set, and it returns the test rows' predictions.
        """
        saved = folder.load() if self._leads else None
        if (team := self.team) is not None:
            saved, asked = team.from_leader(saved), stop
            stop = lambda: team.anyone(asked())  # noqa: E731
        if saved is not None:
            self._restore(saved)
        self._saved_at = time.monotonic()
        try:
            while not (self._done() or stop()):
                self._epoch(folder, observer, stop)
        except Exception:
            if self._leads:
                folder.save_best(self.best, self.progress)  # the checkpoint stays as it is: this state may be broken
            raise
        if not self._leads:
            return None
        if self.groups is None or not self._done():  # a study keeps no weights
            folder.save(self._checkpoint())
        return self._finish() if self._done() else None

    def _predictions(self, weights: dict[str, Tensor], *parts: str) -> list[Tensor | None]:
        self.learner.model.load_state_dict(weights)
        self.start(-1)
        return self.feed.final_predictions(self.learner, parts)

    def _finish(self) -> Tensor | None:
        progress, parts = self.progress, ("val", "test")
        if self.groups and self._halves:
            picked = [self._predictions(weights, "val")[0] for weights in self._best_on_half]
            progress.samples = self.groups.samples(lambda half, rows: self.feed.score(picked[half], "val", rows))
        predictions = self._predictions(self.best, *parts)
        progress.val, progress.test = scores = list(map(self.feed.score, predictions, parts))
        if not all(score is None or math.isfinite(score) for score in [*scores, *progress.samples]):
            raise self._failure("a final prediction is not finite", progress.best_epoch)
        progress.trivial, progress.finished = {part: self.feed.trivial_score(part) for part in parts}, True
        return predictions[1]

    def _done(self) -> bool:
        epochs = len(self.progress.history)
        return epochs >= self.train.epochs or 0 < self.train.patience <= epochs - self.progress.best_epoch

    def _epoch(self, folder: ReplicateFolder, observer: Observer, stop: Callable[[], bool]) -> None:
        progress, started = self.progress, time.perf_counter() - self.progress.seconds_in_epoch
        first = len(progress.history) * self.steps_per_epoch
        generator = torch.Generator().manual_seed(derive_key(progress.seed, "order", len(progress.history)))
        self._slowed = plateau_factor(self.train, (self._badness(each.val, each.val_loss) for each in progress.history))
        self.learner.train()
        batches = self.learner.batches(self.feed.training(generator, padded=self.padded), generator)
        remaining = enumerate(itertools.islice(batches, progress.steps_in_epoch, None), first + progress.steps_in_epoch)
        while not stop():
            some = itertools.takewhile(lambda _: not stop(), itertools.islice(remaining, _STEPS_BETWEEN_LOOKS))
            losses = [self.step(batch, number) for number, batch in some]
            if not losses:
                break
            self._count(torch.stack(losses).tolist())
            progress.seconds_in_epoch = time.perf_counter() - started
            if not self._leads:
                continue
            observer.stepped(progress, self.steps_per_epoch)
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS and self.optimizer.weights.isfinite().all():
                folder.save(self._checkpoint())
                self._saved_at = time.monotonic()
        if stop():
            return
        if self._leads:
            with self.learner.evaluating():
                self._validate(first + progress.steps_in_epoch - 1, started)
            folder.log(self.feed.task.metric_name, progress)
            observer.validated(progress)
        if self.team is not None:
            self.progress = self.team.from_leader(progress)

    def _count(self, losses: list[float]) -> None:
        for loss in losses:
            if not math.isfinite(loss):
                raise self._failure(f"the loss is {loss} at step {self.progress.steps_in_epoch + 1}")
            self.progress.steps_in_epoch += 1
            self.progress.loss_in_epoch += loss

    def _validate(self, last_step: int, started: float) -> None:
        progress = self.progress
        self.start(-1)
        logits = self.feed.validation_logits(self.learner)
        val, val_loss = self.feed.judge(self.learner, logits)
        if not math.isfinite(val):
            raise self._failure("a validation prediction is not finite")
        epoch = Epoch(
            epoch=len(progress.history) + 1,
            loss=progress.loss_in_epoch / progress.steps_in_epoch,
            val=val,
            val_loss=val_loss,
            lr=self._slowed * learning_rate(self.train, last_step, self.steps_per_epoch),
            seconds=0,
        )
        weights = functools.cache(
            lambda: {name: value.clone() for name, value in self.learner.model.state_dict().items()}
        )
        best = progress.history[progress.best_epoch - 1] if progress.best_epoch else None
        if best is None or self._badness(val, val_loss) < self._badness(best.val, best.val_loss):
            self.best, progress.best_epoch = weights(), epoch.epoch
        now = [self._badness(*self.feed.judge(self.learner, logits, rows)) for rows in self._halves]
        progress.halves = progress.halves or [math.inf] * len(now)
        for half, badness in enumerate(now):
            if badness < progress.halves[half]:
                self._best_on_half[half], progress.halves[half] = weights(), badness
        epoch.seconds = time.perf_counter() - started
        progress.history.append(epoch)
        progress.steps_in_epoch, progress.loss_in_epoch, progress.seconds_in_epoch = 0, 0.0, 0.0

    def _badness(self, score: float, loss: float) -> float:
        if self.train.select_by == "loss":
            return loss
        return -score if self.feed.task.metric.higher_is_better else score

    def _failure(self, what: str, epoch: int | None = None) -> TrainingError:
        progress = self.progress
        kept = (
            f"The best weights, of epoch {progress.best_epoch}, are kept"
            if self.best
            else "No epoch had ended, so there are no weights to keep"
        )
        epoch = epoch or len(progress.history) + 1
        return TrainingError(
            f"seed {progress.seed}, epoch {epoch}: {what}. {kept}. Try a lower train.lr, or set train.clip"
        )

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self.progress, self.learner.state_dict(), self.optimizer.state, self.best, *self._best_on_half
        )

    def _restore(self, saved: Checkpoint) -> None:
        self.progress, self.best = saved.progress, saved.best
        self._best_on_half = [saved.first_half, saved.second_half]
        self.learner.load_state_dict(saved.learner)
        for name, value in self.optimizer.state.items():
            value.copy_(saved.optimizer[name])
