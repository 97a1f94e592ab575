from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from gtricks.data import Batch
from gtricks.hooks import Refusal, Trick, hookimpl
from gtricks.model import Output, Setup

_ROWS_AT_ONCE = 2**16


class Standardize(Trick):
    """Gives each numeric node and edge feature a mean of 0 and a deviation of 1.

    x = (x - mean) / deviation; a constant column is only shifted

    Both are those of the training graphs or, with targets on nodes, of the training nodes and the edges that enter
    them. The columns of a graph folder's tables are standardised already; this is for benchmarks, matrices of features
    and PyTorch Geometric data.

    Paper: Tonshoff et al., 2023, Where Did the Gap Go?, arXiv:2309.00367.
    """

    local = True
    phase = -10

    @hookimpl
    def wrap_prediction(self, setup: Setup) -> nn.Module:
        widths = {rows: width for rows in ("node", "edge") if (width := getattr(setup.data, rows).values)}
        if not widths:
            raise Refusal("there are no numeric features")
        return Scaling(widths, setup.data.level == "node")


class Scaling(nn.Module):
    handles_padding = True

    def __init__(self, widths: dict[str, int], on_nodes: bool) -> None:
        super().__init__()
        self.levels, self.on_nodes = list(widths), on_nodes
        for rows, width in widths.items():
            self.register_buffer(rows, torch.tensor([[0.0], [1.0]]).repeat(1, width))  # mean and deviation

    def fit_batches(self, batches: Iterable[Batch]) -> None:
        sums = {rows: self.get_buffer(rows)[:1].double().repeat(3, 1).zero_() for rows in self.levels}
        for batch in batches:
            nodes = (~batch.y.isnan()).any(1) if self.on_nodes else batch.y.new_ones(batch.num_nodes, dtype=torch.bool)
            for rows, total in sums.items():
                counted = nodes if rows == "node" else nodes[batch.edges.target]
                for x, used in zip(
                    getattr(batch, rows)["values"].split(_ROWS_AT_ONCE), counted.split(_ROWS_AT_ONCE), strict=True
                ):
                    total += torch.stack([used.double() @ x.double() ** power for power in range(3)])
        for rows, (count, first, second) in sums.items():
            mean = first / count.clamp(min=1)
            deviation = (second / count.clamp(min=1) - mean.square()).clamp(min=0).sqrt()
            self.get_buffer(rows).copy_(torch.stack([mean, deviation.masked_fill(deviation <= 1e-6 * mean.abs(), 1)]))

    def _scaled(self, batch: Batch, rows: str) -> dict[str, Tensor]:
        fields, (mean, deviation) = getattr(batch, rows), self.get_buffer(rows)
        return {**fields, "values": (fields["values"] - mean).div_(deviation)}

    def forward(self, predict: Callable[[Batch], Output], batch: Batch) -> Output:
        return predict(batch.replace(**{rows: self._scaled(batch, rows) for rows in self.levels}))
