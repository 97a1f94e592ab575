"""The tables of docs/scale.md.

python benchmarks/scale.py size                  # a graph like ogbn-products, and a tenth of it
python benchmarks/scale.py csv                   # a million nodes straight from CSV
python benchmarks/scale.py accuracy              # sampled beside full-batch, on real graphs
python benchmarks/scale.py estimate              # the estimate of memory beside the truth
python benchmarks/scale.py encodings             # rwse and lap_pe on 100,000 nodes
python benchmarks/scale.py samplers pyg_lib=PYTHON torch_sparse=PYTHON dgl=PYTHON
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from inputs import write_graph
from timing import GTRICKS, heading, in_worker, measured, row

import gtricks
from gtricks import ops
from gtricks.train.memory import estimate as estimated
from gtricks.train.problem import Problem

HERE = Path(__file__).parent
SKEWED = ["--plugin", HERE / "skewed.py", "--data", "skewed"]


def timed(*arguments):
    """A command's result, seconds and peak gigabytes, which include the pages of mapped files that it touched."""
    result, seconds, megabytes = measured(*GTRICKS, *arguments, "--json")
    return result, f"{seconds:.0f}", f"{megabytes * 2**20 / 1e9:.1f}"


def skewed(scale, name="sampled_sage", **changes):
    settings = {"data.scale": scale} | changes.pop("settings", {})
    return gtricks.load_recipe(name, data="skewed", plugins=[HERE / "skewed.py"], settings=settings, **changes)


def size(*scales):
    heading("Nodes", "Edges", "`run`, s", "Of that, the epoch", "GB", "Test accuracy", "`predict`, s", "GB")
    for scale in map(float, scales or (0.1, 1)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["GTRICKS_CACHE"] = f"{folder}/cache"
            options = ["--set", f"data.scale={scale}", "--set", "train.epochs=1", "--out", f"{folder}/run"]
            run, seconds, peak = timed("run", "sampled_sage", *SKEWED, *options)
            answers, *cost = timed("predict", f"{folder}/run", "skewed", *SKEWED[:2], "--out", f"{folder}/answers.csv")
            edges = len(skewed(scale).dataset().graphs.edges) // 2
            epoch, accuracy = f"{run['seeds'][0]['epoch_seconds']:.0f}", f"{run['test']['mean']:.3f}"
            row(f"{answers['rows']:,}", f"{edges:,}", seconds, epoch, peak, accuracy, *cost)


def csv():
    heading("From CSV, with a cold cache", "Training nodes", "`run`, s", "Of that, the epoch", "GB")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GTRICKS_CACHE"] = f"{folder}/cache"
        in_worker(write_graph, folder, 10**6)
        run, seconds, peak = timed(
            "run", "sampled_sage", "--data", folder, "--set", "train.epochs=1", "--out", f"{folder}/run"
        )
        row(
            "1,000,000 nodes, 10,000,000 edges",
            f"{run['sizes']['train']:,}",
            seconds,
            f"{run['seeds'][0]['epoch_seconds']:.0f}",
            peak,
        )


def accuracy(*names):
    heading("Data", "Batches", "Epochs", "Validation", "Test")
    ways = {
        "the whole graph": (150, {"without_tricks": "neighbor_sampling"}),
        "`neighbor_sampling`": (15, {}),
        "`partition`": (60, {"without_tricks": "neighbor_sampling", "with_tricks": "partition"}),
    }
    for data in names or ("photo", "computers"):
        for way, (epochs, changes) in ways.items():
            recipe = gtricks.load_recipe(
                "sampled_sage", data=data, seeds=3, settings={"train.epochs": epochs}, **changes
            )
            with tempfile.TemporaryDirectory() as out:
                run = gtricks.run(recipe, out)
            row(
                data,
                way,
                epochs,
                *(f"{100 * run[part]['mean']:.1f} ± {100 * run[part]['std']:.1f}" for part in ("val", "test")),
            )


def estimate():
    heading("Recipe, on 122,000 nodes and 3 million edges", "Estimated, GB", "Peak beyond a tiny run's, GB")
    recipes = {
        "`tuned_gcn`": skewed(0.05, "tuned_gcn"),
        "`tuned_gcn`, 10 layers of `gat`": skewed(
            0.05, "tuned_gcn", settings={"backbone.name": "gat", "backbone.layers": 10}
        ),
        "`gcn_plus`, 2 layers of 32": skewed(
            0.05, "gcn_plus", settings={"backbone.layers": 2, "backbone.hidden": 32}, without_tricks="rwse"
        ),
        "`sampled_sage`": skewed(0.05),
    }
    with tempfile.TemporaryDirectory() as folder:
        tiny = float(timed("run", "tuned_gcn", "--set", "train.epochs=1", "--out", f"{folder}/tiny")[2])
        for number, (name, recipe) in enumerate(recipes.items()):
            guess, path = estimated(Problem(recipe), torch.device("cpu")), Path(folder, "recipe.toml")
            path.write_text(recipe.toml())
            peak = timed("run", path, *SKEWED[:2], "--set", "train.epochs=1", "--out", f"{folder}/{number}")[2]
            row(name, f"{guess / 1e9:.1f}", f"{float(peak) - tiny:.1f}")


def encodings(*tricks):
    """For lap_pe a ring joins all nodes too: each loose part would be an eigenvector that costs nothing to find."""
    heading("On 100,000 nodes and 300,000 edges", "Seconds", "Peak GB")
    code = (
        "import sys, numpy as np, skewed; from gtricks.data import one_graph; from gtricks.registry import Registry;"
        "ends, zeros = skewed.drawn_edges(10**5, 3 * 10**5, np.random.default_rng(0)), np.zeros((10**5, 1));"
        "ring = np.stack([np.arange(10**5), np.roll(np.arange(10**5), 1)]);"
        "ends = np.hstack([ends[:, 10**5 :], ring]) if sys.argv[2] == 'lap_pe' else ends;"
        "Registry().load('trick', sys.argv[2])[0]().prepare(one_graph(zeros, ends, zeros, []).graphs); print(0)"
    )
    for trick in tricks or ("rwse", "lap_pe"):
        _, seconds, megabytes = measured(
            sys.executable, "-c", f"import sys; sys.path.append(sys.argv[1]); {code}", HERE, trick
        )
        row(f"`{trick}`", f"{seconds:.0f}", f"{megabytes * 2**20 / 1e9:.1f}")


def samplers(*peers):
    heading("Sampler", "Edges in a batch", "One thread, ms", "Two, ms")
    with tempfile.TemporaryDirectory() as folder:
        edges = skewed(1.0).dataset().graphs.edges
        np.save(f"{folder}/source.npy", edges.source)
        np.save(f"{folder}/entering.npy", ops.Neighborhoods(edges).entering)
        for library, python in [("gtricks", sys.executable), *(peer.split("=") for peer in peers)]:
            runs = []
            for threads in "12":
                os.environ["OMP_NUM_THREADS"] = threads
                runs.append(measured(python, HERE / "samplers.py", library, folder, threads)[0])
            row(library, f"{runs[0]['edges']:,.0f}", *(f"{1000 * run['seconds']:.1f}" for run in runs))


if __name__ == "__main__":
    {each.__name__: each for each in (size, csv, accuracy, estimate, encodings, samplers)}[sys.argv[1]](*sys.argv[2:])
