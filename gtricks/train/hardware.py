"""Choosing the device and threads, and recording what a run ran on."""

import os
import platform
from importlib.metadata import version
from typing import Any

import torch

from gtricks.errors import InputError


def choose_device(name: str) -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = ["cpu", *(["cuda"] if count else []), *(f"cuda:{index}" for index in range(count))]
    if name != "auto" and name not in present:
        raise InputError(f"--device {name} is not available here; choose from auto, {', '.join(present)}")
    return torch.device(("cuda" if count else "cpu") if name == "auto" else name)


def use_threads(threads: int | None) -> None:
    """The kernels share torch's threads."""
    cores = os.cpu_count() or 1
    if threads is not None:
        if not 1 <= threads <= 4 * cores:
            raise InputError(f"--threads {threads} cannot work here; choose from 1 to {cores}, the number of cores")
        torch.set_num_threads(threads)


def environment(device: torch.device, threads: int, processes: int = 1) -> dict[str, Any]:
    return {
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in ("gtricks", "torch", "numba", "numpy")},
        },
        "hardware": {
            "device": str(device),
            "name": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
            "threads": threads,
            "processes": processes,
            "system": platform.system(),
        },
    }
