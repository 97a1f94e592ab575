"""One split of a data set, as batches to train on and scores to report. Held-out labels never leave this file."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gtricks.data import Batch, Batcher, Dataset, Shapes, Split
from gtricks.model import BatchNorm, Labels, Output, Share
from gtricks.model.block import can_fuse
from gtricks.recipe import Training
from gtricks.train.learner import Learner
from gtricks.train.reach import within_reach
from gtricks.train.task import Task


class Part(NamedTuple):
    graphs: Tensor  # those that hold its rows
    places: Tensor  # of its rows among the outputs for those graphs; for links, their pairs
    y: Tensor
    bounds: Tensor | None

    def only(self, rows: Tensor | None) -> "Part":
        if rows is None:
            return self
        return Part(self.graphs, self.places[rows], self.y[rows], None if self.bounds is None else self.bounds[rows])


class Feed:
    share, labelled = Share(), 0
    pairs_to_score = 0
    _near_training: Batch | None = None
    _near_validation: Batch | None = None

    def __init__(self, batcher: Batcher, data: Dataset, split: Split, shapes: Shapes, train: Training) -> None:
        self._setup(batcher, shapes, train)
        self._parts = {
            name: Part(*batcher.locate(rows), data.y[rows], None if data.bounds is None else data.bounds[rows])
            for name, rows in split._asdict().items()
        }
        known, bounds = self._part("train")[2:]
        self.labelled = int((~known.isnan()).any(1).sum())
        self._visible = (
            torch.full((len(data.y), shapes.columns), torch.nan)
            .index_copy_(0, split.train, self._labels.standardized(known))
            .to(self.device)
        )
        self._bounds = (
            None
            if bounds is None
            else bounds.new_zeros(data.y.shape).index_copy_(0, split.train, bounds).to(self.device)
        )

    def _setup(self, batcher: Batcher, shapes: Shapes, train: Training) -> None:
        self.task, self.device = Task(shapes, train), batcher.device
        self._batcher, self._batch_size, self._labels = batcher, train.batch_size, Labels(shapes)

    def _part(self, name: str) -> Part:
        return self._parts[name]

    def unshared(self) -> Iterator[Batch]:
        """The training batches of all processes, so that each fits the same statistics."""
        whole = copy.copy(self)
        whole.share = Share()
        return whole.training(torch.Generator())

    def focus(self, learner: Learner) -> None:
        """On one graph, train and validate on only what the rows in question depend on, where that is exact."""
        network = learner.model.network
        if not (learner.model.by_layers and self._batcher.is_one_graph and self.device.type == "cpu"):
            return
        whole = next(self._batcher.batches(self._part("train").graphs, 1, self._visible))
        if learner.predicts_by_hops:
            self._near_validation = within_reach(whole, self._part("val").places, learner.backbone)
        # Batch statistics are of every node, and an unknown module may take some.
        alone = can_fuse(network) and not any(isinstance(module, BatchNorm) for module in network.modules())
        if learner.by_hops and alone and not learner.samplers:
            self._near_training = within_reach(whole, self._part("train").places, learner.backbone)

    def __len__(self) -> int:
        return -(-len(self._part("train").graphs) // self._batch_size)

    def training(self, generator: torch.Generator, *, padded: bool = False) -> Iterator[Batch]:
        if self._near_training is not None:
            yield self._near_training
            return
        graphs = self._part("train").graphs
        order = graphs[torch.randperm(len(graphs), generator=generator)]
        size, (rank, ranks) = min(self._batch_size, len(order)), self.share
        own, count = order[torch.arange(len(order)) % size % ranks == rank], len(range(rank, size, ranks))
        if count:
            yield from self._batcher.batches(own, count, self._visible, self._bounds, padded=padded)
        if -(-len(own) // max(count, 1)) < len(
            self
        ):  # the last batch has nothing for this process, which must step too
            batch = next(self._batcher.batches(order[:1], 1, self._visible, self._bounds, padded=padded))
            yield batch.replace(y=torch.full_like(batch.y, torch.nan))

    def _outputs(self, function: Callable[[Batch], Tensor], part: Part) -> Tensor:
        return self._batcher.apply(function, part.graphs, self._visible)[part.places]

    def validation_logits(self, learner: Learner) -> Tensor:
        model = learner.eval().model
        if self._near_validation is not None:
            with torch.no_grad():
                output: Output = model(self._near_validation)
            return output.logits
        return self._outputs(lambda batch: model(batch).logits, self._part("val"))

    def judge(self, learner: Learner, logits: Tensor, rows: Tensor | None = None) -> tuple[float, float]:
        """The score, without post-processing, and the loss: on the validation rows, or on some of them."""
        part, logits = self._part("val").only(rows), logits if rows is None else logits[rows]
        flat, y = (each.flatten(0, -2).to(self.device) for each in (logits, self._labels.standardized(part.y)))
        with torch.no_grad():
            loss = learner.loss.supervised(flat, y, None if part.bounds is None else part.bounds.to(self.device))
        return self.task.score(
            self._labels.in_own_units(self._labels.predictions(logits.double())), part.y, part.bounds
        ), float(loss)

    def predictions(self, learner: Learner, name: str) -> Tensor | None:
        """The final ones, for a part that has rows."""
        return self._outputs(learner.eval().model.predict, self._part(name)) if len(self._part(name).y) else None

    def final_predictions(self, learner: Learner, names: Sequence[str]) -> list[Tensor | None]:
        """For several parts; in one pass where they lie in one and the same graph."""
        parts = list(map(self._part, names))
        if torch.cat([part.graphs for part in parts]).unique().numel() != 1:
            return [self.predictions(learner, name) for name in names]
        joined = parts[0]._replace(places=torch.cat([part.places for part in parts]))
        outputs = self._outputs(learner.eval().model.predict, joined).split([len(part.y) for part in parts])
        return [each if len(each) else None for each in outputs]

    def score(self, predictions: Tensor | None, name: str, rows: Tensor | None = None) -> float | None:
        """Of a part, or of some of its rows; None if the metric is not defined there."""
        part = self._part(name).only(rows)
        return (
            self.task.score(predictions if rows is None else predictions[rows], part.y, part.bounds)
            if predictions is not None and self.task.scorable(part.y)
            else None
        )

    def trivial_score(self, name: str) -> float | None:
        return self.score(self._constant(name), name)

    def _constant(self, name: str) -> Tensor:
        """The best on the training rows: their median for MAE, else their mean or class shares."""
        y = self._part("train").y.double()
        if self.task.kind == "multiclass":
            y = self._labels.of_targets(y[~y.isnan()[:, 0]])
        constant = y.nanmedian(0).values if self.task.metric_name == "mae" else y.nanmean(0)
        return constant.nan_to_num().expand(len(self._part(name).y), -1)
