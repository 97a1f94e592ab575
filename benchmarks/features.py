"""The tables of speed.py for backbones and tricks: each on a small and a large input, by command and from Python."""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import inputs
from timing import in_worker, seconds, trained

import gtricks

COLUMNS = "Epoch, ms", "CLI, s", "Python, s"


class Task(NamedTuple):
    name: str
    data: Path
    settings: dict

    def changed(self, settings):
        return self._replace(settings=self.settings | settings)


def _tasks(folder):
    """The small ones and the large ones. A plugin is timed on the first of each that it can act on."""
    few, many, small, large, sparse = (folder / name for name in ("few.csv", "many.csv", "small", "large", "sparse"))
    recipe = folder / "plain.toml"
    recipe.write_text('[data]\nname = "nci"\n[backbone]\nname = "gcn"\nlayers = 3\n')
    in_worker(inputs.write_molecules, few, 1000)
    in_worker(inputs.write_molecules, many, 600, 16)
    in_worker(inputs.write_graph, small, 2000, 3)
    in_worker(inputs.write_graph, large, 10_000)
    in_worker(inputs.write_graph, sparse, 10_000, 2)
    narrow, wide = ({"backbone.hidden": width, "train.epochs": epochs} for width, epochs in ((44, 11), (148, 5)))
    links = {"links.split_seed": 0}
    return recipe, (
        [Task("molecules", few, narrow), Task("nodes", small, narrow), Task("links", small, narrow | links)],
        [Task("nodes", large, wide), Task("molecules", many, wide), Task("links", sparse, wide | links)],
    )


def _from_python(recipe, task, plugins):
    """None if the recipe cannot be used there."""
    with tempfile.TemporaryDirectory() as out, contextlib.suppress(gtricks.InputError):
        start = time.perf_counter()
        loaded = gtricks.load_recipe(recipe, data=task.data, settings=task.settings, plugins=plugins)
        gtricks.run(loaded, out, device="cpu")
        return time.perf_counter() - start
    return None


def _timed(recipe, task, plugins=()):
    """Python comes first, so its time has the trick's preparing, and the command's has the start-up."""
    if (python := in_worker(_from_python, recipe, task, plugins)) is None:
        return None
    run = trained(recipe, task.settings, "--data", task.data, *(f"--plugin={file}" for file in plugins))
    return 1000 * run.output["seeds"][0]["epoch_seconds"], run.seconds, python


def _cells(times):
    return f"{times[0]:,.1f}", f"{times[1]:.1f}", f"{times[2]:.2f}"


def backbones(_):
    yield "Backbone", "Input", *(f"{size}: {each}" for size in ("Small", "Large") for each in COLUMNS)
    with tempfile.TemporaryDirectory() as folder:
        recipe, sizes = _tasks(Path(folder))
        for kind in ("molecules", "nodes", "links"):
            tasks = [next(task for task in size if task.name == kind) for size in sizes]
            for task in tasks:
                in_worker(_from_python, recipe, task, ())  # reads the files
            names = [entry.name for entry in gtricks.installed("backbones")]
            for name in [*names, "GATv2Conv"]:
                times = [_timed(recipe, task.changed({"backbone.name": name})) for task in tasks]
                yield f"`{name}`", kind, *(cell for each in times for cell in _cells(each))


def _needs(name, plugins):
    """What else a trick may need in the recipe."""
    from gtricks.registry import Registry

    others = {f"tricks.{each}": True for each in Registry(plugins).load("trick", name)[0].requires}
    return [others | {"backbone.name": backbone} for backbone in ("gcn", "gat", "sage")]


def tricks(_):
    columns = "Epoch beside none", *COLUMNS[1:]
    yield "Trick", *(cell for size in ("Small", "Large") for cell in (size, *columns))
    with tempfile.TemporaryDirectory() as folder:
        (recipe, sizes), bare = _tasks(Path(folder)), {}
        plugins = [in_worker(_new_trick, folder)]
        for name in (entry.name for entry in gtricks.installed("tricks", plugins)):
            cells = []
            for size in sizes:
                for task in (task.changed(needs) for needs in in_worker(_needs, name, plugins) for task in size):
                    if str(task) not in bare:
                        bare[str(task)] = _timed(recipe, task)
                    if bare[str(task)] and (times := _timed(recipe, task.changed({f"tricks.{name}": True}), plugins)):
                        cells += [task.name, f"{times[0] / bare[str(task)][0]:.2f}x", *_cells(times)[1:]]
                        break
                else:
                    cells += ["refused", "", "", ""]
            yield f"`{name}`", *cells


def _new_trick(folder):
    return gtricks.new_trick("outside", out=Path(folder, "package"))


def _steps(name, rounds):
    from gtricks import ops

    with tempfile.TemporaryDirectory() as folder:
        file = _new_trick(folder)

        def step(*more):
            built = gtricks.build(gtricks.load_recipe(name, with_tricks=more, plugins=[file]), device="cpu")
            batches = list(built.batches())[:60]
            return seconds(lambda: list(map(built.step, batches)), 1 + rounds) / len(batches)

        fused, outside = step(), step("outside")
        with ops.plain_torch():
            return fused, outside, step()


def outside(args):
    yield "Per step, on `nci`", "Fused, ms", "With an outside trick, ms", "All in plain torch, ms"
    for name in ("gatedgcn_plus", "gcn_plus"):
        yield f"`{name}`", *(f"{1000 * each:.1f}" for each in in_worker(_steps, name, args.rounds))


def precision(args):
    yield "Recipe", "float32, s", "bfloat16, s", "Speed-up"
    for recipe, count in (
        ("fast/zinc", 4),
        ("gnn_plus/zinc_gin", 3),
        ("tuned_gnn/minesweeper_sage", 20),
        ("tuned_gnn/photo_gcn", 10),
    ):
        exact, rounded = (
            min(
                trained(recipe, {"train.epochs": count, "train.precision": kind}).output["seeds"][0]["epoch_seconds"]
                for _ in range(args.rounds)
            )
            for kind in ("float32", "bfloat16")
        )
        yield f"`{recipe}`", f"{exact:.3g}", f"{rounded:.3g}", f"{exact / rounded:.2f}x"
