"""Input rows beside their answers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl
import torch
from torch import Tensor

from gtricks.data.layout import Layout
from gtricks.data.own.table import Table
from gtricks.train.answers import answer_columns, free_names

_CELLS_AT_ONCE = 2**22


class Block(NamedTuple):
    headers: list[str]
    frame: pl.DataFrame  # the last column is the error
    progress: float

    @property
    def errors(self) -> int:
        return self.frame.to_series(-1).count()


def beside(
    table: Table, layout: Layout, answers: Mapping[str, Any], problems: Mapping[int, str], answered: Any = None
) -> Block:
    """`answered` are the rows of the table that the answers are for, in order; all unless given."""
    texts = {f"{target.name}_pred" for target in layout.targets if target.classes} | {"nearest_smiles"}
    frame = pl.DataFrame(dict(answers), {name: pl.String if name in texts else pl.Float64 for name in answers})
    rows = pl.int_range(len(table), eager=True)
    places = (
        rows
        if answered is None
        else pl.repeat(None, len(table), dtype=pl.Int64, eager=True).scatter(answered, range(len(frame)))
    )
    errors = pl.Series("", [problems.get(row) for row in range(len(table))], pl.String)
    added = [*(column.gather(places.set(errors.is_not_null(), None)) for column in frame.iter_columns()), errors]
    numbered = [column.rename(str(at)) for at, column in enumerate(added, len(table.headers))]
    return Block(
        [*table.headers, *free_names([*answers, "error"], table.headers)],
        table.frame.with_columns(numbered),
        table.progress,
    )


def in_blocks(
    table: Table, layout: Layout, predictions: Tensor, problems: Mapping[int, str], order: Tensor | None = None
) -> Iterator[Block]:
    """`predictions` is [models, rows, outputs]; `order` has the table's row for each, if they are not in its order."""
    places, size = (
        torch.arange(len(table)) if order is None else order.argsort(),
        _CELLS_AT_ONCE // predictions.shape[2] + 1,
    )
    for low in range(0, max(len(table), 1), size):
        done = min(1, (low + size) / max(len(table), 1))
        part = replace(table, frame=table.frame.slice(low, size), lines=table.lines.slice(low, size), progress=done)
        own = {row - low: text for row, text in problems.items() if low <= row < low + size}
        yield beside(part, layout, answer_columns(layout, predictions[:, places[low : low + size]]), own)
