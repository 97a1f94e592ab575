"""A trick in a small model on small generated graphs, for the checks to work on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from gtricks.data import ATOM_INPUTS, BOND_INPUTS, Batch, Batcher, Dataset, Graphs, Inputs, Shapes, Source, Split
from gtricks.data.layout import Level, TaskKind
from gtricks.data.links import Links
from gtricks.hooks import Trick
from gtricks.model import Backbone, Encoder, Head
from gtricks.model.stack import TrickStack
from gtricks.recipe import Recipe, Training
from gtricks.train import Learner, Progress
from gtricks.train.loop import Trainer
from gtricks.train.problem import feed_for

_CPU = torch.device("cpu")


def _grandparents(tree: Tensor) -> Tensor:
    children, parents = tree[:, tree[1] > 0]
    return torch.stack([children, tree[1, parents - 1]])


class Trees(Source):
    """Random trees, among them lone nodes, with every kind of input. Targets follow from the nodes' colours."""

    level: Level = "graph"
    task: TaskKind = "regression"
    count: int = 60
    molecules: bool = False
    triangles: bool = False  # with an edge from each node to its grandparent too

    def shapes(self) -> Shapes:
        outputs = {"regression": 1, "binary": 1, "multilabel": 2, "multiclass": 3}[self.task]
        return Shapes(
            level=self.level,
            task=self.task,
            outputs=outputs,
            node=Inputs(codes=ATOM_INPUTS.codes if self.molecules else (3, 2), values=2),
            edge=BOND_INPUTS if self.molecules else Inputs(codes=(2,)),
        )

    def files(self) -> list[Path] | None:
        return None

    def read(self) -> Dataset:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(1)
            return self._drawn()

    def _drawn(self) -> Dataset:
        sizes = torch.randint(1, 9, (self.count,)).tolist()
        trees = [torch.stack([torch.arange(1, n), (torch.rand(n - 1) * torch.arange(1, n)).long()]) for n in sizes]
        if self.triangles:
            trees = [torch.cat([tree, _grandparents(tree)], dim=1) for tree in trees]
        codes = torch.stack([torch.randint(top, (sum(sizes),)) for top in (3, 2)], dim=1)
        node, edge = (
            {"codes": codes, "values": torch.randn(sum(sizes), 2)},
            {"codes": torch.randint(2, (2 * sum(tree.shape[1] for tree in trees), 1))},
        )
        if self.molecules:  # carbon, nitrogen and oxygen, without charges, and single bonds
            node["codes"] = torch.tensor([5, 0, 0, 5, 0, 0, 2, 0, 0]) + codes[:, :1] * (torch.arange(9) == 0)
            edge["codes"] = edge["codes"].new_zeros(len(edge["codes"]), 3)
        graphs = Graphs.pack(sizes, [torch.cat([tree, tree.flip(0)], 1) for tree in trees], node, edge)
        colours = torch.eye(3)[codes[:, 0]]
        counts = (
            2 * colours if self.level == "node" else torch.zeros(self.count, 3).index_add_(0, graphs.owners, colours)
        )
        rows = len(counts)
        y = {
            "regression": counts[:, :1] - counts[:, 1:2],
            "binary": (counts[:, :1] > counts[:, 1:2]).float(),
            "multilabel": (counts[:, :2] > 1).float().masked_fill(torch.rand(rows, 2) < 0.2, torch.nan),
            "multiclass": counts.argmax(1, keepdim=True).float(),
        }[self.task]
        order = torch.randperm(rows) if self.level == "node" else torch.arange(rows)
        return Dataset(graphs, y, [Split(*order.tensor_split([rows * 11 // 20, rows * 4 // 5]))])


@dataclass(frozen=True, eq=False)
class Bench:
    tricks: Mapping[str, Trick]
    backbone_name: str
    backbone: Backbone
    source: Trees
    headless: bool = False  # the last layer gives the logits, so that the width changes
    given: Dataset | None = None  # in place of the source's
    links: Links | None = None

    def __str__(self) -> str:
        return f"{self.backbone_name}, {self.shapes.task} on {self.shapes.level}s{', with no head' * self.headless}"

    @cached_property
    def recipe(self) -> Recipe:
        head, train = (
            Head(kind="none" if self.headless else None, layers=None),
            Training.model_validate({"lr": 0.02, "batch_size": 13, "warmup": 0.0}),
        )
        return Recipe(
            "check",
            "",
            "trees",
            self.source,
            self.backbone_name,
            self.backbone,
            Encoder(),
            head,
            self.tricks,
            train,
            links=self.links,
        )

    @cached_property
    def shapes(self) -> Shapes:
        shapes = self.recipe.shapes()
        assert shapes is not None
        return shapes

    @cached_property
    def raw(self) -> Dataset:
        return self.given or (self.recipe.dataset() if self.links else self.source.read())

    @cached_property
    def data(self) -> Dataset:
        return replace(self.raw, graphs=TrickStack(self.tricks, cached=False).prepare(self.raw.graphs))

    @cached_property
    def batcher(self) -> Batcher:
        return Batcher(self.data.graphs, self.shapes.level, _CPU)

    def learner(self) -> Learner:
        return Learner(self.recipe, self.shapes)

    def trainer(self) -> Trainer:
        learner = self.learner()
        feed = feed_for(self.batcher, self.data, self.data.splits[0], self.shapes, self.recipe.train, self.links)
        return Trainer(learner, self.recipe.train, feed, Progress(seed=0, split=0))

    def batch(self, trainer: Trainer, number: int, *, padded: bool = False) -> Batch:
        generator = torch.Generator().manual_seed(number)
        return next(iter(trainer.learner.train().batches(trainer.feed.training(generator, padded=padded), generator)))

    def train(self, steps: range = range(3), trainer: Trainer | None = None) -> Trainer:
        trainer = trainer or self.trainer()
        for number in steps:
            trainer.step(self.batch(trainer, number), number)
        return trainer

    def evaluation(self, size: int | None = None) -> list[Batch]:
        """Every graph, with the training labels."""
        train, count = self.data.splits[0].train, len(self.data.graphs)
        if self.data.pairs is not None:
            return [batch for batch, _ in self.batcher.with_pairs(torch.arange(count), size or count, self.data.pairs)]
        y = torch.full_like(self.data.y, torch.nan).index_copy_(0, train, self.data.y[train])
        return list(self.batcher.batches(torch.arange(count), size or count, y))

    @torch.no_grad()
    def predict(self, learner: Learner, size: int | None = None) -> Tensor:
        with learner.evaluating():
            return torch.cat([learner.eval().model.predict(batch) for batch in self.evaluation(size)])
