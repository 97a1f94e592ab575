"""What the benchmarks share."""

import functools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from gtricks.files import data_folder

DOCS = Path(__file__).parents[1] / "docs"
GTRICKS = [sys.executable, "-m", "gtricks"]


class Measured(NamedTuple):
    output: Any
    seconds: float
    megabytes: float  # at its peak


def row(*cells):
    line = "| " + " | ".join(map(str, cells)) + " |"
    print(line, flush=True)
    return line


def heading(*cells):
    print()
    return f"{row(*cells)}\n{row(*['---'] * len(cells))}"


def rewrite_table(page, name, table):
    """Between the page's `<!-- name -->` and the next `<!-- end -->`."""
    before, rest = page.read_text("utf-8").split(f"<!-- {name} -->\n")
    page.write_text(f"{before}<!-- {name} -->\n{table}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")


def markdown(rows):
    """The first row is the heading. Each is printed as it comes."""
    rows = iter(rows)
    return "\n".join([heading(*next(rows)), *(row(*cells) for cells in rows)])


def measured(*command):
    """A command that prints JSON."""
    environment, start = {**os.environ, "GTRICKS_DATA": str(data_folder())}, time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, env=environment)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(process.args)}:\n{errors.read()}")
    return Measured(json.loads(output), time.perf_counter() - start, usage.ru_maxrss / 1024)


def as_options(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def trained(recipe, settings=None, *options):
    """`gtricks run` on the CPU."""
    with tempfile.TemporaryDirectory() as out:
        return measured(
            *GTRICKS, "run", recipe, *as_options(settings or {}), *options, "--device=cpu", "--out", out, "--json"
        )


def seconds(work, rounds=1):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_worker(function, *arguments):
    """In one lasting Python process. A child's peak memory starts from its parent's, so the parent must stay small."""
    return _worker().submit(function, *arguments).result()
