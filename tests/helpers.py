"""Small generated data, and recipes for it."""

import csv
import dataclasses
import sys
from pathlib import Path
from typing import Literal

import pytest
import torch

import gtricks
from gtricks import cli
from gtricks.authoring.bench import Trees
from gtricks.data import Batcher, Inputs, Shapes, Source, as_split, deal, one_graph
from gtricks.data.loading import load_dataset
from gtricks.data.own.options import OwnData
from gtricks.model.stack import TrickStack
from gtricks.recipe import Overrides, load_recipe
from gtricks.train import Learner, Progress
from gtricks.train.feed import Feed
from gtricks.train.loop import Trainer

ROOT = Path(__file__).parents[1]
SIX = ("batch_norm", "dropout", "edge_features", "ffn", "residual", "rwse")
GNN_PLUS = ("gcn", "gin", "gatedgcn")


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
    return path


class Toy(Trees):
    held_out_scale: float = 1.0

    def read(self):
        data = super().read()
        data.y[data.splits[0].test] *= self.held_out_scale
        return data


def toy_recipe(backbone="gatedgcn", tricks=SIX, settings=(), data=None, extra=None):
    """`extra` are trick objects that are not installed."""
    small = [
        "backbone.layers=2",
        "backbone.hidden=12",
        "train.epochs=3",
        "train.batch_size=16",
        "train.lr=1e-3",
        "train.weight_decay=1e-5",
        *["tricks.batch_norm=true"] * ("batch_norm" in tricks),
        f"backbone.name={backbone}",
    ]
    changes = Overrides(
        [*small, *settings], [name for name in tricks if name not in SIX], [name for name in SIX if name not in tricks]
    )
    recipe = load_recipe("gatedgcn_plus", changes)
    return dataclasses.replace(recipe, data=data or Toy(), tricks={**recipe.tricks, **(extra or {})})


def prepared(recipe):
    data = recipe.data.read()
    return dataclasses.replace(data, graphs=TrickStack(recipe.tricks).prepare(data.graphs))


def learner_for(recipe, seed=0):
    return Learner(recipe, recipe.shapes(), seed)


def trainer_for(recipe, device="cpu", data=None):
    learner, data = learner_for(recipe), data or prepared(recipe)
    batcher = Batcher(data.graphs, recipe.shapes().level, torch.device(device))
    feed = Feed(batcher, data, data.splits[0], recipe.shapes(), recipe.train)
    return Trainer(learner, recipe.train, feed, Progress(seed=0, split=0))


def batch_of(data, ids=(0,), **options):
    """With every label."""
    ids = torch.as_tensor(ids)
    batcher = Batcher(data.graphs, "graph" if len(data.y) == len(data.graphs) else "node", torch.device("cpu"))
    return next(batcher.batches(ids, options.pop("size", len(ids)), data.y, **options))


def gradients(learner):
    return {name: torch.zeros_like(p) if p.grad is None else p.grad.clone() for name, p in learner.named_parameters()}


def command(capsys, *arguments):
    """Runs gtricks in this process: (exit status, stdout, stderr)."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:  # noqa: PT012
        patch.setattr(sys, "argv", ["gtricks", *map(str, arguments)])
        cli.main()
    return stopped.value.code, *capsys.readouterr()


class Communities(Source):
    """One graph, in which neighbours mostly share a class."""

    task: Literal["regression", "binary", "multilabel", "multiclass"] = "multiclass"
    nodes: int = 90
    features: int = 5
    purity: float = 0.9
    scrambled: tuple[str, ...] = ()  # the parts whose labels are shuffled

    def shapes(self):
        outputs = {"regression": 1, "binary": 1, "multilabel": 2, "multiclass": 3}[self.task]
        return Shapes(level="node", task=self.task, outputs=outputs, node=Inputs(values=self.features))

    def files(self):
        return []

    def read(self):
        torch.manual_seed(2)
        classes, source = torch.arange(self.nodes) % 3, torch.arange(self.nodes - 1).repeat(4)  # the last is alone
        target = (
            3 * torch.randint(self.nodes // 3 - 1, source.shape)
            + (source + (torch.rand(len(source)) > self.purity)) % 3
        )
        values = torch.randn(self.nodes, self.features) + (classes[:, None] == torch.arange(self.features))
        y = {
            "regression": classes[:, None] - 0.5,
            "binary": classes[:, None] == 0,
            "multilabel": (classes[:, None] == torch.arange(2))
            .float()
            .masked_fill(torch.rand(self.nodes, 2) < 0.1, torch.nan),
            "multiclass": classes[:, None],
        }[self.task].float()
        split = as_split(deal(range(self.nodes), (0.6, 0.2, 0.2), classes))
        for part in self.scrambled:
            y[getattr(split, part)] = y[getattr(split, part).roll(1)]
        return one_graph(values, torch.stack([source, target]), y, [split])


def chemicals(count=60):
    """SMILES with a dozen scaffolds."""
    rings = [
        "c1ccccc1",
        "C1CCCCC1",
        "c1ccncc1",
        "C1CCOC1",
        "c1ccsc1",
        "C1CC1",
        "c1cncnc1",
        "C1CCNCC1",
        "C1CCC1",
        "c1ccoc1",
        "C1CCCC1",
        "C1COCCN1",
    ]
    return [f"{'C' * (row // 24 + 1)}{'NO'[row // 12 % 2]}{rings[row % 12]}" for row in range(count)]


def write_rows(path, rows, separator=","):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)
    return path


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def own(path, **options):
    return load_dataset(OwnData(path=str(path), **options))


def quick(name, data, settings=None, **changes):
    small = {"backbone.layers": 2, "backbone.hidden": 16, "train.epochs": 2}
    return gtricks.load_recipe(name, data=data, settings=small | (settings or {}), **changes)
