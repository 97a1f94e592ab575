"""Where trainings run: here, in local processes, or on a Ray cluster. Seeds, ablations and trials all use these."""

import os
from dataclasses import dataclass

import torch

from gtricks.errors import InputError
from gtricks.train.executors.base import Executor, Here
from gtricks.train.hardware import choose_device, use_threads
from gtricks.train.memory import check_memory
from gtricks.train.problem import Problem
from gtricks.train.progress import Observer
from gtricks.train.team import Team

__all__ = ["Executor", "Workforce"]


@dataclass(frozen=True)
class Workforce:
    """The options --device, --threads, --jobs, --ray and --devices, and the team that torchrun started."""

    device: str = "auto"
    threads: int | None = None
    jobs: int | None = None
    ray: str | None = None
    devices: int = 1
    team: Team | None = None

    def __post_init__(self) -> None:
        most = 10**4 if self.ray else 4 * (os.cpu_count() or 1)
        if self.jobs is not None and not 1 <= self.jobs <= most:
            raise InputError(f"--jobs {self.jobs} cannot work here; choose from 1 to {most}")
        if sum(map(bool, ((self.jobs or 1) > 1 or self.ray, self.devices > 1, self.team))) > 1:
            raise InputError(
                "--devices, torchrun, and --jobs or --ray each share out the work their own way; choose one"
            )
        limit = most if self.here.type == "cpu" else torch.cuda.device_count()
        if not 1 <= self.devices <= limit:
            raise InputError(f"--devices {self.devices} cannot work here; choose from 1 to {limit}")
        if self.ray is None:
            use_threads(self.threads)
        elif self.device not in ("auto", "cpu") or (self.threads is not None and self.threads < 1):
            raise InputError("with --ray, trainings run on processors: --device must be cpu, and --threads at least 1")

    @property
    def here(self) -> torch.device:
        """For what this process does itself."""
        device = choose_device("cpu" if self.ray else self.device)
        return (
            torch.device(device.type, int(os.environ["LOCAL_RANK"])) if self.team and device.type != "cpu" else device
        )

    def executor(self, problem: Problem, observer: Observer, most: int) -> Executor:
        """For at most `most` trainings at a time. It starts nothing until it is given one."""
        own = problem.recipe.train.threads
        if self.ray is not None:
            from gtricks.train.executors.cluster import Cluster

            return Cluster(problem, self.ray, self.jobs, self.threads or own or 1)
        slots = max(1, min(self.jobs or 1, most))
        check_memory(problem, self.here, slots)
        threads = own if own and not self.threads else max(1, torch.get_num_threads() // (slots * self.devices))
        if self.team or self.devices > 1:
            from gtricks.train.executors.together import Devices, Leader, check_shareable

            check_shareable(problem, self.team.share.size if self.team else self.devices)
            if self.team:
                return Leader(problem, self.here, observer, self.team)
            return Devices(problem, self.here, observer, self.devices, threads)
        if slots == 1:
            return Here(problem, self.here, observer, threads)
        from gtricks.train.executors.processes import Processes

        return Processes(problem, self.here, observer, slots, threads)
