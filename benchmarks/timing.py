"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time

from gtricks.files import data_folder

GTRICKS = [sys.executable, "-m", "gtricks"]
# The real command, ended at its first report of progress.
UNTIL_FIRST_STEPS = [
    sys.executable,
    "-c",
    "import os; from gtricks import cli; from gtricks.cli.display import Display;"
    "Display.stepped = lambda *_: (os.write(1, b'0'), os._exit(0)); cli.main()",
]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def measured(*command):
    """A command's JSON output, and its peak memory in megabytes."""
    environment = {**os.environ, "GTRICKS_DATA": str(data_folder())}
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, env=environment)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read())
    return json.loads(output), usage.ru_maxrss / 1024


def seconds(work, rounds=1):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def first_steps(*arguments):
    with tempfile.TemporaryDirectory() as out:
        measured(*UNTIL_FIRST_STEPS, "run", *arguments, "--out", out)
