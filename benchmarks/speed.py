"""Times gtricks beside plain PyTorch Geometric, one process at a time, and prints Markdown tables.

python benchmarks/speed.py                     # everything
python benchmarks/speed.py zinc-gcn start-up   # or a few
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from own_data import graph_folders, molecules
from timing import GTRICKS, first_steps, heading, measured, row, seconds

HERE = Path(__file__).parent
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


def ours(recipe, epochs):
    with tempfile.TemporaryDirectory() as out:
        return measured(
            *GTRICKS,
            "run",
            recipe,
            "--set",
            f"train.epochs={epochs}",
            "--seeds",
            1,
            "--device",
            "cpu",
            "--out",
            out,
            "--json",
        )


def epochs(names, rounds, compiled):
    heading("Workload", "PyG, s", "Compiled, s", "gtricks, s", "Speed-up", "PyG, MB", "gtricks, MB")
    for name in names:
        recipe, count = WORKLOADS[name]
        first_steps(recipe)  # downloads, and fills the caches
        if name.startswith("zinc"):
            subprocess.run([sys.executable, HERE / "baseline" / "export_zinc.py"], check=True)
        baseline, eager, mine = (sys.executable, HERE / "baseline" / "plain_pyg.py", name, "--epochs", count), [], []
        for _ in range(rounds):  # in turns, and the best of each, because a shared machine drifts
            plain, memory = measured(*baseline)
            eager.append((plain["epoch_seconds"], memory))
            result, memory = ours(recipe, count)
            mine.append((result["seeds"][0]["epoch_seconds"], memory))
            assert result["parameters"] == plain["parameters"], "the two models differ"
        (slow, large), (fast, small) = min(eager), min(mine)
        other = measured(*baseline, "--compile")[0]["epoch_seconds"] if compiled else None
        speed_up = f"{min(slow, other or slow) / fast:.1f}x"
        row(
            name,
            f"{slow:.3g}",
            f"{other:.3g}" if other else "",
            f"{fast:.3g}",
            speed_up,
            f"{large:.0f}",
            f"{small:.0f}",
        )


def start_up(rounds):
    heading("From the command, with warm caches", "Seconds")
    row("`gtricks list`", f"{seconds(lambda: measured(*GTRICKS, 'list', '--json'), 5 * rounds):.2f}")
    for recipe in ("gatedgcn_plus", "gnn_plus/zinc_gatedgcn"):
        first_steps(recipe)
        row(f"through the first 16 steps of `{recipe}`", f"{seconds(partial(first_steps, recipe), rounds):.1f}")


def outside_trick(rounds):
    """The example that `gtricks new` writes: a plain torch module in each layer."""
    import gtricks
    import gtricks.ops

    heading("Per step, on `nci`", "Fused, ms", "With an outside trick, ms", "All in plain torch, ms")
    with tempfile.TemporaryDirectory() as folder:
        file = gtricks.new_trick("outside", out=folder)
        for name in ("gatedgcn_plus", "gcn_plus"):
            times = []
            for tricks, mode in (
                ([], contextlib.nullcontext),
                (["outside"], contextlib.nullcontext),
                ([], gtricks.ops.plain_torch),
            ):
                built = gtricks.build(gtricks.load_recipe(name, with_tricks=tricks, plugins=[file]), device="cpu")
                batches = list(built.batches())[:60]
                with mode():
                    times.append(
                        seconds(lambda built=built, batches=batches: list(map(built.step, batches)), 1 + rounds) / 60
                    )
            row(f"`{name}`", *(f"{1000 * time:.1f}" for time in times))


def rwse(rounds):
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import AddRandomWalkPE

    from gtricks.data import Graphs
    from gtricks_plugins.tricks.rwse import RandomWalkEncoding

    def compare(count, size):
        torch.manual_seed(0)
        # Chains with a ring closed at every tenth node, about as sparse as molecules.
        pairs = [
            torch.cat(
                [torch.arange(size).unfold(0, 2, 1), torch.randint(size - 5, (size // 10, 1)) + torch.tensor([0, 5])]
            ).T
            for _ in range(count)
        ]
        indices = [torch.cat([pair, pair.flip(0)], 1).unique(dim=1) for pair in pairs]
        graphs, singles = (
            Graphs.pack([size] * count, indices),
            [Data(edge_index=each, num_nodes=size) for each in indices],
        )
        trick, transform = RandomWalkEncoding(steps=20), AddRandomWalkPE(20)
        torch.testing.assert_close(trick.prepare(graphs).node["rwse"][:size], transform(singles[0]).random_walk_pe)
        slow, fast = (
            seconds(lambda: list(map(transform, singles)), rounds),
            seconds(lambda: trick.prepare(graphs), 3 * rounds),
        )
        row(f"{count:,} graphs of {size} nodes", f"{slow:.3g}", f"{fast:.3g}", f"{slow / fast:.0f}x")

    heading("RWSE, 20 steps", "PyG's transform, s", "gtricks, s", "Speed-up")
    for count, size in ((5000, 23), (1000, 150), (20, 1500)):
        compare(count, size)


def main():
    others = {
        "start-up": start_up,
        "molecules": molecules,
        "folders": graph_folders,
        "outside-trick": outside_trick,
        "rwse": rwse,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join([*WORKLOADS, *others]))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--compile", action="store_true", help="also time the baseline under torch.compile")
    args = parser.parse_args()
    names = args.names or [*WORKLOADS, *others]
    if unknown := set(names) - {*WORKLOADS, *others}:
        parser.error(f"unknown: {', '.join(unknown)}")
    if chosen := [name for name in names if name in WORKLOADS]:
        epochs(chosen, args.rounds, args.compile)
    for name in (name for name in names if name in others):
        others[name](args.rounds)


if __name__ == "__main__":
    main()
