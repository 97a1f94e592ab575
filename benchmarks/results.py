"""Trains what docs/results.md reports, and rewrites that page's tables.

python benchmarks/results.py                   # every table: about two hours on two cores
python benchmarks/results.py nodes --jobs 8    # or a few

Runs are kept in --runs, so a second call goes on where the first stopped.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import DOCS, GTRICKS, markdown, rewrite_table

# Recipe: seeds, and the published test mean and deviation in percent.
NODES = {
    "bag_of_tricks/cora_gcn": (10, 82.60, 0.83),
    "bag_of_tricks/citeseer_gcn": (10, 72.49, 1.12),
    "bag_of_tricks/pubmed_gcn": (10, 78.93, 0.69),
    "bag_of_tricks/cora_gat": (10, 83.72, 0.74),
    "bag_of_tricks/citeseer_gat": (10, 72.25, 1.04),
    "bag_of_tricks/pubmed_gat": (10, 78.77, 0.54),
    "graph_mlp/cora": (10, 79.5, None),
    "graph_mlp/citeseer": (10, 73.1, None),
    "graph_mlp/pubmed": (10, 79.7, None),
    "tuned_gnn/chameleon_gcn": (10, 46.29, 3.40),
    "tuned_gnn/squirrel_gcn": (10, 45.01, 1.63),
    "tuned_gnn/minesweeper_gcn": (3, 97.86, 0.24),
    "tuned_gnn/photo_gcn": (3, 96.10, 0.46),
}
SMALL = "--seeds 5 --set encoder.kind=linear --set backbone.hidden=64 --set train.epochs=200 --set train.lr=0.01"
LABEL_TRICKS = {
    "gcn": [[], ["label_input"], ["label_input", "label_reuse"], ["correct_and_smooth"]],
    "mlp": [[], ["correct_and_smooth"]],
}
PRECISION = {"fast/zinc": 3, "bag_of_tricks/cora_gcn": 10}  # recipe: seeds
SIX = ("batch_norm", "dropout", "edge_features", "ffn", "residual", "rwse")
MOLECULES = {
    "`gatedgcn_plus` on `nci`": "gatedgcn_plus --seeds 5",
    "the same without its six tricks": "gatedgcn_plus --seeds 5" + "".join(f" --without {name}" for name in SIX),
}
# Recipe: epochs here, and the published and an independent replication's test mean and deviation in percent.
GRAPHS = {
    "gnn_plus/molhiv_gcn": (30, "80.1 ± 1.2", "78.2 ± 1.4"),
    "gnn_plus/peptides_func_gcn": (50, "72.6 ± 0.7", "71.7 ± 0.1"),
}
CLUSTER = "gnn_plus/cluster_gcn --data sbm_cluster --set data.graphs=2400 --set train.epochs=8 --seeds 2"
TRANSFORMER = {
    "GCN+, 12 x 82": "gnn_plus/zinc_gcn --set backbone.hidden=82 --set train.epochs=12 --seeds 2",
    "GPS, 10 x 64": "gnn_plus/zinc_gps --set train.epochs=12 --seeds 2",
}
LINKS = {
    "`link_gcn`": "",
    "with the three neighbour tricks": "--with adamic_adar --with common_neighbors --with resource_allocation",
    "with `anchor_distance`": "--with anchor_distance",
}


def spread(scores, digits, sign=""):
    deviation = f" ± {statistics.stdev(scores):.{digits}f}" if len(scores) > 1 else ""
    return f"{statistics.fmean(scores):{sign}.{digits}f}{deviation}"


def scores(result, part, factor=100):
    return [factor * seed[part] for seed in result["seeds"]]


def nodes(train):
    runs = {recipe: train(f"{recipe} --seeds {seeds}") for recipe, (seeds, *_) in NODES.items()}
    yield "Recipe", "Metric", "Runs", "Validation", "Test", "Published", "Difference"
    for recipe, (seeds, mean, deviation) in NODES.items():
        result = runs[recipe].result()
        ours = spread(scores(result, "val"), 1), spread(scores(result, "test"), 1)
        published = f"{mean:.1f}" + (f" ± {deviation:.1f}" if deviation else "")
        yield f"`{recipe}`", result["metric"], seeds, *ours, published, f"{100 * result['test']['mean'] - mean:+.1f}"


def labels(train):
    runs = {
        (data, backbone, *tricks): train(
            f"tuned_gcn --data {data} --set backbone.name={backbone} {SMALL}"
            + "".join(f" --with {name}" for name in tricks)
        )
        for data in ("photo", "computers")
        for backbone, stacks in LABEL_TRICKS.items()
        for tricks in stacks
    }
    yield "Data", "Backbone", "Added", "Validation", "Test", "Change in test, seed by seed"
    for (data, backbone, *tricks), run in runs.items():
        test, before = scores(run.result(), "test"), scores(runs[data, backbone].result(), "test")
        change = spread([a - b for a, b in zip(test, before, strict=True)], 2, "+") if tricks else ""
        added = ", ".join(f"`{name}`" for name in tricks)
        yield data, backbone, added, spread(scores(run.result(), "val"), 2), spread(test, 2), change


def molecules(train):
    runs = {name: train(arguments) for name, arguments in MOLECULES.items()}
    yield "Recipe", "Seeds", "Validation MAE", "Test MAE"
    for name, run in runs.items():
        yield name, len(run.result()["seeds"]), *both(run, 3, 1)


def both(run, digits, factor=100):
    return [spread(scores(run.result(), part, factor), digits) for part in ("val", "test")]


def graphs(train):
    runs = {recipe: train(f"{recipe} --set train.epochs={epochs}") for recipe, (epochs, *_) in GRAPHS.items()}
    yield "Recipe", "Metric", "Seeds", "Epochs", "Best epoch", "Validation", "Test", "Published", "Replicated"
    for recipe, run in runs.items():
        (seed,), (epochs, *others) = run.result()["seeds"], GRAPHS[recipe]
        yield f"`{recipe}`", run.result()["metric"], 1, epochs, seed["best_epoch"], *both(run, 1), *others


def cluster(train):
    runs = {"GCN+, 12 layers": train(CLUSTER), "without `residual`": train(f"{CLUSTER} --without residual")}
    yield "Model", "Validation", "Test"
    yield from ((name, *both(run, 1)) for name, run in runs.items())


def transformer(train):
    runs = {name: train(arguments) for name, arguments in TRANSFORMER.items()}
    yield "Model", "Parameters", "Validation MAE", "Test MAE"
    yield from ((name, f"{run.result()['parameters']:,}", *both(run, 3, 1)) for name, run in runs.items())


def links(train):
    runs = {name: train(f"link_gcn --data cora --seeds 10 {more}".strip()) for name, more in LINKS.items()}
    yield "Model", "Validation", "Test"
    yield from ((name, *both(run, 1)) for name, run in runs.items())


def precision(train):
    runs = {
        name: [train(f"{name} --seeds {seeds} --set train.precision={kind}") for kind in ("float32", "bfloat16")]
        for name, seeds in PRECISION.items()
    }
    yield "Recipe", "Metric", "Seeds", "Test, float32", "Test, bfloat16", "Change, seed by seed"
    for name, pair in runs.items():
        exact, rounded = (run.result() for run in pair)
        before, after = (scores(run, "test", 1) for run in (exact, rounded))
        changes = [new - old for old, new in zip(before, after, strict=True)]
        yield f"`{name}`", exact["metric"], len(changes), spread(before, 4), spread(after, 4), spread(changes, 4, "+")


def main():
    tables = {
        table.__name__: table for table in (nodes, labels, molecules, graphs, cluster, transformer, links, precision)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--runs", type=Path, default=Path("runs/results"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time, with one thread each")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(tables):
        parser.error(f"unknown: {', '.join(unknown)}")

    def train(arguments):
        out = args.runs / re.sub(r"\W+", "-", arguments)
        command = [*GTRICKS, "run", *arguments.split(), "--threads=1", "--out", out, "--resume", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"gtricks run {arguments}:\n{done.stderr}")
        result = json.loads(done.stdout)
        print(arguments, result["test"], file=sys.stderr, flush=True)
        return result

    with ThreadPoolExecutor(args.jobs) as pool:
        made = {name: tables[name](lambda arguments: pool.submit(train, arguments)) for name in args.tables or tables}
        headings = {name: next(rows) for name, rows in made.items()}  # this starts all their runs
        for name, rows in made.items():
            rewrite_table(DOCS / "results.md", name, markdown([headings[name], *rows]))


if __name__ == "__main__":
    main()
