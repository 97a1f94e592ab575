"""A trick in a small model on small generated graphs, for the checks to work on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from gtricks.data import Batch, Batcher, Dataset, Graphs, Inputs, Shapes, Source, Split
from gtricks.data.layout import Level, TaskKind
from gtricks.hooks import Trick
from gtricks.model import Backbone, Encoder, Head
from gtricks.model.stack import TrickStack
from gtricks.recipe import Recipe, Training
from gtricks.train import Learner, Progress
from gtricks.train.feed import Feed
from gtricks.train.loop import Trainer

_CPU = torch.device("cpu")


class Trees(Source):
    """Random trees, among them lone nodes, with every kind of input. Targets follow from the nodes' colours."""

    level: Level = "graph"
    task: TaskKind = "regression"
    count: int = 60

    def shapes(self) -> Shapes:
        outputs = {"regression": 1, "binary": 1, "multilabel": 2, "multiclass": 3}[self.task]
        return Shapes(
            level=self.level,
            task=self.task,
            outputs=outputs,
            node=Inputs(codes=(3, 2), values=2),
            edge=Inputs(codes=(2,)),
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
        codes = torch.stack([torch.randint(top, (sum(sizes),)) for top in (3, 2)], dim=1)
        node, edge = (
            {"codes": codes, "values": torch.randn(sum(sizes), 2)},
            {"codes": torch.randint(2, (2 * (sum(sizes) - self.count), 1))},
        )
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

    def __str__(self) -> str:
        return f"{self.backbone_name}, {self.source.task} on {self.source.level}s{', with no head' * self.headless}"

    @cached_property
    def recipe(self) -> Recipe:
        head, train = (
            Head(kind="none" if self.headless else None, layers=None),
            Training.model_validate({"lr": 0.02, "batch_size": 13, "warmup": 0.0}),
        )
        return Recipe(
            "check", "", "trees", self.source, self.backbone_name, self.backbone, Encoder(), head, self.tricks, train
        )

    @cached_property
    def raw(self) -> Dataset:
        return self.given or self.source.read()

    @cached_property
    def data(self) -> Dataset:
        return replace(self.raw, graphs=TrickStack(self.tricks, cached=False).prepare(self.raw.graphs))

    @cached_property
    def batcher(self) -> Batcher:
        return Batcher(self.data.graphs, self.source.level, _CPU)

    def learner(self) -> Learner:
        return Learner(self.recipe, self.source.shapes())

    def trainer(self) -> Trainer:
        learner = self.learner()
        feed = Feed(self.batcher, self.data, self.data.splits[0], self.source.shapes(), self.recipe.train)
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
        y = torch.full_like(self.data.y, torch.nan).index_copy_(0, train, self.data.y[train])
        return list(self.batcher.batches(torch.arange(count), size or count, y))

    @torch.no_grad()
    def predict(self, learner: Learner, size: int | None = None) -> Tensor:
        return torch.cat([learner.eval().model.predict(batch) for batch in self.evaluation(size)])
