"""One training at a time on several processes: started here for --devices, or by torchrun."""

import pickle
import socket
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

import loky
import torch

from gtricks.errors import InputError, as_message
from gtricks.recipe import Recipe
from gtricks.train.executors.base import Here
from gtricks.train.executors.processes import SECONDS_BETWEEN_LOOKS, Child, Processes
from gtricks.train.executors.shipping import lost, packed_job
from gtricks.train.jobs import Job, Outcome, work
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer
from gtricks.train.team import Lost, Team

_GRACE = 20  # seconds for the leader to notice a loss, and to save its best weights


def check_shareable(problem: Problem, size: int) -> None:
    level, batch_size = problem.unfitted.given.level, problem.recipe.train.batch_size
    if problem.samplers:
        return
    if level == "link" or len(problem.data.graphs) == 1:
        cure = "" if level == "link" else ", or add a trick that cuts the graph into batches"
        raise InputError(f"{size} processes cannot share a step on links or on one whole graph; use one{cure}")
    if batch_size < size:
        raise InputError(f"train.batch_size, {batch_size}, is too small to share among {size} processes; raise it")


class Devices(Processes):
    def __init__(self, problem: Problem, device: torch.device, observer: Observer, size: int, threads: int) -> None:
        super().__init__(problem, device, observer, 1, threads)
        self.processes, self._pools = size, list[Any]()

    def _start(self, job: Job, *, again: bool = False) -> None:
        loopback = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
        for rank in range(len(self._pools), self.processes):
            device = self._device if self._device.type == "cpu" else torch.device(self._device.type, rank)
            self._pools.append(self._new_pool(device, ((self._post / "team").as_uri(), rank, self.processes), loopback))
        self._job, self._parts = job, [pool.submit(Child.do, packed_job(job)) for pool in self._pools]

    def _outcome(self, rank: int) -> Outcome:
        try:
            outcome: Outcome = pickle.loads(self._parts[rank].result())
        except (loky.BrokenProcessPool, Lost) as error:
            died = f"process {rank + 1} of {self.processes} died, perhaps for lack of memory; --resume goes on"
            return (
                Outcome(self._job.fresh_progress(), error=error) if isinstance(error, Lost) else lost(self._job, died)
            )
        return outcome

    def _wait(self) -> tuple[Job, Outcome]:
        ended: dict[int, Outcome] = {}
        while len(ended) < self.processes and not any(each.error for each in ended.values()):
            self._look()
            wait([part for part in self._parts if not part.done()], SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
            ended |= {rank: self._outcome(rank) for rank, part in enumerate(self._parts) if part.done()}
        if 0 not in ended:  # ending the others wakes the leader
            for pool in self._pools[1:]:
                pool.shutdown(kill_workers=True)
            if wait(self._parts[:1], _GRACE).done:
                ended[0] = self._outcome(0)
        causes = sorted(
            (each.error for each in ended.values() if each.error), key=lambda error: isinstance(error, Lost)
        )
        return self._job, ended.get(0, Outcome(self._job.fresh_progress()))._replace(error=next(iter(causes), None))


def _settled(problem: Problem) -> tuple[Any, ...]:
    table = problem.recipe.table()
    return problem.digests(), table | {"data": None, "requires": None}


class Leader(Here):
    def __init__(self, problem: Problem, device: torch.device, observer: Observer, team: Team) -> None:
        super().__init__(problem, device, observer, torch.get_num_threads())
        self._team, self.processes = team, team.share.size
        team.from_leader(_settled(problem))

    def _wait(self) -> tuple[Job, Outcome]:
        self._team.from_leader((self._job.replicate, self._job.folder))
        return self._job, work(self._job, self.problem, self._device, self._observer, self.stopped, self._team)


def follow(recipe: Recipe, device: torch.device, team: Team) -> dict[str, Any]:
    """Train what the leader says, until it sends the run's result."""
    problem = Problem(recipe)
    if team.from_leader(_settled(problem)) != _settled(problem):
        raise InputError(f"process {team.share.rank} has another recipe or other data than the first")
    while not isinstance(order := team.from_leader(list[Any]()), dict):
        outcome = work(Job(recipe, *order), problem, device, Observer(), bool, team)
        if outcome.error:
            raise as_message(outcome.error)
    return order
