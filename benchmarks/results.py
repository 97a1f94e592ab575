"""Trains what docs/results.md reports, and rewrites that page's tables.

python benchmarks/results.py                   # every table: about an hour on two cores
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

PAGE = Path(__file__).parents[1] / "docs" / "results.md"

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
SIX = ("batch_norm", "dropout", "edge_features", "ffn", "residual", "rwse")
MOLECULES = {
    "`gatedgcn_plus` on `nci`": "gatedgcn_plus --seeds 3",
    "the same without its six tricks": "gatedgcn_plus --seeds 3" + "".join(f" --without {name}" for name in SIX),
}


def spread(scores, digits, sign=""):
    return f"{statistics.fmean(scores):{sign}.{digits}f} ± {statistics.stdev(scores):.{digits}f}"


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
        yield name, len(run.result()["seeds"]), *(spread(scores(run.result(), part, 1), 3) for part in ("val", "test"))


def main():
    tables = {table.__name__: table for table in (nodes, labels, molecules)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--runs", type=Path, default=Path("runs/results"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time, with one thread each")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(tables):
        parser.error(f"unknown: {', '.join(unknown)}")

    def train(arguments):
        out = args.runs / re.sub(r"\W+", "-", arguments)
        command = [
            sys.executable,
            "-m",
            "gtricks",
            "run",
            *arguments.split(),
            "--threads",
            "1",
            "--out",
            out,
            "--resume",
            "--json",
        ]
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
            lines = [
                "| " + " | ".join(map(str, row)) + " |"
                for row in [headings[name], ["---"] * len(headings[name]), *rows]
            ]
            before, rest = PAGE.read_text("utf-8").split(f"<!-- {name} -->\n")
            after = rest[rest.index("<!-- end -->") :]
            PAGE.write_text(f"{before}<!-- {name} -->\n" + "\n".join(lines) + f"\n{after}", "utf-8")


if __name__ == "__main__":
    main()
