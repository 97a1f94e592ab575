"""Target columns, and the task that they imply."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from gtricks.data.layout import MOST_WHOLE_CLASSES, Column, Inputs, Layout, Level, Shapes, Target, TaskKind
from gtricks.data.own import cells
from gtricks.data.own.features import some
from gtricks.data.own.table import Table, plain
from gtricks.errors import InputError

MOST_CLASSES = 1000
Read = tuple[pl.Series, tuple[str, ...], pl.Series | None]  # values or class numbers, the classes' names, and bounds


class Targets(NamedTuple):
    task: TaskKind
    targets: tuple[Target, ...]
    y: Tensor  # float64
    bounds: Tensor | None

    def shapes(self, level: Level, node: Inputs, edge: Inputs, *, weighted: bool = False) -> Shapes:
        outputs = len(self.targets[0].classes) if self.task == "multiclass" else len(self.targets)
        return Shapes(level=level, task=self.task, outputs=outputs, node=node, edge=edge, weighted=weighted)

    def layout(
        self,
        source: Literal["molecules", "graphs", "python"],
        given: Shapes,
        columns: Sequence[Column],
        folds: int | None,
    ) -> Layout:
        return Layout(
            source=source,
            given=given,
            targets=self.targets,
            columns=tuple(columns),
            standardize=True,
            cross_validated=bool(folds),
        )

    def describe(self) -> str:
        names, classes = some([target.name for target in self.targets]), self.targets[0].classes
        if self.task == "binary":
            return f"{names}: binary, with {classes[1]} as the positive class and {classes[0]} as the other"
        if self.task == "multiclass":
            return f"{names}: multiclass, with {len(classes)} classes: {some(classes)}"
        censored = f"; {int(self.bounds.count_nonzero()):,} values count as bounds" if self.bounds is not None else ""
        return f"{names}: {self.task}{censored}"


def _class_name(number: float) -> str:
    return str(int(number) if number.is_integer() else number)


def _one(table: Table, column: int, task: TaskKind | None, censored: bool) -> Read:
    kind, name = cells.kind_of(table, column), table.name(column)
    if kind is None:
        raise InputError(f"{table.source}: the target {name} is empty")
    if kind == "number" or task == "regression":
        values, bad, bounds = cells.numbers(table, column, censored=censored and task in (None, "regression"))
        if task in (None, "regression"):
            may_be_classes = (
                task is None and not (values % 1 != 0).any() and table.text(column).n_unique() <= MOST_WHOLE_CLASSES
            )
            table.refuse(
                bad, column, cells.NOT_A_NUMBER + '; correct it, or set data.task = "multiclass"' * may_be_classes
            )
        distinct = values.drop_nulls().unique().sort()
        whole = len(distinct) <= MOST_WHOLE_CLASSES and (distinct % 1 == 0).all() and bounds is None
        if task == "regression" or (task is None and not whole):
            return values, (), bounds
        if not bad.any():
            distinct = pl.Series([0.0, 1.0]) if distinct.is_in([0.0, 1.0]).all() else distinct
            return (
                values.replace_strict(distinct, np.arange(len(distinct), dtype=float), default=None),
                tuple(map(_class_name, distinct)),
                None,
            )
    if kind == "yes/no":
        values, texts = cells.answers(table, column).values, table.text(column)
        spelled = (
            texts.filter(values == answer).head(1).to_list() or [usual] for answer, usual in enumerate(("no", "yes"))
        )
        return values, tuple(each[0] for each in spelled), None
    if task is None:
        table.refuse(
            table.text(column).eq("NA").fill_null(False),
            column,
            '; empty the cell if it is a gap, or set data.task = "multiclass" if it is a class',
        )
    places, classes = cells.categories(table, column, cells.NO_ANSWER + ["na"] * (task != "multiclass"))
    if task is None and len(classes) > max(MOST_WHOLE_CLASSES, len(table) / 2):
        raise table.error(
            (places >= 0).arg_true()[0],
            column,
            f"; with {len(classes):,} different texts, that is neither a number nor a class",
        )
    if task is None:
        cells.require_one_spelling(table, column, "set data.task")
    return places.cast(pl.Float64).replace(-1, None), classes, None


def _denies(name: str, other: str) -> bool:
    """As inactive does active, or BBB- does BBB+."""
    name, other = plain(name), plain(other)
    return name in (f"{no}{dash}{other}" for no in ("in", "un", "no", "non", "not") for dash in ("", "-")) or (
        other.endswith("+") and name == f"{other[:-1]}-"
    )


def _positive_last(table: Table, column: int, task: TaskKind | None, positive: str | None, censored: bool) -> Read:
    values, classes, bounds = _one(table, column, task, censored)
    if positive is not None and (len(classes) != 2 or plain(positive) not in map(plain, classes)):
        raise InputError(
            f"data.positive = {positive!r} must be one of two classes, but {table.name(column)} has "
            f"{some(classes) or 'amounts'}"
        )
    swap = len(classes) == 2 and (
        _denies(classes[1], classes[0]) if positive is None else plain(positive) == plain(classes[0])
    )
    return (1 - values, classes[::-1], bounds) if swap else (values, classes, bounds)


def read_targets(
    table: Table, columns: Sequence[int], task: TaskKind | None, positive: str | None = None, *, censored: bool
) -> Targets:
    values, classes, bounds = zip(
        *(_positive_last(table, column, task, positive, censored) for column in columns), strict=True
    )
    names, counts = table.names(columns), list(map(len, classes))
    found: TaskKind | None = None
    if not any(counts):
        found = "regression"
    elif len(counts) == 1:
        found = "multiclass" if counts[0] > 2 or task == "multiclass" else task if task == "multilabel" else "binary"
    elif set(counts) == {2}:
        found = "multilabel"
    if (
        found is None
        or task not in (None, found)
        or not all(count == 0 or 2 <= count <= MOST_CLASSES for count in counts)
    ):
        contents = [f"{len(each):,} classes ({some(each, 4)})" if each else "amounts" for each in classes]
        kinds = some([f"{name} has {content}" for name, content in zip(names, contents, strict=True)])
        raise InputError(
            f"{table.source}: {kinds}, which is no {task or 'single'} task. Targets must be all amounts "
            f'(data.task = "regression" reads whole numbers so), all of two classes, '
            f"or one column of 2 to {MOST_CLASSES:,} classes"
        )
    signs = None
    if any(each is not None for each in bounds):
        signs = torch.from_numpy(
            np.stack([np.zeros(len(table), np.int8) if each is None else each.to_numpy() for each in bounds], axis=1)
        )
    targets = tuple(Target(name=name, classes=each) for name, each in zip(names, classes, strict=True))
    return Targets(found, targets, torch.from_numpy(np.stack([each.to_numpy() for each in values], axis=1)), signs)
