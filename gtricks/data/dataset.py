"""Data sets: their shapes, their contents, and the base of the plugins that provide them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from gtricks.data.graphs import Graphs
from gtricks.options import Options

Level = Literal["graph", "node"]
TaskKind = Literal["regression", "binary", "multilabel", "multiclass"]


class Inputs(Options):
    """What a node or an edge comes with."""

    codes: tuple[int, ...] = ()
    """How many categories each column of `codes` has."""
    values: int = 0
    """How many columns `values` has."""


class Shapes(Options):
    """All that building a model needs to know of a data set."""

    level: Level = "graph"
    """What the targets belong to."""
    task: TaskKind
    outputs: int = 1
    """Targets, or classes if the task is multiclass."""
    metric: str | None = None
    """The benchmark's own, if it has one."""
    node: Inputs = Inputs()
    edge: Inputs = Inputs()


class Split(NamedTuple):
    """Row numbers."""

    train: Tensor
    val: Tensor
    test: Tensor


@dataclass(frozen=True, eq=False)
class Dataset:
    graphs: Graphs
    y: Tensor  # float32 [rows, targets], NaN where unknown; one column of class numbers if multiclass
    splits: Sequence[Split]
    notes: Sequence[str] = ()  # what users should hear before training, such as rows left out

    def check(self, shapes: Shapes) -> None:
        """Raises ValueError if the contents are not what the shapes promise."""
        rows = len(self.graphs) if shapes.level == "graph" else self.graphs.num_nodes
        if self.y.shape != (rows, 1 if shapes.task == "multiclass" else shapes.outputs):
            raise ValueError(f"the labels have shape {list(self.y.shape)}, for {rows} {shapes.level}s")
        classes = {"regression": None, "multiclass": shapes.outputs}.get(shapes.task, 2)
        if classes and not torch.isin(self.y.nan_to_num(), torch.arange(classes)).all():
            raise ValueError(f"a label is not a whole number from 0 to {classes - 1}")
        for level, inputs in (("node", shapes.node), ("edge", shapes.edge)):
            fields = getattr(self.graphs, level)
            if inputs.values and not (fields["values"].shape[1] == inputs.values and fields["values"].sum().isfinite()):
                raise ValueError(f"a {level} should have {inputs.values} finite values")
            if inputs.codes and not ((fields["codes"] >= 0) & (fields["codes"] < torch.tensor(inputs.codes))).all():
                raise ValueError(f"a {level} has a code outside its table")
        for split in self.splits:
            used = torch.cat(split)
            if len(used.unique()) < len(used) or not 0 <= used.min() <= used.max() < rows:
                raise ValueError("a split uses a row twice, or one that does not exist")


class Source(Options):
    """The base of every data set plugin. Its fields are the other keys of the recipe's [data] table."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """Packages whose version can change what `read` returns."""

    @abstractmethod
    def shapes(self) -> Shapes:
        """Known without a download."""

    @abstractmethod
    def files(self) -> Sequence[Path]:
        """The files that `read` needs, downloaded if they are missing. Their content is part of the cache key."""

    @abstractmethod
    def read(self) -> Dataset: ...
