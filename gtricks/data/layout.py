"""What a data set's columns mean, and the scalers and vocabularies that are fitted to its training rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import torch
from torch import Tensor

from gtricks.data.graphs import LEVELS, Graphs
from gtricks.options import Options

TaskKind = Literal["regression", "binary", "multilabel", "multiclass"]
Level = Literal["graph", "node", "link"]
Rows = Literal["node", "edge", "graph", "link"]
MOST_WHOLE_CLASSES = 20  # more distinct whole numbers than this are amounts


class Inputs(Options):
    """What a node or an edge comes with."""

    codes: tuple[int, ...] = ()
    """How many categories each column of `codes` has."""
    values: int = 0
    """How many columns `values` has."""
    last_is_unknown: bool = False
    """Whether each column's last code may never occur in training, so that its embedding should start at zero."""
    unit_normal: bool = False
    """Whether the embeddings of several columns start as N(0, 1), as that of one does."""


class Shapes(Options):
    """All that building a model needs to know of a data set."""

    level: Level = "graph"
    """What the targets belong to."""
    task: TaskKind | Literal["sequence"]
    outputs: int = 1
    """Targets; classes if the task is multiclass; for a sequence, positions times tokens."""
    positions: int = 1
    """Of a sequence. Its last two tokens are "unknown" and "end"."""
    metric: str | None = None
    """The benchmark's own, if it has one."""
    node: Inputs = Inputs()
    edge: Inputs = Inputs()
    weighted: bool = False
    """Whether edges have a `weight`."""
    directed: bool = False
    """For links: whether the order of a pair matters."""
    degrees: tuple[int, ...] = ()
    """How many training nodes have 0, 1, ... entering edges; only for a backbone that needs it."""
    target_mean: tuple[float, ...] = ()
    target_scale: tuple[float, ...] = ()
    """If given, the model is trained on (y - mean) / scale."""

    @property
    def columns(self) -> int:
        """Of the labels that the model is trained on."""
        return self.positions if self.task in ("multiclass", "sequence") else self.outputs


class Target(Options):
    name: str
    classes: tuple[str, ...] = ()


class Column(Options):
    """A feature in a user's table. Its cells are in the field `categories` (-1 if empty) or else `numbers` (NaN)."""

    name: str
    rows: Rows
    kind: Literal["number", "yes/no", "category"]
    categories: tuple[str, ...] = ()
    mean: float = 0.0
    scale: float = 1.0
    gaps: bool = False
    """Whether empty cells get a column of their own that marks them."""


def spelling(text: str) -> str:
    """The same for texts that differ only in how they were typed."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split()))


def _codes(known: Sequence[str], given: Sequence[str]) -> Tensor:
    """For each given category, and then for an empty cell; the code after the known ones stands for all others."""
    exact, spellings = {text: code for code, text in enumerate(known)}, Counter(map(spelling, known))
    loose = {spelling(text): code for text, code in exact.items() if spellings[spelling(text)] == 1}
    return torch.tensor([*(exact.get(text, loose.get(spelling(text), len(known))) for text in given), len(known)]).int()


def _moments(numbers: Tensor) -> tuple[list[float], list[float]]:
    mean = numbers.double().nanmean(0).nan_to_num()
    scale = (numbers - mean).square().nanmean(0).sqrt().nan_to_num()
    return mean.tolist(), scale.masked_fill(scale <= 1e-7 * mean.abs(), 1).tolist()


class Layout(Options):
    source: Literal["molecules", "graphs", "python", "named"]
    given: Shapes
    """Without the columns: only the `codes` and `values` that come ready."""
    targets: tuple[Target, ...]
    columns: tuple[Column, ...] = ()
    standardize: bool = False
    cross_validated: bool = False

    def _columns(self, rows: str, *, coded: bool) -> list[Column]:
        return [column for column in self.columns if column.rows == rows and (column.kind == "category") == coded]

    def fitted(self, graphs: Graphs, y: Tensor, train: Tensor, *, degrees: bool = False) -> Self:
        """With what the training rows alone say: means, deviations, and the categories that occur."""
        given, columns = self.given, []
        chosen = torch.zeros(len(y), dtype=torch.bool).index_fill_(0, train, True)
        if given.level == "link":  # every node is trained on
            nodes = torch.ones(graphs.num_nodes, dtype=torch.bool)
        else:
            nodes = chosen if given.level == "node" else chosen[graphs.owners]
        if degrees:
            entering = graphs.edge_index[1].bincount(minlength=graphs.num_nodes)
            given = given.model_copy(update={"degrees": tuple(entering[nodes].bincount().tolist())})
        for rows in LEVELS if self.columns else ():
            if rows == "graph":
                seen = torch.zeros(len(graphs), dtype=torch.bool).index_fill_(0, graphs.owners[nodes], True)
            else:
                seen = nodes if rows == "node" else nodes[graphs.edge_index[1]]
            fields = getattr(graphs, rows)
            for index, column in enumerate(self._columns(rows, coded=True)):
                codes = fields["categories"][seen, index].unique().tolist()
                columns.append(
                    column.model_copy(
                        update={"categories": tuple(column.categories[code] for code in codes if code >= 0)}
                    )
                )
            if numeric := self._columns(rows, coded=False):
                numbers = fields["numbers"][seen]
                # Columns of 0 and 1 stay as they are, which keeps a bag of words sparse.
                plain, gaps = ((numbers == 0) | (numbers == 1) | numbers.isnan()).all(0), numbers.isnan().any(0)
                for column, mean, scale, kept, gap in zip(
                    numeric, *_moments(numbers), plain.tolist(), gaps.tolist(), strict=True
                ):
                    columns.append(
                        column.model_copy(update={"gaps": gap} | ({} if kept else {"mean": mean, "scale": scale}))
                    )
        if self.standardize and given.task == "regression":
            given = given.model_copy(
                update=dict(zip(("target_mean", "target_scale"), map(tuple, _moments(y[train])), strict=True))
            )
        return self.model_copy(update={"given": given, "columns": tuple(columns)})

    @property
    def shapes(self) -> Shapes:
        """Of the graphs that `encode` makes. A graph's own features are given to each of its nodes."""
        inputs = {}
        for name, levels in (("node", ("node", "graph")), ("edge", ("edge",))):
            ready = getattr(self.given, name)
            sizes = [len(column.categories) + 1 for rows in levels for column in self._columns(rows, coded=True)]
            values = sum(1 + column.gaps for rows in levels for column in self._columns(rows, coded=False))
            inputs[name] = Inputs(
                codes=(*ready.codes, *sizes),
                values=ready.values + values,
                last_is_unknown=bool(sizes),
                unit_normal=ready.unit_normal,
            )
        return self.given.model_copy(update=inputs)

    def encode(self, graphs: Graphs, read: Sequence[Column]) -> Graphs:
        """Turn the columns into `codes` and `values`. `read` are the same columns with these graphs' own categories."""
        if not self.columns:
            return graphs
        vocabularies: dict[tuple[str, str], Sequence[str]] = {
            (column.rows, column.name): column.categories for column in read
        }
        parts: dict[str, dict[str, list[Tensor]]] = {
            rows: {
                name: [ready] for name, ready in getattr(graphs, rows).items() if name not in ("numbers", "categories")
            }
            for rows in ("node", "edge")
        }
        for rows in LEVELS:
            fields, made = getattr(graphs, rows), []
            for index, column in enumerate(self._columns(rows, coded=True)):
                table = _codes(column.categories, vocabularies[rows, column.name])
                made.append(("codes", table[fields["categories"][:, index, None]]))
            if numeric := self._columns(rows, coded=False):
                mean, scale, gaps = (
                    torch.tensor([getattr(column, key) for column in numeric]) for key in ("mean", "scale", "gaps")
                )
                made += [
                    ("values", ((fields["numbers"] - mean) / scale).nan_to_num_()),
                    ("values", fields["numbers"][:, gaps].isnan().float()),
                ]
            for name, tensor in made:
                parts["edge" if rows == "edge" else "node"].setdefault(name, []).append(
                    tensor[graphs.owners] if rows == "graph" else tensor
                )
        node, edge = (
            {name: each[0] if len(each) == 1 else torch.cat(each, dim=1) for name, each in parts[rows].items()}
            for rows in parts
        )
        return replace(graphs, node=node, edge=edge, graph={})
