"""What a report is made of. All text in it is plain, and each format escapes it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

FREE_TEXT = ("note", "changes", "error")  # the keys of columns that may be long


class Column(NamedTuple):
    heading: str
    key: str
    style: str | None = None  # a format for numbers; text has none


class Table(NamedTuple):
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]

    def without_empty_columns(self) -> "Table":
        used = [each for each in self.columns if any(row.get(each.key) not in (None, "") for row in self.rows)]
        return self._replace(columns=used)

    def cells(self) -> list[list[str]]:
        return [[_cell(row.get(column.key), column.style) for column in self.columns] for row in self.rows]


class Interval(NamedTuple):
    name: str
    value: float | None
    low: float | None
    high: float | None
    verdict: str = "unclear"


class Forest(NamedTuple):
    label: str
    intervals: Sequence[Interval]
    around_zero: bool = True


class Report(NamedTuple):
    title: str
    subtitle: str
    metric: str
    tables: Sequence[Table]  # the first is the answer
    forest: Forest
    notes: Sequence[str]
    warnings: Sequence[str] = ()


def printable(text: str) -> str:
    """On one line, and without a terminal's control codes."""
    return "".join(each if each.isprintable() else " " for each in text)


def _cell(value: Any, style: str | None) -> str:
    return "" if value is None else printable(format(value, style or ""))


def decimals(values: Iterable[float | None]) -> str:
    """A format that shows the largest of them to four digits."""
    largest = max((abs(value) for value in values if value), default=1.0)
    return f".{min(max(3 - math.floor(math.log10(largest)), 0), 12)}f"
