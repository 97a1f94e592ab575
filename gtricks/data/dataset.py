"""Data sets: their shapes, their contents, and the base of the plugins that provide them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from torch import Tensor

from gtricks.data.graphs import Graphs
from gtricks.options import Options

TaskKind = Literal["regression", "binary", "multilabel", "multiclass"]


class Inputs(Options):
    """What a node or an edge comes with."""

    codes: tuple[int, ...] = ()
    """How many categories each column of `codes` has."""
    values: int = 0
    """How many columns `values` has."""


class Shapes(Options):
    """All that building a model needs to know of a data set."""

    level: Literal["graph"] = "graph"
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
