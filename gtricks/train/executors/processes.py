"""Trainings side by side in local processes.

Progress and the order to stop go through files: a queue or an event has a lock, which a killed worker would keep.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, NamedTuple, Self

import loky
import torch

from gtricks.files import write
from gtricks.train.executors.base import Executor
from gtricks.train.executors.shipping import Worker, lost, packed, packed_job
from gtricks.train.jobs import Job, Outcome
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer, Progress

SECONDS_BETWEEN_LOOKS = 0.5


class Child(Observer):
    """A worker process's state. It passes progress on to the parent."""

    this: "Child"

    def __init__(self, parent: int, post: Path, *settings: Any) -> None:
        Child.this, sys.stdout = self, sys.stderr  # stdout is for the parent's results
        for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when to stop
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=self._end_with, args=[parent], daemon=True).start()
        self._post, self._settings = post, settings
        self._worker: Worker | None = None
        self._reported_at = 0.0

    @staticmethod
    def _end_with(parent: int) -> None:
        """An orphan would go on writing to a folder that another run may have resumed."""
        while os.getppid() == parent:
            time.sleep(SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    @staticmethod
    def do(job: bytes) -> bytes:
        self = Child.this
        self._worker = self._worker or Worker(*self._settings)
        return self._worker.do(pickle.loads(job), self, (self._post / "stop").exists)

    def stepped(self, progress: Progress, steps_per_epoch: int) -> None:
        if time.monotonic() - self._reported_at > SECONDS_BETWEEN_LOOKS:
            self._reported_at = time.monotonic()
            write(self._post / f"{os.getpid()}.report", pickle.dumps((progress, steps_per_epoch)))


class _Running(NamedTuple):
    job: Job
    pool: Any
    again: bool


class Processes(Executor):
    """Each worker is a pool of its own, because a death breaks a whole pool."""

    def __init__(self, problem: Problem, device: torch.device, observer: Observer, slots: int, threads: int) -> None:
        super().__init__(problem, slots, threads)
        self._observer = observer
        self._recipe, self._device = packed(problem.recipe), device
        self._idle: list[Any] = []
        self._futures: dict[Future[bytes], _Running] = {}

    def __enter__(self) -> Self:
        super().__enter__()
        self._post = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        return self

    def _new_pool(self, device: torch.device, place: Any = None, variables: Mapping[str, str] | None = None) -> Any:
        given = os.getpid(), self._post, self._recipe, None, device, self.threads, place
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.threads))
        pool = loky.ProcessPoolExecutor(1, initializer=Child, initargs=given, env={**limits, **(variables or {})})
        self._cleanup.callback(pool.shutdown, kill_workers=True)
        return pool

    def _start(self, job: Job, *, again: bool = False) -> None:
        pool = self._idle.pop() if self._idle else self._new_pool(self._device)
        try:
            self._futures[pool.submit(Child.do, packed_job(job))] = _Running(job, pool, again)
        except loky.BrokenProcessPool:  # it died while idle
            self._start(job, again=again)

    def _wait(self) -> tuple[Job, Outcome]:
        while True:
            self._look()
            done, _ = wait(self._futures, SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
            for future in done:
                job, pool, again = self._futures.pop(future)
                try:
                    outcome: Outcome = pickle.loads(future.result())
                except loky.BrokenProcessPool:
                    if self.stopped():
                        return job, Outcome(job.fresh_progress())
                    if again:
                        return job, lost(job, "its process died twice, perhaps for lack of memory; lower --jobs")
                    self._start(job, again=True)  # from its last checkpoint
                else:
                    self._idle.append(pool)
                    return job, outcome

    def _look(self) -> None:
        """Passes a stop on to the workers, and their progress to the observer."""
        if self.stopped():
            (self._post / "stop").touch()
        for report in self._post.glob("[0-9]*.report"):
            progress, steps_per_epoch = pickle.loads(report.read_bytes())
            report.unlink()
            self._observer.stepped(progress, steps_per_epoch)
            if progress.history:
                self._observer.validated(progress)
