"""The feed for sequences of tokens, whose logits are too many to keep for all validation rows."""

import torch
from torch import Tensor

from gtricks.data import Batch
from gtricks.train.feed import Feed
from gtricks.train.learner import Learner


class SequenceFeed(Feed):
    def validation_logits(self, learner: Learner) -> Tensor:
        """In their place, each row's tokens and then its loss."""
        model, part = learner.eval().model, self._part("val")
        labels = iter(self._labels.standardized(part.y).to(self.device).split(1))

        def condensed(batch: Batch) -> Tensor:
            logits = model(batch).logits
            y = torch.cat([next(labels) for _ in logits])
            return torch.cat([self._labels.predictions(logits), learner.loss.each(logits, y).mean(1, keepdim=True)], 1)

        return self._outputs(condensed, part)

    def judge(self, learner: Learner, logits: Tensor, rows: Tensor | None = None) -> tuple[float, float]:
        part, logits = self._part("val").only(rows), logits if rows is None else logits[rows]
        return self.task.score(logits[:, :-1], part.y), float(logits[:, -1].mean())

    def _constant(self, name: str) -> Tensor:
        commonest = self._labels.standardized(self._part("train").y).mode(0).values
        return commonest.expand(len(self._part(name).y), -1)
