"""Jobs on their way to another process, and outcomes on their way back."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cloudpickle
import torch

from gtricks.data import Dataset
from gtricks.errors import InputError, TrainingError, as_message
from gtricks.recipe import Recipe
from gtricks.registry import FILE_MODULES
from gtricks.train.jobs import Job, Outcome, work
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer
from gtricks.train.team import Team


def packed(thing: Any) -> bytes:
    """Plugins from files, scripts and notebooks travel whole, because the other process cannot import them."""
    for name in [name for name in sys.modules if name.startswith(FILE_MODULES)]:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return bytes(cloudpickle.dumps(thing))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"the recipe cannot be sent to another process ({error}); leave out --jobs and --ray"
        ) from error


def packed_job(job: Job) -> bytes:
    return packed(replace(job, recipe=replace(job.recipe, data=None)))  # type: ignore[arg-type]  # the worker has it


def lost(job: Job, reason: str) -> Outcome:
    return Outcome(job.fresh_progress(), error=TrainingError(f"seed {job.replicate.seed}: {reason}"))


class Worker:
    """The other process's end. It keeps the data from job to job."""

    def __init__(
        self,
        recipe: bytes,
        data: Dataset | None,
        device: torch.device,
        threads: int,
        place: tuple[str, int, int] | None = None,
    ) -> None:
        """`place` is the address of a team, this process's rank in it, and its size."""
        torch.set_num_threads(threads)
        self._team = Team(*place) if place else None
        self._recipe: Recipe = pickle.loads(recipe)
        self._problem, self._device = Problem(self._recipe, data=data), device

    def do(self, job: Job, observer: Observer, stop: Callable[[], bool]) -> bytes:
        job = replace(job, recipe=replace(job.recipe, data=self._recipe.data))
        outcome = work(job, self._problem, self._device, observer, stop, self._team)
        return pickle.dumps(
            outcome._replace(error=outcome.error and as_message(outcome.error))
        )  # others may not pickle
