"""A recipe's data, ready to train on, one split at a time."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch

from gtricks.data import Batcher, Dataset, Shapes, Split
from gtricks.data.cache import digest_tensors
from gtricks.data.dataset import Note
from gtricks.data.layout import Layout
from gtricks.data.links import Links
from gtricks.data.loading import tensors_of
from gtricks.errors import InputError
from gtricks.model import Share
from gtricks.model.stack import TrickStack
from gtricks.recipe import Recipe, Training
from gtricks.train.feed import Feed
from gtricks.train.learner import Learner
from gtricks.train.link_feed import LinkFeed
from gtricks.train.sequence_feed import SequenceFeed
from gtricks.train.task import Task


class Replicate(NamedTuple):
    seed: int
    split: int
    name: str  # of its folder


def feed_for(
    batcher: Batcher, data: Dataset, split: Split, shapes: Shapes, train: Training, links: Links | None
) -> Feed:
    if links is not None:
        return LinkFeed(batcher, data, split, shapes, train, links)
    return (SequenceFeed if shapes.task == "sequence" else Feed)(batcher, data, split, shapes, train)


class Problem:
    def __init__(
        self, recipe: Recipe, report: Callable[[str], None] = lambda _: None, data: Dataset | None = None
    ) -> None:
        """`data` is the recipe's, if it has been read already."""
        self.recipe, self._report = recipe, report
        if data is None and (declared := recipe.shapes()) is not None:
            Learner(recipe, declared)  # a recipe that cannot work is refused before a download
        report(f"reading {recipe.data_name}")
        self.data = data or recipe.dataset()
        assert self.data.layout is not None
        self.unfitted, self.task = self.data.layout, Task(self.data.layout.given, recipe.train)
        self._layouts: dict[int, Layout] = {}
        self._prepared: list[tuple[object, Batcher]] = []  # the last, shared with every variant

    def variant(self, recipe: Recipe) -> "Problem":
        """For a recipe that differs in its tricks, sizes or training, but not in its data or kind of backbone."""
        other = copy.copy(self)
        other.recipe, other.task = recipe, Task(self.unfitted.given, recipe.train)
        return other

    @property
    def replicates(self) -> list[Replicate]:
        """Each seed on every fold, or on one of several official splits."""
        seeds, count = self.recipe.train.seeds, len(self.data.splits)
        if self.unfitted.cross_validated:
            return [Replicate(seed, fold, f"seed-{seed}-fold-{fold}") for seed in seeds for fold in range(count)]
        return [Replicate(seed, seed % count, f"seed-{seed}") for seed in seeds]

    @property
    def splits_used(self) -> list[int]:
        return sorted({replicate.split for replicate in self.replicates})

    @property
    def samplers(self) -> list[str]:
        return TrickStack(self.recipe.tricks).implementing("sample_batches")

    def sizes(self) -> dict[str, int]:
        """Of the first split's parts."""
        return {part: len(rows) for part, rows in self.data.splits[self.replicates[0].split]._asdict().items()}

    def digests(self) -> dict[str, str]:
        """Of all the data, and of the two parts that tell what differs."""
        tensors = tensors_of(self.data)
        return {
            f"{name}_hash": digest_tensors({key: rows for key, rows in tensors.items() if key.startswith(start)})
            for name, start in (("data", ""), ("label", "y"), ("split", "split."))
        }

    def check_labels(self) -> list[Note]:
        """Refuses splits that cannot be trained or scored, and names the targets that a score leaves out."""
        y, metric, notes = self.data.y, self.task.metric_name, []
        if self.recipe.links:  # from the data as read, before any trick has prepared it
            batcher, given = Batcher(self.data.graphs, "link", torch.device("cpu")), self.unfitted.given
            LinkFeed(
                batcher, self.data, self.data.splits[0], given, self.recipe.train, self.recipe.links
            ).check_negatives()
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

    def learner(self, replicate: Replicate, share: Share | None = None) -> Learner:
        return Learner(self.recipe, self.layout(replicate.split).shapes, replicate.seed, share)

    def feed(self, split: int, device: torch.device, *, test: bool = True, share: Share | None = None) -> Feed:
        """Without `test`, it does not know the test rows."""
        layout, stack, rows = self.layout(split), TrickStack(self.recipe.tricks), self.data.splits[split]
        key = layout.columns, device, [stack.tricks[name] for name in stack.implementing("prepare")]
        if not self._prepared or self._prepared[0][0] != key:
            self._prepared.clear()  # first, to free it
            self._report("preparing graphs")
            graphs = stack.prepare(layout.encode(self.data.graphs, self.unfitted.columns))
            self._prepared.append((key, Batcher(graphs, layout.given.level, device)))
        rows = rows if test else rows._replace(test=rows.test[:0])
        train = self.recipe.train
        if self.samplers:  # a sampler is given all graphs as one, and shares them out itself
            train, share = train.model_copy(update={"batch_size": len(self.data.graphs)}), None
        feed = feed_for(self._prepared[0][1], self.data, rows, layout.given, train, self.recipe.links)
        feed.share = share or Share()
        return feed
