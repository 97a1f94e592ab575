"""A data set's contents, and the base of the plugins that provide them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from gtricks.data.graphs import Graphs
from gtricks.data.layout import Layout, Shapes
from gtricks.data.splits import Split
from gtricks.errors import InputError
from gtricks.options import Options

Note = tuple[str, str]  # a heading such as "left out", and a line of text


@dataclass(frozen=True, eq=False)
class Dataset:
    graphs: Graphs
    y: Tensor  # floats [rows, targets], NaN where unknown; one column of class numbers if multiclass
    splits: Sequence[Split]
    notes: Sequence[Note] = ()  # what users should hear before training
    layout: Layout | None = None  # follows from the source's shapes unless given
    bounds: Tensor | None = None  # like y: 1 where the truth is at least y, -1 where it is at most y, else 0
    keys: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # columns that say which row is which
    pairs: Tensor | None = None  # if the rows are links: their ends, [rows, 2]

    def check(self, shapes: Shapes) -> None:
        """Raises ValueError if the contents are not what the shapes promise."""
        rows = len(self.graphs) if shapes.level == "graph" else self.graphs.num_nodes
        # A sequence has all its tokens, and those outside the vocabulary have numbers beyond it.
        if self.y[:, : shapes.columns if shapes.task == "sequence" else None].shape != (rows, shapes.columns):
            raise ValueError(f"the labels have shape {list(self.y.shape)}, for {rows} {shapes.level}s")
        classes = {"regression": None, "sequence": None, "multiclass": shapes.outputs}.get(shapes.task, 2)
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
            if not 0 <= used.min() <= used.max() < rows or used.bincount().max() > 1:
                raise ValueError("a split uses a row twice, or one that does not exist")


class Source(Options):
    """The base of every data set plugin. Its fields are the other keys of the recipe's [data] table."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """Packages whose version can change what `read` returns."""
    features_reveal_edges: ClassVar[bool] = False
    """As a degree does. Its links then cannot be predicted fairly."""

    @abstractmethod
    def shapes(self) -> Shapes | None:
        """Known without a download; None if only reading can tell, and the data set then brings its `layout`."""

    @abstractmethod
    def files(self) -> Sequence[Path] | None:
        """The files that `read` needs, downloaded if they are missing, for the cache key; None for no caching."""

    @abstractmethod
    def read(self) -> Dataset: ...

    def for_links(self) -> "Source":
        """The source to read if only its graphs are needed."""
        shapes = self.shapes()
        if shapes is None or shapes.level != "node" or self.features_reveal_edges:
            raise InputError(
                "the recipe has [links], which needs a graph folder or a data set with targets on nodes whose "
                "features do not give its edges away"
            )
        return self
