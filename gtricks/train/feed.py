"""One split of a data set, as batches to train on and scores to report. Held-out labels never leave this file."""

from collections.abc import Iterator

import torch

from gtricks.data import Batch, Batcher, Dataset, Split
from gtricks.errors import InputError
from gtricks.model import Model
from gtricks.train.task import Task

_NODES_IN_EVALUATION = {"cpu": 2000}  # a batch whose states stay in the cache
_NODES_ON_A_GPU = 50_000


class Feed:
    def __init__(self, data: Dataset, split: Split, task: Task, batch_size: int, device: torch.device) -> None:
        self.split, self.task, self.device = split, task, device
        self._y, self._batch_size = data.y, min(batch_size, len(split.train))
        if data.y[split.train].isnan().all():
            raise InputError("no training row has a label")
        if not task.scorable(data.y[split.val]):
            raise InputError(
                f"{task.metric_name} is not defined on the validation rows, which lack labels or one of the classes"
            )
        visible = torch.full_like(data.y, torch.nan)
        visible[split.train] = data.y[split.train]
        self._batcher = Batcher(data.graphs, visible, device)
        room = _NODES_IN_EVALUATION.get(device.type, _NODES_ON_A_GPU)
        self._evaluation_size = max(1, room * len(data.graphs) // max(data.graphs.num_nodes, 1))

    def __len__(self) -> int:
        return -(-len(self.split.train) // self._batch_size)

    def notes(self) -> list[str]:
        """The targets that a score leaves out."""
        targets = set(range(self._y.shape[1]))
        missing = {
            part: targets - set(self.task.scorable(self._y[getattr(self.split, part)])) for part in ("val", "test")
        }
        return [
            f"{self.task.metric_name} is not defined on the {part} rows of the targets {sorted(left)}: left out"
            for part, left in missing.items()
            if left and len(getattr(self.split, part))
        ]

    def training(self, generator: torch.Generator, *, padded: bool = False) -> Iterator[Batch]:
        order = torch.randperm(len(self.split.train), generator=generator)
        return self._batcher.batches(self.split.train[order], self._batch_size, padded=padded)

    @torch.no_grad()
    def score(self, model: Model, part: str) -> float | None:
        """None if the metric is not defined there."""
        rows = getattr(self.split, part)
        if not self.task.scorable(self._y[rows]):
            return None
        model.eval()
        logits = torch.cat(
            [model(batch).logits for batch in self._batcher.batches(rows, min(self._evaluation_size, len(rows)))]
        )
        return self.task.score(self.task.predictions(logits.cpu()), self._y[rows])
