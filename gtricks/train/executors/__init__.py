"""Where trainings run: here, in local processes, or on a Ray cluster. Seeds, ablations and trials all use these."""

import os
from dataclasses import dataclass

import torch

from gtricks.errors import InputError
from gtricks.train.executors.base import Executor, Here
from gtricks.train.hardware import choose_device, use_threads
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer

__all__ = ["Executor", "Workforce"]


@dataclass(frozen=True)
class Workforce:
    """The options --device, --threads, --jobs and --ray."""

    device: str = "auto"
    threads: int | None = None
    jobs: int | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        most = 10**4 if self.ray else 4 * (os.cpu_count() or 1)
        if self.jobs is not None and not 1 <= self.jobs <= most:
            raise InputError(f"--jobs {self.jobs} cannot work here; choose from 1 to {most}")
        if self.ray is None:
            use_threads(self.threads)
            choose_device(self.device)
        elif self.device not in ("auto", "cpu") or (self.threads is not None and self.threads < 1):
            raise InputError("with --ray, trainings run on processors: --device must be cpu, and --threads at least 1")

    @property
    def here(self) -> torch.device:
        """For what this process does itself."""
        return choose_device("cpu" if self.ray else self.device)

    def executor(self, problem: Problem, observer: Observer, most: int) -> Executor:
        """For at most `most` trainings at a time. It starts nothing until it is given one."""
        own = problem.recipe.train.threads
        if self.ray is not None:
            from gtricks.train.executors.cluster import Cluster

            return Cluster(problem, self.ray, self.jobs, self.threads or own or 1)
        slots = max(1, min(self.jobs or 1, most))
        threads = own if own and not self.threads else max(1, torch.get_num_threads() // slots)
        if slots == 1:
            return Here(problem, self.here, observer, threads)
        from gtricks.train.executors.processes import Processes

        return Processes(problem, self.here, observer, slots, threads)
