"""Time, or train, one workload in plain PyTorch Geometric, and print one line of JSON.

    python plain_pyg.py zinc-gatedgcn --epochs 3
    python plain_pyg.py cora-gcn --epochs 30 --compile

An epoch is one training pass plus one validation pass. `epoch_seconds` is the median over all epochs but the first.
speed.py pairs each workload with the recipe of the same model; the Cora workloads use the public split.
"""

import argparse
import json
import math
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from models import GnnPlus, GraphMlp, TunedGnn, ncontrast
from sklearn.metrics import roc_auc_score
from torch import nn
from torch_geometric.data import Data
from torch_geometric.datasets import HeterophilousGraphDataset, Planetoid
from torch_geometric.loader import DataLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, to_dense_adj

DATA = Path(os.environ["GTRICKS_DATA"])
ZINC_SIZES = {
    "gatedgcn": (9, 70, 20, 0.05),
    "gcn": (12, 64, 32, 0.0),
    "gin": (12, 80, 20, 0.0),
}  # depth, width, walk steps, dropout


@dataclass
class Job:
    model: nn.Module
    train_epoch: Callable[[], None]
    score: Callable[[str], float]  # of "val" or "test"
    best: Callable[..., tuple[float, float]]  # min or max


def with_walks(graph: Data, steps: int) -> Data:
    adjacency = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0]
    powers = [adjacency / adjacency.sum(1, keepdim=True).clamp(min=1)]
    for _ in range(steps - 1):
        powers.append(powers[-1] @ powers[0])
    walks = torch.stack(powers, dim=2)
    graph.node_walk, graph.edge_walk = walks.diagonal().T.clone(), walks[*graph.edge_index]
    return graph


def zinc_graphs(split: str, steps: int) -> list[Data]:
    with np.load(DATA / "zinc12k" / "zinc12k.npz") as file:
        nodes, edges = file[f"{split}_node_ptr"], file[f"{split}_edge_ptr"]
        atoms, index, bonds = (
            torch.from_numpy(file[f"{split}_{key}"]).long() for key in ("atom_type", "edge_index", "bond_type")
        )
        targets = torch.from_numpy(file[f"{split}_y"])
    return [
        with_walks(Data(x=atoms[a:b], edge_index=index[:, c:d], edge_attr=bonds[c:d], y=y[None]), steps)
        for a, b, c, d, y in zip(nodes, nodes[1:], edges, edges[1:], targets, strict=False)
    ]


def zinc(kind: str, args: argparse.Namespace) -> Job:
    depth, width, walk, rate = ZINC_SIZES[kind]
    depth, width = args.size or (depth, width)
    loaders = {s: DataLoader(zinc_graphs(s, walk), 32, shuffle=s == "train") for s in ("train", "val", "test")}
    model = GnnPlus(kind, depth, width, walk, rate).to(args.device)
    forward = torch.compile(model, dynamic=True) if args.compile else model
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=1e-5)
    steps = args.epochs * len(loaders["train"])
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.025 * steps), (1 + math.cos(math.pi * step / steps)) / 2)
    )

    def train_epoch() -> None:
        for batch in loaders["train"]:
            batch = batch.to(args.device)
            optimizer.zero_grad()
            F.l1_loss(forward(batch), batch.y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()

    def score(split: str) -> float:
        batches = (batch.to(args.device) for batch in loaders[split])
        return torch.cat([forward(batch) - batch.y for batch in batches]).abs().mean().item()

    return Job(model, train_epoch, score, min)


def node_graph(name: str, device: str) -> Data:
    dataset, folder = {
        "cora": (partial(Planetoid, name="Cora"), "planetoid"),
        "minesweeper": (partial(HeterophilousGraphDataset, name="minesweeper"), "heterophilous"),
    }[name]
    with tempfile.TemporaryDirectory() as root:  # PyG writes beside its raw files
        shutil.copytree(DATA / folder, root, dirs_exist_ok=True)
        for path in [Path(root), *Path(root).rglob("*")]:
            path.chmod(0o700)
        graph = dataset(root)[0]
    for key in ("train_mask", "val_mask", "test_mask"):
        graph[key] = graph[key].reshape(graph.num_nodes, -1)[:, 0]
    graph.edge_index = add_remaining_self_loops(graph.edge_index, num_nodes=graph.num_nodes)[0]
    return graph.to(device)


def accuracy(logits: torch.Tensor, graph: Data, split: str) -> float:
    return (logits.argmax(1) == graph.y)[graph[f"{split}_mask"]].float().mean().item()


def roc_auc(logits: torch.Tensor, graph: Data, split: str) -> float:
    mask = graph[f"{split}_mask"]
    return float(roc_auc_score(graph.y[mask].cpu(), logits[mask].softmax(1)[:, 1].cpu()))


def tuned(name: str, kind: str, depth: int, width: int, rate: float, args: argparse.Namespace) -> Job:
    graph, deep = node_graph(name, args.device), name == "minesweeper"
    depth, width = args.size or (depth, width)
    model = TunedGnn(kind, graph.num_features, int(graph.y.max()) + 1, depth, width, rate, deep).to(args.device)
    forward = partial(torch.compile(model) if args.compile else model, graph.x, graph.edge_index)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2 if deep else 1e-3, weight_decay=0 if deep else 5e-4)

    def train_epoch() -> None:
        optimizer.zero_grad()
        F.cross_entropy(forward()[graph.train_mask], graph.y[graph.train_mask]).backward()
        optimizer.step()

    return Job(model, train_epoch, lambda split: (roc_auc if deep else accuracy)(forward(), graph, split), max)


def graph_mlp(args: argparse.Namespace) -> Job:
    graph = node_graph("cora", args.device)
    x = F.normalize(graph.x, p=1)
    index, weight = gcn_norm(graph.edge_index, num_nodes=graph.num_nodes)
    gamma = to_dense_adj(index, edge_attr=weight)[0].matrix_power(2)
    model = GraphMlp(graph.num_features, int(graph.y.max()) + 1).to(args.device)
    contrast = torch.compile(ncontrast) if args.compile else ncontrast
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=5e-3)
    labelled, others = graph.train_mask.nonzero()[:, 0], (~graph.train_mask).nonzero()[:, 0]

    def train_epoch() -> None:
        rows = torch.cat([labelled, others[torch.randperm(len(others))[: 2000 - len(labelled)]]])
        logits, z = model(x[rows])
        loss = F.cross_entropy(logits[: len(labelled)], graph.y[labelled]) + 10 * contrast(z, gamma[rows][:, rows], 0.5)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return Job(model, train_epoch, lambda split: accuracy(model(x)[0], graph, split), max)


WORKLOADS: dict[str, Callable[[argparse.Namespace], Job]] = {
    "zinc-gatedgcn": partial(zinc, "gatedgcn"),
    "zinc-gcn": partial(zinc, "gcn"),
    "zinc-gin": partial(zinc, "gin"),
    "cora-gcn": partial(tuned, "cora", "gcn", 3, 512, 0.7),
    "minesweeper-gcn": partial(tuned, "minesweeper", "gcn", 12, 64, 0.2),
    "minesweeper-sage": partial(tuned, "minesweeper", "sage", 15, 64, 0.2),
    "minesweeper-gat": partial(tuned, "minesweeper", "gat", 15, 64, 0.2),
    "cora-graph-mlp": graph_mlp,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--epochs", type=int, default=3, help="at least 2")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--size", type=int, nargs=2, metavar=("LAYERS", "WIDTH"), help="not for cora-graph-mlp")
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    job = WORKLOADS[args.workload](args)
    seconds, scores = [], []
    for _ in range(args.epochs):
        start = time.perf_counter()
        job.model.train()
        job.train_epoch()
        job.model.eval()
        with torch.no_grad():
            val = job.score("val")
            seconds.append(time.perf_counter() - start)
            scores.append((val, job.score("test")))
    val, test = job.best(scores, key=lambda pair: pair[0])
    parameters = sum(p.numel() for p in job.model.parameters())
    report = {"epoch_seconds": statistics.median(seconds[1:]), "val": val, "test": test, "parameters": parameters}
    history = [(time, val) for time, (val, _) in zip(seconds, scores, strict=True)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"workload": args.workload, **report, "peak_megabytes": peak, "history": history}))


if __name__ == "__main__":
    main()
