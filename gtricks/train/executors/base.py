"""What all executors share, and the one that uses this process."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

import torch

from gtricks.train.interrupts import deferred_interrupts
from gtricks.train.jobs import Job, Outcome, work
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer


class Executor(ABC):
    """Use it in a `with` block. There, Ctrl-C ends `outcomes` early, and is raised when the block is left."""

    processes = 1  # of each training

    def __init__(self, problem: Problem, slots: int, threads: int) -> None:
        self.problem, self.slots, self.threads = problem, slots, threads  # the threads of each training
        self._waiting: deque[Job] = deque()
        self._running, self._halted = 0, False
        self._interrupted, self._cleanup = threading.Event(), contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._interrupted = self._cleanup.enter_context(deferred_interrupts())
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)

    def submit(self, *jobs: Job) -> None:
        self._waiting.extend(jobs)

    def stop(self) -> None:
        """Start no more jobs, and have those that are running save their state and end."""
        self._halted = True

    def stopped(self) -> bool:
        return self._halted or self._interrupted.is_set()

    def has_room(self) -> bool:
        return self._running + len(self._waiting) < self.slots and not self.stopped()

    def outcomes(self) -> Iterator[tuple[Job, Outcome]]:
        """As they come, until no job is left. More may be submitted meanwhile."""
        while True:
            while self._waiting and self._running < self.slots and not self.stopped():
                self._start(self._waiting.popleft())
                self._running += 1
            if not self._running:
                return
            ended = self._wait()
            self._running -= 1
            yield ended

    @abstractmethod
    def _start(self, job: Job) -> None: ...

    @abstractmethod
    def _wait(self) -> tuple[Job, Outcome]:
        """For one of the jobs that have been started."""


class Here(Executor):
    def __init__(self, problem: Problem, device: torch.device, observer: Observer, threads: int) -> None:
        super().__init__(problem, 1, threads)
        self._device, self._observer = device, observer

    def __enter__(self) -> Self:
        self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(self.threads)
        return super().__enter__()

    def _start(self, job: Job) -> None:
        self._job = job

    def _wait(self) -> tuple[Job, Outcome]:
        return self._job, work(self._job, self.problem, self._device, self._observer, self.stopped)
