"""The tables of speed.py that compare with plain PyTorch Geometric."""

import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import plots
from timing import GTRICKS, in_worker, measured, seconds, trained

BASELINE = Path(__file__).parent / "baseline"
# The baseline's workload: our recipe of the same model, and the epochs to time.
WORKLOADS = {
    "zinc-gatedgcn": ("gnn_plus/zinc_gatedgcn", 3),
    "zinc-gcn": ("gnn_plus/zinc_gcn", 3),
    "zinc-gin": ("gnn_plus/zinc_gin", 3),
    "cora-gcn": ("tuned_gnn/cora_gcn", 30),
    "minesweeper-gcn": ("tuned_gnn/minesweeper_gcn", 20),
    "minesweeper-sage": ("tuned_gnn/minesweeper_sage", 20),
    "minesweeper-gat": ("tuned_gnn/minesweeper_gat", 20),
    "cora-graph-mlp": ("graph_mlp/cora", 30),
}
# Layers and widths that no recipe has.
OTHER_SIZES = [
    ("zinc-gin", 3, 37),
    ("zinc-gatedgcn", 2, 201),
    ("cora-gcn", 6, 50),
    ("minesweeper-gcn", 3, 23),
    ("minesweeper-sage", 3, 300),
    ("minesweeper-gat", 4, 171),
]


def _plain(name, epochs, *options):
    if name.startswith("zinc"):
        subprocess.run([sys.executable, BASELINE / "export_zinc.py"], check=True)
    return measured(sys.executable, BASELINE / "plain_pyg.py", name, "--epochs", epochs, *options)


def _in_turns(name, rounds, size=()):
    """(seconds of an epoch, megabytes) of the baseline and of gtricks: the best of each, as a shared machine drifts."""
    (recipe, count), theirs, ours = WORKLOADS[name], [], []
    settings = dict(zip(("backbone.layers", "backbone.hidden"), size, strict=False))
    trained(recipe, settings | {"train.epochs": 1})  # downloads, and fills the caches
    for _ in range(rounds):
        plain, mine = (
            _plain(name, count, *["--size", *size] * bool(size)),
            trained(recipe, settings | {"train.epochs": count}),
        )
        assert mine.output["parameters"] == plain.output["parameters"], "the two models differ"
        theirs.append((plain.output["epoch_seconds"], plain.megabytes))
        ours.append((mine.output["seeds"][0]["epoch_seconds"], mine.megabytes))
    return min(theirs), min(ours)


def epochs(args):
    yield "Workload", "PyG, s", "Compiled, s", "gtricks, s", "Speed-up", "PyG, MB", "gtricks, MB"
    gains = {}
    for name, (_, count) in WORKLOADS.items():
        (eager, large), (fast, small) = _in_turns(name, args.rounds)
        compiled = _plain(name, count, "--compile").output["epoch_seconds"]
        gains[name] = min(eager, compiled) / fast
        yield (
            name,
            *(f"{each:.3g}" for each in (eager, compiled, fast)),
            f"{gains[name]:.1f}x",
            round(large),
            round(small),
        )
    yield "geometric mean", "", "", "", f"{statistics.geometric_mean(gains.values()):.1f}x", "", ""
    if args.write:
        in_worker(plots.speed_ups, gains)


def sizes(args):
    yield "Workload", "Layers", "Width", "PyG, s", "gtricks, s", "Speed-up", "PyG, MB", "gtricks, MB"
    for name, *size in OTHER_SIZES:
        (slow, large), (fast, small) = _in_turns(name, args.rounds, size)
        yield name, *size, f"{slow:.3g}", f"{fast:.3g}", f"{slow / fast:.1f}x", round(large), round(small)


def _ours_over_time(*arguments):
    trained(arguments[0], {"train.epochs": 1})  # fills the caches
    with tempfile.TemporaryDirectory() as out:
        run = measured(*GTRICKS, "run", *arguments, "--device=cpu", "--out", out, "--json")
        epochs = csv.DictReader(Path(out, "seed-0/history.csv").read_text().splitlines())
        history = [(float(epoch["seconds"]), float(epoch["val"])) for epoch in epochs]
    return run.seconds, run.output["val"]["mean"], run.output["test"]["mean"], history


def accuracy(args):
    yield "Command", "Seconds", "Validation MAE", "Test MAE"
    plain = _plain("zinc-gatedgcn", args.zinc_epochs)
    runs = {
        f"plain_pyg.py zinc-gatedgcn --epochs {args.zinc_epochs}": (
            plain.seconds,
            *map(plain.output.get, ("val", "test", "history")),
        )
    }
    for command in (f"gnn_plus/zinc_gatedgcn --set train.epochs={args.zinc_epochs}", "fast/zinc"):
        runs[f"gtricks run {command}"] = _ours_over_time(*command.split())
    for name, (taken, val, test, _) in runs.items():
        yield f"`{name}`", f"{taken:,.0f}", f"{val:.3f}", f"{test:.3f}"
    if args.write:
        in_worker(plots.errors_over_time, {name: run[-1] for name, run in runs.items()})


def _preparing(residues, count):
    """Seconds of PyG and of gtricks, to featurise and to encode."""
    import polars as pl
    import torch
    from inputs import write_molecules
    from torch_geometric.transforms import AddRandomWalkPE
    from torch_geometric.utils import from_smiles

    from gtricks.data import Graphs
    from gtricks.data.own.molecule_table import featurize
    from gtricks_plugins.tricks.rwse import RandomWalkEncoding

    with tempfile.NamedTemporaryFile() as file:
        write_molecules(file.name, count, residues)
        texts = pl.read_csv(file.name)["smiles"].to_list()
    singles, trick, transform = list(map(from_smiles, texts)), RandomWalkEncoding(steps=20), AddRandomWalkPE(20)
    graphs = Graphs.pack([each.num_nodes for each in singles], [each.edge_index for each in singles])
    first = transform(singles[0]).random_walk_pe
    torch.testing.assert_close(trick.prepare(graphs).node["rwse"][: len(first)], first)
    return {
        "featurising": (seconds(lambda: list(map(from_smiles, texts))), seconds(lambda: featurize(texts, "keep"), 2)),
        "`rwse`, 20 steps": (seconds(lambda: list(map(transform, singles))), seconds(lambda: trick.prepare(graphs), 5)),
    }, graphs.num_nodes // count


def preparing(_):
    yield "Step", "Molecules", "Atoms in each", "PyG, s", "gtricks, s", "Speed-up"
    for residues, count in ((3, 4000), (16, 600), (150, 20)):
        times, atoms = in_worker(_preparing, residues, count)
        for step, (slow, fast) in times.items():
            yield step, f"{count:,}", f"{atoms:,}", f"{slow:.3g}", f"{fast:.3g}", f"{slow / fast:.1f}x"
