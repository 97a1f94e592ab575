"""Trainings on a Ray cluster. Its nodes need the packages, but neither the data nor a shared disk."""

import logging
import pickle
import socket
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch

from gtricks.data import Dataset
from gtricks.errors import InputError
from gtricks.files import write
from gtricks.train.executors.base import Executor
from gtricks.train.executors.shipping import Worker, lost, packed, packed_job
from gtricks.train.jobs import Job, Outcome
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer

try:
    import ray
except ImportError as error:
    raise InputError("--ray needs the extra ray: pip install ray") from error

Files = dict[str, bytes]

_RETRIES = 3  # after a worker or its node has died


def _files(folder: Path) -> Files:
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def _store(folder: Path, files: Files) -> None:
    for name, content in files.items():
        write(folder / Path(name).name, content)


def _remotely(recipe: bytes, data: bytes, threads: int, job: bytes, files: Files) -> tuple[bytes, Files]:
    dataset: Dataset = pickle.loads(data)
    with tempfile.TemporaryDirectory() as name:
        _store(Path(name), files)
        worker = Worker(recipe, dataset, torch.device("cpu"), threads)
        return worker.do(replace(pickle.loads(job), folder=Path(name)), Observer(), lambda: False), _files(Path(name))


def _knock(address: str) -> None:
    """Ray itself would go on trying a wrong address for ten minutes."""
    if address != "auto":
        place = urlsplit(address if "//" in address else f"//{address}")
        if place.port is None:
            raise ValueError("write HOST:PORT, or auto")
        socket.create_connection((place.hostname, place.port), timeout=10).close()


class Cluster(Executor):
    def __init__(self, problem: Problem, address: str, jobs: int | None, threads: int) -> None:
        self._connected_here = not ray.is_initialized()
        try:
            if self._connected_here:
                _knock(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            raise InputError(f"--ray {address}: no Ray cluster can be joined there ({error})") from error
        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        if not (room := sum(count // threads for count in cores)):
            raise InputError(f"--ray {address}: no node has the {threads} cores of one training; lower --threads")
        super().__init__(problem, jobs or room, threads)
        self._shared = ray.put(packed(problem.recipe)), ray.put(packed(problem.data))
        self._task = ray.remote(num_cpus=threads, max_retries=_RETRIES)(_remotely)
        self._tasks: dict[Any, Job] = {}
        self._cleanup.callback(self._leave)

    def _leave(self) -> None:
        for task in self._tasks:
            ray.cancel(task, force=True)
        if self._connected_here:
            ray.shutdown()

    def _start(self, job: Job) -> None:
        self._tasks[self._task.remote(*self._shared, self.threads, packed_job(job), _files(job.folder))] = job

    def _wait(self) -> tuple[Job, Outcome]:
        while not (done := ray.wait(list(self._tasks), timeout=0.25)[0]):
            if self.stopped():
                task, job = self._tasks.popitem()
                ray.cancel(task, force=True)
                return job, Outcome(job.fresh_progress())
        job = self._tasks.pop(done[0])
        try:
            outcome, files = ray.get(done[0])
        except ray.exceptions.RayError as error:
            return job, lost(job, f"the cluster could not train it: {str(error).strip().splitlines()[-1]}")
        _store(job.folder, files)
        return job, pickle.loads(outcome)
