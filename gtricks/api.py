"""The Python interface: everything here is also `gtricks.NAME`. Bad input raises `gtricks.InputError`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import torch
from torch import Tensor

from gtricks import recipe as recipes
from gtricks.authoring.scaffold import new_trick
from gtricks.authoring.verdicts import check_trick
from gtricks.data import Batch, Batcher
from gtricks.data.own.geometric import PythonData, as_list, geometric_graphs
from gtricks.errors import InputError
from gtricks.model import Model
from gtricks.model.stack import TrickStack, refusal
from gtricks.recipe import Overrides, Recipe
from gtricks.study import ablate, compare, tune
from gtricks.study.variants import listed
from gtricks.train import RunFolder, run
from gtricks.train.description import describe
from gtricks.train.hardware import choose_device, use_threads
from gtricks.train.learner import Loss
from gtricks.train.problem import Problem

if TYPE_CHECKING:
    import polars as pl

__all__ = [
    "Built",
    "Recipe",
    "ablate",
    "build",
    "check_trick",
    "compare",
    "describe",
    "load_model",
    "load_recipe",
    "new_trick",
    "predict",
    "run",
    "tune",
]


def load_recipe(
    name: str | Path,
    *,
    data: Any = None,
    target: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    with_tricks: str | Sequence[str] = (),
    without_tricks: str | Sequence[str] = (),
    seeds: int | None = None,
    plugins: Sequence[str | Path] = (),
) -> Recipe:
    """A recipe from a file or by name, with the changes that the command line can make.

    `data` is a name, a path, or PyTorch Geometric's `Data`, `Dataset` or a list of `Data`. `settings` are as `--set`:
    `{"train.epochs": 3}`.
    """
    in_python = data is not None and not isinstance(data, str | Path)
    graphs = as_list(data) if in_python else None
    if in_python and target:
        raise InputError("target is for files: PyTorch Geometric data has its targets in y")
    source = {"python": True} if in_python else data
    loaded = recipes.load_recipe(
        name,
        Overrides(
            list((settings or {}).items()),
            listed(with_tricks),
            listed(without_tricks),
            source,
            seeds,
            listed(target),
            plugins,
        ),
    )
    return (
        replace(loaded, data=loaded.data.holding(graphs))
        if in_python and isinstance(loaded.data, PythonData)
        else loaded
    )


class Built:
    """A recipe's model, loss and data, for a training loop of your own:

    for batch in built.batches():
        built.loss(built.model(batch), batch).backward()

    Tricks that take several passes in a step do so only in `built.step(batch)`, which replaces that line.
    """

    def __init__(self, recipe: Recipe, device: str = "auto") -> None:
        self._problem = problem = Problem(recipe)
        problem.check_labels()
        seed, self._split, _ = problem.replicates[0]
        self._learner = problem.learner(problem.replicates[0]).to(choose_device(device))  # first, as tricks may refuse
        self._feed = problem.feed(self._split, choose_device(device))
        for name in self._learner.updaters:
            raise refusal(name, "it acts in gtricks' own optimizer, and a loop of your own has its own")
        self._learner.fit(self._feed.unshared)
        self._generator = torch.Generator().manual_seed(seed)
        self.model: Model = self._learner.model
        self.loss: Loss = self._learner.loss

    def batches(self) -> Iterator[Batch]:
        """One epoch of training batches. It puts the model in training mode."""
        return iter(self._learner.train().batches(self._feed.training(self._generator), self._generator))

    def step(self, batch: Batch) -> Tensor:
        """Add the batch's gradients to the parameters', and return its loss."""
        loss: Tensor = self._learner(batch)
        return loss

    def score(self, part: Literal["train", "val", "test"]) -> float | None:
        """The recipe's metric. It puts the model in evaluation mode."""
        return self._feed.score(self._feed.predictions(self._learner, part), part)

    def batch(self, data: Any) -> Batch:
        """PyTorch Geometric data of the kind that the recipe was given, as one batch without labels."""
        layout = self._problem.layout(self._split)
        if layout.source != "python":
            raise InputError("this recipe's data did not come from PyTorch Geometric")
        graphs = TrickStack(self._problem.recipe.tricks, cached=False).prepare(
            layout.encode(*geometric_graphs(as_list(data)))
        )
        y = torch.full(
            (len(graphs) if layout.given.level == "graph" else graphs.num_nodes, len(layout.targets)),
            torch.nan,
            device=self._feed.device,
        )
        return next(
            Batcher(graphs, layout.given.level, self._feed.device).batches(torch.arange(len(graphs)), len(graphs), y)
        )


def build(recipe: Recipe, *, device: str = "auto") -> Built:
    """For the recipe's first seed, and that seed's split."""
    return Built(recipe, device)


def load_model(
    run: str | Path, seed: int | None = None, split: int | None = None, *, plugins: Sequence[str | Path] = ()
) -> Model:
    """A trained model with its best weights, in evaluation mode: the run's first, unless another is named."""
    return RunFolder(run, plugins).model(seed, split)


@overload
def predict(
    run: str | Path,
    data: Any,
    out: None = None,
    *,
    similarity: bool = ...,
    settings: Mapping[str, Any] | None = ...,
    plugins: Sequence[str | Path] = ...,
    device: str = ...,
    threads: int | None = ...,
) -> "pl.DataFrame": ...
@overload
def predict(
    run: str | Path, data: Any, out: str | Path, *, similarity: bool = ..., device: str = ..., threads: int | None = ...
) -> None: ...
def predict(
    run: str | Path,
    data: Any,
    out: str | Path | None = None,
    *,
    similarity: bool = False,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    device: str = "auto",
    threads: int | None = None,
) -> "pl.DataFrame | None":
    """The input's rows with the answers of the run's ensemble, as a polars data frame, or streamed into `out`.

    `data` is a path, the name of the run's data set, SMILES in a list or a polars data frame, or PyTorch Geometric
    data.
    """
    from gtricks.prediction import Ensemble, Input, as_frame, write_blocks

    use_threads(threads)
    given = Input(Ensemble(run, device, plugins), data, settings or {})
    blocks = given.blocks(similarity=similarity)
    if out is None:
        return as_frame(blocks)
    write_blocks(blocks, Path(out), given.files())
    return None
