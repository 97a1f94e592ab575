"""A recipe's data, ready to train on, one split at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch

from gtricks.data import Batcher, Graphs
from gtricks.data.cache import digest_tensors
from gtricks.data.dataset import Note
from gtricks.data.layout import Layout
from gtricks.data.loading import load_dataset, tensors_of
from gtricks.errors import InputError
from gtricks.model.stack import TrickStack
from gtricks.recipe import Recipe
from gtricks.train.feed import Feed
from gtricks.train.learner import Learner
from gtricks.train.task import Task


class Replicate(NamedTuple):
    seed: int
    split: int
    name: str  # of its folder


class Problem:
    def __init__(self, recipe: Recipe, report: Callable[[str], None] = lambda _: None) -> None:
        self.recipe, self._report = recipe, report
        if (declared := recipe.data.shapes()) is not None:
            Learner(recipe, declared)  # a recipe that cannot work is refused before a download
        report(f"reading {recipe.data_name}")
        self.data = load_dataset(recipe.data)
        assert self.data.layout is not None
        self.unfitted, self.task = self.data.layout, Task(self.data.layout.given, recipe.train)
        self._layouts: dict[int, Layout] = {}
        self._prepared: tuple[object, Batcher] | None = None

    @cached_property
    def replicates(self) -> list[Replicate]:
        """Each seed on every fold, or on one of several official splits."""
        seeds, count = self.recipe.train.seeds, len(self.data.splits)
        if self.unfitted.cross_validated:
            return [Replicate(seed, fold, f"seed-{seed}-fold-{fold}") for seed in seeds for fold in range(count)]
        return [Replicate(seed, seed % count, f"seed-{seed}") for seed in seeds]

    @property
    def splits_used(self) -> list[int]:
        return sorted({replicate.split for replicate in self.replicates})

    def digest(self) -> str:
        return digest_tensors(tensors_of(self.data))

    def check_labels(self) -> list[Note]:
        """Refuses splits that cannot be trained or scored, and names the targets that a score leaves out."""
        y, metric, notes = self.data.y, self.task.metric_name, []
        for index in self.splits_used:
            split, where = self.data.splits[index], f" of split {index}" * (len(self.data.splits) > 1)
            if y[split.train].isnan().all():
                raise InputError(f"no training row{where} has a label")
            if not self.task.scorable(y[split.val]):
                raise InputError(
                    f"{metric} is not defined on the validation rows{where}, which lack labels or one of the classes; "
                    "change the split, or train.metric"
                )
            for part, rows in (("val", split.val), ("test", split.test)):
                scorable = self.task.scorable(y[rows])
                left = [target.name for at, target in enumerate(self.unfitted.targets) if at not in scorable]
                if left and len(rows):
                    notes.append(
                        ("note", f"the {part} score{where} leaves out {', '.join(left)}: {metric} is not defined there")
                    )
        return notes

    def layout(self, split: int) -> Layout:
        if split not in self._layouts:
            self._layouts[split] = self.unfitted.fitted(
                self.data.graphs, self.data.y, self.data.splits[split].train, degrees=self.recipe.backbone.needs_degrees
            )
        return self._layouts[split]

    def learner(self, replicate: Replicate) -> Learner:
        return Learner(self.recipe, self.layout(replicate.split).shapes, replicate.seed)

    def _graphs(self, split: int) -> Graphs:
        self._report("preparing graphs")
        return TrickStack(self.recipe.tricks).prepare(
            self.layout(split).encode(self.data.graphs, self.unfitted.columns)
        )

    def feed(self, split: int, device: torch.device) -> Feed:
        layout = self.layout(split)
        if self._prepared is None or self._prepared[0] != (layout.columns, device):
            self._prepared = None  # first, to free it
            self._prepared = (layout.columns, device), Batcher(self._graphs(split), layout.given.level, device)
        return Feed(self._prepared[1], self.data, self.data.splits[split], layout.given, self.recipe.train)
