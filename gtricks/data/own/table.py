"""A user's table in memory, with where each row came from."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from gtricks.errors import InputError, suggestion


def plain(name: str) -> str:
    """A column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def shortened(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 70 else f"{text[:66]}...{text[-1]}"


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are numbered, because headers may repeat or be empty. Cells are as in the file."""

    source: str
    headers: Sequence[str]
    frame: pl.DataFrame
    lines: pl.Series
    unit: str = "line"
    progress: float = 1.0  # the share of its file that has been read

    def __len__(self) -> int:
        return len(self.lines)

    def name(self, column: int) -> str:
        return self.headers[column].strip()

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, header in enumerate(self.headers):
            found.setdefault(plain(header), []).append(column)
        return found

    def find(self, name: str) -> int | None:
        """Letter case and spaces count only if they must. -1 is the last column."""
        alike = self._by_name.get(plain(name), [])
        found = [column for column in alike if self.name(column) == name.strip()] or alike
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name}; rename one")
        return found[0] if found else len(self.headers) - 1 if name == "-1" else None

    def require(self, name: str, setting: str) -> int:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.source} has no column {name} ({setting}); {suggestion(name, self.names())}")
        return column

    def column(self, given: str | None, default: str, setting: str) -> int | None:
        """The column that a setting names, which must exist, or else the one with the usual name, if any."""
        return self.find(default) if given is None else self.require(given, setting)

    def matching(self, pattern: str) -> list[int]:
        """The column of that name, or those that fit it as a pattern such as `NR-*`."""
        if (column := self.find(pattern)) is not None:
            return [column]
        return [
            column for column, header in enumerate(self.headers) if fnmatch.fnmatchcase(plain(header), plain(pattern))
        ]

    def names(self, columns: Iterable[int] | None = None) -> list[str]:
        return [self.name(column) for column in (range(len(self.headers)) if columns is None else columns)]

    def text(self, column: int) -> pl.Series:
        """Without spaces around; null if empty."""
        try:
            return self.frame.to_series(column).cast(pl.String).str.strip_chars().replace("", None)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.source}: column {self.name(column)} holds neither numbers nor text") from error

    def filter(self, kept: Any) -> Self:
        return replace(self, frame=self.frame.filter(kept), lines=self.lines.filter(kept))

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[int(row)]}"

    def error(self, row: int, column: int, problem: str) -> InputError:
        cell = self.frame[int(row), column]
        return InputError(
            f"{self.place(row)}: {self.name(column)} is {'empty' if cell is None else shortened(cell)}{problem}"
        )

    def refuse(self, bad: pl.Series, column: int, problem: str) -> None:
        """Raise for the first bad row, if there is one."""
        if bad.any():
            others = f" ({int(bad.sum()) - 1:,} more like it)" if bad.sum() > 1 else ""
            raise self.error(bad.arg_true()[0], column, problem + others)
