"""One split of a data set, as batches to train on and scores to report. Held-out labels never leave this file."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gtricks.data import Batch, Batcher, Split
from gtricks.errors import InputError
from gtricks.train.learner import Learner
from gtricks.train.task import Task

_NODES_IN_EVALUATION = {"cpu": 2000}  # a batch whose states stay in the cache
_NODES_ON_A_GPU = 50_000


class _Part(NamedTuple):
    graphs: Tensor  # those that hold its rows
    places: Tensor  # of its rows among the outputs for those graphs
    y: Tensor


class Feed:
    def __init__(self, batcher: Batcher, y: Tensor, split: Split, task: Task, batch_size: int) -> None:
        self.task, self.device, self._batcher = task, batcher.device, batcher
        self._parts = {name: _Part(*batcher.locate(rows), y[rows]) for name, rows in split._asdict().items()}
        if y[split.train].isnan().all():
            raise InputError("no training row has a label")
        if not task.scorable(y[split.val]):
            raise InputError(
                f"{task.metric_name} is not defined on the validation rows, which lack labels or one of the classes"
            )
        self._visible = torch.full_like(y, torch.nan).index_copy_(0, split.train, y[split.train]).to(self.device)
        self._batch_size = batch_size
        self._evaluation_size = batcher.graphs_in(_NODES_IN_EVALUATION.get(self.device.type, _NODES_ON_A_GPU))

    def __len__(self) -> int:
        return -(-len(self._parts["train"].graphs) // self._batch_size)

    def notes(self) -> list[str]:
        """The targets that a score leaves out."""
        held_out = {name: part.y for name, part in self._parts.items() if name != "train" and len(part.y)}
        missing = {name: sorted(set(range(y.shape[1])) - set(self.task.scorable(y))) for name, y in held_out.items()}
        metric = self.task.metric_name
        return [
            f"{metric} is not defined on the {name} rows of the targets {left}: left out"
            for name, left in missing.items()
            if left
        ]

    def training(self, generator: torch.Generator, *, padded: bool = False) -> Iterator[Batch]:
        graphs = self._parts["train"].graphs
        order = graphs[torch.randperm(len(graphs), generator=generator)]
        return self._batcher.batches(order, min(self._batch_size, len(order)), self._visible, padded=padded)

    @torch.no_grad()
    def _outputs(self, function: Callable[[Batch], Tensor], part: _Part) -> Tensor:
        batches = self._batcher.batches(part.graphs, min(self._evaluation_size, len(part.graphs)), self._visible)
        return torch.cat([function(batch) for batch in batches]).cpu()[part.places]

    def validate(self, learner: Learner) -> tuple[float, float]:
        """The score and the loss of the model as it stands, without post-processing."""
        model, part = learner.eval().model, self._parts["val"]
        logits = self._outputs(lambda batch: model(batch).logits, part)
        with torch.no_grad():
            loss = learner.loss.supervised(logits.to(self.device), part.y.to(self.device))
        return self.task.score(model.labels.predictions(logits.double()), part.y), float(loss)

    def score(self, learner: Learner, name: str) -> float | None:
        """Of the final predictions; None if the metric is not defined on that part."""
        part = self._parts[name]
        if not self.task.scorable(part.y):
            return None
        return self.task.score(self._outputs(learner.eval().model.predict, part), part.y)
