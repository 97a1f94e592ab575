"""One training, described so that any process can do it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from gtricks.recipe import Recipe
from gtricks.train.folder import ReplicateFolder
from gtricks.train.groups import Groups
from gtricks.train.loop import Trainer
from gtricks.train.memory import check_memory
from gtricks.train.problem import Problem, Replicate
from gtricks.train.progress import Observer, Progress
from gtricks.train.team import Team
from gtricks.train.tensorboard import Logs


@dataclass(frozen=True, eq=False)
class Job:
    recipe: Recipe
    replicate: Replicate
    folder: Path  # of its checkpoint, from which it goes on
    tensorboard: bool = False
    groups: Groups | None = None  # in a study
    test: bool = True
    pause_at: float = math.inf  # epochs
    seconds: float = math.inf

    def fresh_progress(self) -> Progress:
        return Progress(seed=self.replicate.seed, split=self.replicate.split)


class Outcome(NamedTuple):
    progress: Progress  # not finished after a pause, a stop or an error
    tested: Tensor | None = None  # the test rows' predictions
    error: Exception | None = None


def work(
    job: Job,
    base: Problem,
    device: torch.device,
    observer: Observer,
    stop: Callable[[], bool],
    team: Team | None = None,
) -> Outcome:
    """`base` has the job's data."""
    deadline, problem, trainer = time.monotonic() + job.seconds, base.variant(job.recipe), None
    logs, share = Logs() if job.tensorboard else None, team.share if team else None

    def paused() -> bool:
        assert trainer is not None
        return stop() or len(trainer.progress.history) >= job.pause_at or time.monotonic() > deadline

    try:
        if job.groups is not None:  # a study's variants differ in size
            check_memory(problem, device)
        feed = problem.feed(job.replicate.split, device, test=job.test, share=share)
        trainer = Trainer(
            problem.learner(job.replicate, share), job.recipe.train, feed, job.fresh_progress(), job.groups, team
        )
        tested = trainer.fit(ReplicateFolder(job.folder, logs), observer, paused)
        return Outcome(trainer.progress, tested)
    except Exception as error:
        return Outcome(trainer.progress if trainer else job.fresh_progress(), error=error)
    finally:
        if logs is not None:
            logs.close()
