"""A run's files about its rows: the summary, the split, and what prediction needs of the training rows."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtricks.data import Split
from gtricks.data.cache import digest_tensors
from gtricks.data.dataset import Note
from gtricks.files import atomic, write
from gtricks.train.answers import answer_columns, free_names
from gtricks.train.folder import RunFolder
from gtricks.train.problem import Problem


def _write_columns(path: Path, *groups: Mapping[str, Sequence[Any]]) -> None:
    names: list[str] = []
    for group in groups:
        names += free_names(group, names)
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(names)
        writer.writerows(zip(*(column for group in groups for column in group.values()), strict=True))


def _keys(problem: Problem) -> Mapping[str, Sequence[Any]]:
    data = problem.data
    if data.pairs is not None and not data.keys:
        return dict(zip(("source", "target"), data.pairs.T.tolist(), strict=True))
    return data.keys or {"row": range(len(data.y))}


def _picked(columns: Mapping[str, Sequence[Any]], rows: list[int]) -> dict[str, list[Any]]:
    return {name: [column[row] for row in rows] for name, column in columns.items()}


def write_inputs(folder: RunFolder, problem: Problem, notes: Sequence[Note]) -> None:
    data, keys, parts = problem.data, _keys(problem), {}
    write(folder.path / "summary.txt", "".join(f"{heading}: {text}\n" for heading, text in notes))
    for index in problem.splits_used:
        split, layout = data.splits[index], problem.layout(index)
        names = np.full(len(data.y), "", object)
        for name, rows in zip(Split._fields, split, strict=True):
            names[rows.numpy()] = name
        parts["split" if len(data.splits) == 1 else f"split_{index}"] = names.tolist()
        training: dict[str, Any] = {}
        if layout.source == "molecules":
            training |= _picked({"smiles": keys["smiles"]}, split.train.tolist())
        elif layout.given.level == "node":
            training |= _picked(
                {name: keys[name] for name in ("graph", "id") if name in keys} or keys, split.train.tolist()
            )
            training["y"] = [
                [None if value != value else value for value in row] for row in data.y[split.train].tolist()
            ]
            training["edges"] = digest_tensors({"edge_index": data.graphs.edge_index}) if "row" in training else None
        write(folder.split(index) / "layout.json", layout.model_dump_json(indent=1))
        write(folder.split(index) / "training.json", json.dumps(training))
    if problem.unfitted.source != "named":
        _write_columns(folder.path / "split.csv", keys, parts)


def write_out_of_fold(folder: RunFolder, problem: Problem, tested: Sequence[Tensor]) -> None:
    """`tested` has each replicate's predictions for its test rows."""
    layout, seeds = problem.unfitted, len(problem.recipe.train.seeds)
    tests = [split.test for split in problem.data.splits]
    rows, order = torch.cat(tests).sort()
    folds = torch.repeat_interleave(torch.tensor(list(map(len, tests))))[order]
    labels = {
        target.name: [
            "" if value != value else target.classes[int(value)] if target.classes else value for value in column
        ]
        for target, column in zip(layout.targets, problem.data.y[rows].T.tolist(), strict=True)
    }
    answers = answer_columns(layout, torch.cat(list(tested)).view(seeds, len(rows), -1)[:, order])
    _write_columns(
        folder.path / "out_of_fold.csv",
        _picked(_keys(problem), rows.tolist()),
        {"fold": folds.tolist()},
        labels,
        answers,
    )
