"""The tables of speed.py for everything but training itself: starting, reading, predicting, and studies."""

import os
import statistics
import tempfile
from pathlib import Path
from unittest import mock

import inputs
from timing import GTRICKS, as_options, in_worker, measured, seconds, trained

import gtricks

ONE_EPOCH = {"train.epochs": 1}


def _command(*arguments):
    return measured(*GTRICKS, *arguments, "--json")


def _python(function, *arguments, **options):
    """A first argument that is a dict stands for `load_recipe(**it)`."""

    def call():
        first, *rest = arguments
        getattr(gtricks, function)(gtricks.load_recipe(**first) if isinstance(first, dict) else first, *rest, **options)

    return seconds(call)


def _row(name, command, python):
    return name, f"{command.seconds:.2f}", f"{python:.2f}", round(command.megabytes)


def starting(args):
    yield "Job", "CLI, s", "Python, s", "CLI, MB"
    with tempfile.TemporaryDirectory() as folder:
        tiny, runs = Path(folder, "tiny.csv"), [Path(folder, name) for name in "ab"]
        in_worker(inputs.write_molecules, tiny, 100)
        for run in runs:
            in_worker(_python, "run", {"name": "fast", "data": tiny, "settings": ONE_EPOCH}, run)
        jobs = {
            "`list`": (["list", "tricks"], ["installed", "tricks"]),
            "`show gatedgcn_plus`": (["show", "gatedgcn_plus"], ["describe", {"name": "gatedgcn_plus"}]),
            "`check dropout`": (["check", "dropout"], ["check_trick", "dropout"]),
            "`compare`, two runs": (
                ["compare", *runs, "--out", Path(folder, "c")],
                ["compare", runs, Path(folder, "d")],
            ),
        }
        for name, (command, call) in jobs.items():
            yield _row(name, _command(*command), in_worker(_python, *call))
        python = in_worker(_python, "run", {"name": "fast", "data": tiny, "settings": ONE_EPOCH}, Path(folder, "e"))
        timed = min(
            (trained("fast", ONE_EPOCH, "--data", tiny) for _ in range(args.rounds)), key=lambda each: each.seconds
        )
        yield _row("`run fast`, one epoch on 100 molecules", timed, python)
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path(folder, "kernels"))):
            first = trained("fast", ONE_EPOCH, "--data", tiny)
        yield "the same, compiling the kernels", f"{first.seconds:.2f}", "", round(first.megabytes)


def _with_cache(folder, function, *arguments):
    with mock.patch.dict(os.environ, GTRICKS_CACHE=str(folder)):
        return function(*arguments)


def _from_geometric(count):
    import torch
    from torch_geometric.data import Data

    ring = torch.stack([torch.arange(25), torch.arange(25).roll(1)])
    graphs = [Data(torch.randn(25, 8), torch.cat([ring, ring.flip(0)], 1), y=torch.randn(1)) for _ in range(count)]
    return _python("describe", {"name": "gin_plus", "data": graphs})


def files(_):
    yield "Job", "CLI, s", "Python, s", "CLI, MB"
    kinds = (
        ("molecules", "fast", inputs.write_molecules, ".csv", (5000, 50_000), 4),
        ("nodes", "tuned_gcn", inputs.write_graph, "", (30_000, 300_000), 10),
    )
    for kind, recipe, write, suffix, counts, size in kinds:
        with tempfile.TemporaryDirectory() as scratch:
            folder, run = Path(scratch), Path(scratch, "run")
            data, answers = folder / f"data{suffix}", folder / "answers.csv"
            in_worker(write, data, 1000, size)
            in_worker(_python, "run", {"name": recipe, "data": data, "settings": ONE_EPOCH}, run)
            for count in counts:
                in_worker(write, data, count, size)
                for state in ("first", "again"):
                    command = _with_cache(folder / "one", _command, "show", recipe, "--data", data)
                    python = in_worker(
                        _with_cache, folder / "other", _python, "describe", {"name": recipe, "data": data}
                    )
                    yield _row(f"read {count:,} {kind}, {state}", command, python)
                command = _command("predict", run, data, "--out", answers)
                yield _row(
                    f"`predict` for {count:,} {kind}", command, in_worker(_python, "predict", run, data, answers)
                )
    for count in (5000, 50_000):
        yield f"read {count:,} of PyG's `Data`", "", f"{in_worker(_from_geometric, count):.2f}", ""


def _study(kind, settings, options):
    recipe = {"name": "gcn_plus", "settings": settings}
    with tempfile.TemporaryDirectory() as out:
        return _python(kind, recipe, out, **options)


def studies(_):
    yield "Study of `gcn_plus`", "Epochs", "`--jobs`", "CLI, s", "Of that in epochs", "Python, s"
    trained("gcn_plus", ONE_EPOCH)
    for kind, budget in (("ablate", {"seeds": 2}), ("tune", {"trials": 8})):
        for epochs, jobs in ((1, 1), (4, 1), (4, 2)):
            settings, options = {"train.epochs": epochs}, budget | {"jobs": jobs, "threads": jobs}
            with tempfile.TemporaryDirectory() as out:
                flags = (f"--{name}={value}" for name, value in options.items())
                result, taken, _ = _command(kind, "gcn_plus", *as_options(settings), *flags, "--out", out)
            if kind == "tune":
                name, busy = "`tune`, 8 trials", sum(trial["seconds"] for trial in result["trials"])
            else:
                runs = sum(each["runs"] for each in result["variants"])
                name = f"`ablate`, {runs} runs"
                busy = epochs * runs * statistics.fmean(each["epoch_seconds"] for each in result["variants"])
            python = in_worker(_study, kind, settings, options)
            yield name, epochs, jobs, f"{taken:.1f}", f"{busy / jobs:.1f}", f"{python:.1f}"
