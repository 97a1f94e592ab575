"""What the cells of a column mean: numbers, yes and no, or categories."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from gtricks.data.layout import spelling
from gtricks.data.own.table import Table

NO_ANSWER = ["n/a", "#n/a", "n.a.", "n.d.", "nan", "null", "?"]
_MISSING = [*NO_ANSWER, "na", "none", "nd", "-"]  # only among numbers or yes and no: NA may be North America
_ANSWERS = dict.fromkeys(("yes", "y", "true", "t", "1"), 1.0) | dict.fromkeys(("no", "n", "false", "f", "0"), 0.0)
_BOUND = r"^(?:[<>]=?|≤|≥)\s*"
_LIKE_A_NUMBER = r"^[-+(<>=≤≥~$€£\s]*[.,]?\d[\d\s.,']*(?:e[-+]?\d+)?[-)%]?$"
_LARGEST = 1e37  # models compute in float32


class Numbers(NamedTuple):
    values: pl.Series  # null where empty or bad
    bad: pl.Series
    bounds: pl.Series | None = None  # 1 after ">", -1 after "<", else 0


def _words(table: Table, column: int) -> pl.Series:
    words = table.text(column).str.normalize("NFKC").str.to_lowercase().str.replace_all("\N{MINUS SIGN}", "-")
    return words.replace(_MISSING, None)


def _plain_numbers(table: Table, column: int) -> pl.Series | None:
    """The usual case, quickly."""
    cells = table.frame.to_series(column)
    if not (cells.dtype.is_numeric() or cells.dtype == pl.String):
        return None
    values = cells.cast(pl.Float64, strict=False)
    return (
        values.fill_nan(None)
        if values.null_count() == cells.null_count() and not (values.abs() > _LARGEST).any()
        else None
    )


def numbers(table: Table, column: int, *, censored: bool = False) -> Numbers:
    if (values := _plain_numbers(table, column)) is not None:
        return Numbers(values, pl.repeat(False, len(table), eager=True))
    words, bounds = _words(table, column), None
    if censored and words.str.contains(_BOUND).any():
        bounds = (words.str.contains("^[>≥]").cast(pl.Int8) - words.str.contains("^[<≤]").cast(pl.Int8)).fill_null(0)
        words = words.str.replace(_BOUND, "")
    # 1,234 alone could be a thousand or about one, so another cell must show that the comma is a decimal point.
    telling = words.str.contains(",") & ~words.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+$")
    if telling.any() and not words.str.contains(".", literal=True).any():
        words = words.str.replace(",", ".")
    values = words.cast(pl.Float64, strict=False)
    bad = (words.is_not_null() & ~(values.abs() <= _LARGEST).fill_null(False)).fill_null(False)
    return Numbers(values.set(bad, None), bad, bounds)


def answers(table: Table, column: int) -> Numbers:
    """Yes as 1, and no as 0."""
    words = _words(table, column)
    values = words.replace_strict(_ANSWERS, default=None, return_dtype=pl.Float64)
    return Numbers(values, words.is_not_null() & values.is_null())


def kind_of(table: Table, column: int) -> Literal["number", "yes/no", "category"] | None:
    """None if it is empty. Mostly numbers, or several decimals, make it numbers, so that a stray word is reported."""
    if (values := _plain_numbers(table, column)) is not None:
        return "number" if values.count() else None
    words = _words(table, column).drop_nulls()
    if words.is_empty():
        return None
    if words.is_in(list(_ANSWERS)).all() and not words.is_in(["0", "1"]).all():
        return "yes/no"
    numeric = words.filter(words.str.contains(_LIKE_A_NUMBER))
    measurements = numeric.filter(numeric.str.contains(r"\d[.,]\d")).n_unique() >= 5
    return "number" if measurements or 2 * len(numeric) > len(words) else "category"


def categories(table: Table, column: int, gaps: Sequence[str] = ()) -> tuple[pl.Series, tuple[str, ...]]:
    """Each cell's place, or -1, among the distinct texts in order."""
    cells = table.text(column).str.normalize("NFC")
    cells = cells.set(cells.str.to_lowercase().is_in(gaps).fill_null(False), None) if gaps else cells
    distinct = cells.drop_nulls().unique().sort()
    return cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1), tuple(distinct)


def require_one_spelling(table: Table, column: int, cure: str) -> None:
    """Rome and ROME are probably one category, but Co and CO are two: only the user knows."""
    places, texts = categories(table, column)
    first: dict[str, str] = {}
    for place in np.argsort(-np.bincount(places.to_numpy() + 1)[1:], kind="stable").tolist():
        if (usual := first.setdefault(spelling(texts[place]), texts[place])) != texts[place]:
            table.refuse(
                places == place, column, f", and elsewhere {usual!r}; spell it one way or, if they differ, {cure}"
            )


NOT_A_NUMBER = ", which is not a plain number such as -1234.5"
