from collections.abc import Callable, Iterable, Iterator

import torch
from pydantic import Field
from torch import Tensor, nn

from gtricks import ops
from gtricks.data import Batch
from gtricks.hooks import Choices, Range, Trick, hookimpl
from gtricks.model import Block, Encoding, Labels, Output, Setup


class LabelInput(Trick):
    """Shows the model some of the training labels as node features, and trains it on the others.

    x_v = x_v || (the label of v if it is revealed, else zeros)

    At each step a training node is revealed with probability reveal, and the loss covers those that are not.
    Evaluation reveals every training label, and never another. The batch gets the node fields revealed_labels and
    label_input, on which label_reuse builds.

    Paper: Bag of Tricks, arXiv:2103.13355.
    """

    local = True

    reveal: float = Field(0.5, gt=0, lt=1)
    """The share of training labels shown at each step; the authors call it the mask rate."""

    def ranges(self) -> dict[str, Choices]:
        return {"reveal": Range(low=0.1, high=0.9)}

    @hookimpl
    def check(self, setup: Setup) -> None:
        setup.require_nodes()
        setup.require_edges()

    @hookimpl
    def add_features(self, setup: Setup) -> Encoding:
        return Encoding(LabelColumns(), setup.labels.width)

    @hookimpl
    def wrap_prediction(self, setup: Setup) -> nn.Module:
        return ShowLabels(setup.labels)

    @hookimpl
    def wrap_batches(self) -> nn.Module:
        return HideSome(self.reveal)


class LabelColumns(Block):
    fusable = handles_padding = True

    def forward(self, batch: Batch) -> Tensor:
        return batch.node["label_input"]


class ShowLabels(nn.Module):
    handles_padding = True

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self.labels = labels

    def forward(self, predict: Callable[[Batch], Output], batch: Batch) -> Output:
        if self.training and "revealed_labels" not in batch.node:
            raise RuntimeError(
                "label_input would be trained on the labels that it is shown; take its batches from gtricks.build"
            )
        shown = batch.node.get("revealed_labels", batch.y if batch.context is None else batch.context)
        return predict(
            batch.replace(node={**batch.node, "revealed_labels": shown, "label_input": self.labels.of_targets(shown)})
        )


class HideSome(nn.Module):
    handles_padding = True

    def __init__(self, reveal: float) -> None:
        super().__init__()
        self.reveal = reveal

    def forward(self, batches: Iterable[Batch], generator: torch.Generator) -> Iterator[Batch]:
        for batch in batches:
            key = int(torch.randint(2**62, (), generator=generator))
            revealed = (ops.hashed(key, batch.num_nodes, batch.y.device) < self.reveal * 2**24)[:, None]
            known = batch.y if batch.context is None else batch.context
            node = {**batch.node, "revealed_labels": known.masked_fill(~revealed, torch.nan)}
            yield batch.replace(node=node, y=batch.y.masked_fill(revealed[: len(batch.y)], torch.nan), context=None)
