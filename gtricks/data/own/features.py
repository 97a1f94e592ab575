"""Feature columns, as the fields `numbers` and `categories` that a `Layout` encodes."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from gtricks.data.layout import Column, Rows
from gtricks.data.own import cells
from gtricks.data.own.table import Table, plain, shortened
from gtricks.errors import InputError, suggestion

MOST_VALUES = 2**30  # rows times features
MOST_CATEGORIES = 100_000


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def select(tables: Collection[Table], patterns: Iterable[str], setting: str) -> dict[Table, list[int]]:
    """The columns of each table that the patterns name. Each pattern must name at least one."""
    found: dict[Table, list[int]] = {table: [] for table in tables}
    for pattern in patterns:
        matches = {table: table.matching(pattern) for table in tables}
        if not any(matches.values()):
            hint = suggestion(pattern, [name for table in tables for name in table.names()])
            raise InputError(
                f"{' and '.join(table.source for table in tables)}: no column is named {pattern} ({setting}); {hint}"
            )
        found = {table: list(dict.fromkeys(found[table] + matches[table])) for table in tables}
    return found


def choose(
    table: Table, rows: Rows, candidates: Iterable[int], categorical: Collection[int], *, named: bool
) -> tuple[list[Column], list[str]]:
    """The candidates that are features, with their kinds; and why the others are not. Those `named` always are."""
    columns, reasons = [], []
    for index in sorted(candidates, key=lambda index: plain(table.name(index))):  # their order must not matter
        name, kind = table.name(index), "category" if index in categorical else cells.kind_of(table, index)
        if kind is None:
            if named:
                raise InputError(f"{table.source}: the feature {name} is empty")
            reasons += [f"{name} (empty)"] * bool(name)
        elif not name:
            reasons.append(f"column {index + 1} (no name)")
        elif (
            kind == "category"
            and not (named or index in categorical)
            and table.text(index).n_unique() > max(20, len(table) / 2)
        ):
            reasons.append(f"{name} (free text)")
        else:
            if kind == "category" and index not in categorical:
                cells.require_one_spelling(table, index, "list the column in data.categorical")
            columns.append(Column(name=name, rows=rows, kind=kind))
    return columns, reasons


def check_size(source: object, rows: int, width: int) -> None:
    if rows * width > MOST_VALUES:
        raise InputError(
            f"{source} has {rows:,} rows of {width:,} features; the limit is {MOST_VALUES:,} values in all"
        )


def read(
    table: Table, columns: Sequence[Column], problems: dict[int, str] | None = None
) -> tuple[dict[str, Tensor], list[Column]]:
    """The fields, and the columns with this table's own categories. A bad cell is an error, or an entry in
    `problems`."""
    check_size(table.source, len(table), len(columns))
    numbers, codes, described = [], [], []
    for column in columns:
        index = table.require(column.name, "a feature of the model")
        if column.kind == "category":
            places, texts = cells.categories(table, index)
            if len(texts) > MOST_CATEGORIES and problems is None:
                raise InputError(
                    f"{table.source}: {column.name} has more than {MOST_CATEGORIES:,} categories; leave it out "
                    "of the features"
                )
            codes.append(places.to_numpy())
            column = column.model_copy(update={"categories": texts})
        else:
            values, bad, _ = (cells.numbers if column.kind == "number" else cells.answers)(table, index)
            problem = cells.NOT_A_NUMBER if column.kind == "number" else ", which is neither yes nor no"
            if problems is None:
                table.refuse(bad, index, f"{problem}; correct it or, for training, list the column in data.categorical")
            else:
                problems.update(
                    {row: f"{column.name} is {shortened(table.frame[row, index])}{problem}" for row in bad.arg_true()}
                )
            numbers.append(values.to_numpy().astype(np.float32))
        described.append(column)
    fields = {
        name: torch.from_numpy(np.stack(parts, axis=1))
        for name, parts in (("numbers", numbers), ("categories", codes))
        if parts
    }
    return fields, described


def describe(columns: Sequence[Column]) -> str:
    kinds = {
        kind: [column.name for column in columns if column.kind == kind] for kind in ("number", "yes/no", "category")
    }
    return "; ".join(f"{some(names)} ({kind})" for kind, names in kinds.items() if names)
