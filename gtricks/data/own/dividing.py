"""Splitting users' rows: by their own column, or by our dealing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gtricks.data.dataset import Note
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Level
from gtricks.data.own.table import Table
from gtricks.data.own.targets import Targets
from gtricks.data.splits import Split, Splitting, as_split, deal
from gtricks.errors import InputError

Parts = NDArray[np.int64]
_NAMES = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
_VALIDATION = (0.9, 0.1)
_TRIES = 20


def read_parts(table: Table, column: int) -> Parts:
    """0, 1 and 2 for train, val and test; -1 for none."""
    words = table.text(column).str.to_lowercase()
    parts = words.replace_strict(
        {name: part for part, names in enumerate(_NAMES) for name in names}, default=-1, return_dtype=pl.Int64
    )
    table.refuse((parts < 0) & words.is_not_null(), column, "; write train, val or test, or leave it empty")
    return parts.to_numpy(writable=True)


class Divider:
    """Rows of one group, such as the copies of a molecule, never fall on both sides of a line that this draws."""

    def __init__(
        self, options: Splitting, targets: Targets, groups: Any, scaffolds: Callable[[], Any] | None = None
    ) -> None:
        self.options, self.groups, self.scaffolds = options, np.asarray(groups), scaffolds
        self.y, self.for_classes = targets.y.numpy(), targets.task != "regression"
        self.labelled = ~np.isnan(self.y).all(1)
        self.notes = [("note", f"{(~self.labelled).sum():,} rows have no label")] * (not self.labelled.all())

    def divide(self, given: list[Parts], fractions: tuple[float, ...] = (0.8, 0.1, 0.1)) -> list[Split]:
        """`given` are the data's own splits, if it has any."""
        options = self.options
        if options.split == "column" and not given:
            raise InputError('data.split is "column", but the data has no split; name the column in data.split_column')
        if given and options.split in (None, "column"):
            for key in ("fractions", "folds"):
                if getattr(options, key):
                    raise InputError(
                        f"data.{key} is set, but the data has its own split; remove it, or set data.split to random"
                    )
            return [self._checked(self._completed(parts)) for parts in given]
        method = options.split or ("scaffold" if self.scaffolds else "stratified" if self.for_classes else "random")
        if (method == "scaffold" and not self.scaffolds) or (method == "stratified" and not self.for_classes):
            raise InputError(
                f"data.split = {method!r} needs {'molecules' if method == 'scaffold' else 'classes'}; choose random"
            )
        shares = options.fractions or fractions
        splits = self._dealt(method, shares)
        if method == "scaffold" and options.split is None and not self._usable(splits, shares):
            self.notes.append(("note", "there are too few scaffolds to split by"))
            method = "stratified" if self.for_classes else "random"
            splits = self._dealt(method, shares)
        how = f"{options.folds} folds" if options.folds else "/".join(f"{100 * share:g}" for share in shares)
        self.notes.append(("split", f"{method}, {how}, with seed {options.split_seed}"))
        return list(map(self._checked, splits))

    def _deal(self, rows: Any, method: str, shares: Any, seed: int) -> Parts:
        groups = np.asarray(self.scaffolds()) if self.scaffolds and method == "scaffold" else self.groups
        return deal(groups[rows], shares, self._strata()[rows] if method == "stratified" else None, seed)

    def _strata(self) -> Any:
        """Of several yes/no targets, a row's rarest yes."""
        if self.y.shape[1] == 1:
            return self.y[:, 0]
        positive = self.y == 1
        return np.where(positive.any(1), np.where(positive, positive.sum(0), np.inf).argmin(1), -1)

    def _dealt(self, method: str, shares: Any) -> list[Parts]:
        """The first deal, from the seed on, in which every part can be scored."""
        folds = self.options.folds
        for seed in range(self.options.split_seed * _TRIES, (self.options.split_seed + 1) * _TRIES):
            parts = np.full(len(self.y), -1)
            parts[self.labelled] = self._deal(self.labelled, method, [1 / folds] * folds if folds else shares, seed)
            splits = (
                [
                    self._with_validation(np.where(parts < 0, -1, 2 * (parts == fold)), method, seed)
                    for fold in range(folds)
                ]
                if folds
                else [parts]
            )
            if self._usable(splits, shares):
                break
        return splits

    def _with_validation(self, parts: Parts, method: str, seed: int) -> Parts:
        parts[parts == 0] = self._deal(parts == 0, method, _VALIDATION, seed)
        return parts

    def _usable(self, splits: list[Parts], shares: Any) -> bool:
        folds = self.options.folds
        due = (0, _VALIDATION[1] * (1 - 1 / folds), 1 / folds) if folds else shares
        held_out = [(self.y[parts == part], due[part]) for parts in splits for part in (1, 2) if due[part]]
        return all(
            len(y) >= share * self.labelled.sum() / 2
            and (not self.for_classes or (np.fmax.reduce(y) > np.fmin.reduce(y)).any())
            for y, share in held_out
        )

    def _completed(self, parts: Parts) -> Parts:
        parts = np.where(self.labelled, parts, -1)
        self.notes = [*dict.fromkeys([*self.notes, ("split", "the data's own")])]
        if (parts == 0).any() and not (parts == 1).any():
            self.notes.append(("note", "it has no val rows, so a tenth of the train rows validate"))
            parts = self._with_validation(
                parts, "stratified" if self.for_classes else "random", self.options.split_seed
            )
        return parts

    def _checked(self, parts: Parts) -> Split:
        split = as_split(parts)
        if not (len(split.train) and len(split.val)):
            sizes = ", ".join(f"{len(rows)} {name}" for name, rows in split._asdict().items())
            raise InputError(
                f"{self.labelled.sum()} labelled rows split into {sizes}; training needs some train and val rows"
            )
        return split


def divide_graphs(
    options: Splitting, targets: Targets, graphs: Graphs, level: Level, given: list[Parts]
) -> tuple[list[Split], list[Note]]:
    """Whole graphs are dealt, unless the labels are on nodes and there are too few graphs to hold any out."""
    by_graph = level == "node" and len(graphs) >= 10
    divider = Divider(options, targets, graphs.owners if by_graph else np.arange(len(targets.y)))
    splits = divider.divide(given, (0.8, 0.1, 0.1) if by_graph or level == "graph" else (0.6, 0.2, 0.2))
    return splits, divider.notes
