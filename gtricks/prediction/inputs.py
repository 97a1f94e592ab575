"""Which reader an input needs."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from gtricks.data.own.geometric import is_geometric
from gtricks.data.own.options import FOLDER_COLUMNS, FOLDER_FILES, OwnData
from gtricks.data.own.reading import TableFile, frame_table
from gtricks.data.own.table import Table, shortened
from gtricks.errors import InputError, suggestion
from gtricks.prediction.blocks import Block
from gtricks.prediction.ensemble import Ensemble
from gtricks.prediction.graphs import predict_folder, predict_geometric, predict_named
from gtricks.prediction.links import predict_folder_links, predict_geometric_links, predict_named_links

_BLOCK = 2**17  # characters: a few thousand molecules
_SETTABLE = [f"data.{key}" for key in (*FOLDER_FILES, "smiles", "header", "sheet", "split_column", *FOLDER_COLUMNS)]


class Input:
    """A path, the name of the run's data set, SMILES in a list or a data frame, or PyTorch Geometric data.

    It is read as the training data was, but `settings` can say where things are.
    """

    def __init__(self, ensemble: Ensemble, data: Any, settings: Mapping[str, Any]) -> None:
        self.ensemble, self.data, self.path = ensemble, data, Path(data) if isinstance(data, str | Path) else None
        self.is_named = ensemble.layout.source == "named" and str(self.path) == ensemble.recipe.data_name
        if self.path and not self.is_named and not os.path.exists(self.path):  # noqa: PTH110 (never raises)
            raise InputError(f"{shortened(str(data))} does not exist")
        for key in settings:
            if key not in _SETTABLE:
                raise InputError(
                    f"--set {key}: predict can only be told where things are; {suggestion(key, _SETTABLE)}"
                )
        try:
            given = OwnData(
                path=str(self.path), **{key.removeprefix("data."): value for key, value in settings.items()}
            )
        except ValidationError as error:
            raise InputError(f"--set data.{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from error
        trained = dict(ensemble.recipe.data) if isinstance(ensemble.recipe.data, OwnData) else {}
        usable = {
            key: value
            for key, value in trained.items()
            if key not in FOLDER_FILES or (value and Path(given.path, value).is_file())
        }
        # Only what was said for this input counts as set, and so must be found.
        self.options = OwnData.model_construct(given.model_fields_set, **usable | given.model_dump(exclude_unset=True))

    def files(self) -> list[Path]:
        """What an output must not replace."""
        own = map(self.options.table, FOLDER_FILES) if self.path and self.path.is_dir() else [self.path]
        return [*self.ensemble.folder.tables(), *filter(None, own), *map(Path, filter(None, [self.options.pairs]))]

    def _molecule_tables(self) -> Iterator[Table]:
        options, data = self.options, self.data
        if self.path:
            inherited = "sheet" not in options.model_fields_set
            return TableFile(
                self.path, [options.smiles or "smiles", "smiles"], options.header, options.sheet, inherited
            ).blocks(_BLOCK)
        if not isinstance(data, pl.DataFrame | pl.LazyFrame):
            if hasattr(data, "columns") or not hasattr(data, "__iter__"):
                raise InputError(
                    f"cannot predict for a {type(data).__name__}; pass SMILES in a list or a polars data frame"
                )
            texts = [
                None if isinstance(text, float) and text != text else text for text in data
            ]  # pandas marks gaps so
            if strays := [text for text in texts if not isinstance(text, str | None)]:
                raise InputError(f"a molecule must be given as SMILES text, not as {type(strays[0]).__name__}")
            data = pl.DataFrame({"smiles": pl.Series(texts, dtype=pl.String)})
        return iter([frame_table(data.lazy().collect(), "the data", 0)])

    def blocks(self, *, similarity: bool = False) -> Iterator[Block]:
        """Its rows beside their answers."""
        ensemble, source, is_folder = self.ensemble, self.ensemble.layout.source, bool(self.path and self.path.is_dir())
        if similarity and source != "molecules":
            raise InputError("--similarity is for runs on molecules")
        links = ensemble.recipe.links is not None
        if "pairs" in self.options.model_fields_set and not links:
            raise InputError("data.pairs is for runs that predict links")
        if source == "molecules" and not is_geometric(self.data) and not is_folder:
            from gtricks.prediction.molecules import predict_molecules

            yield from predict_molecules(ensemble, self._molecule_tables(), self.options, similarity)
        elif source == "graphs" and is_folder:
            yield from (predict_folder_links if links else predict_folder)(ensemble, self.options)
        elif self.is_named:
            yield from predict_named_links(ensemble, self.options) if links else predict_named(ensemble)
        elif source in ("python", "named") and is_geometric(self.data):
            yield from (predict_geometric_links if links else predict_geometric)(ensemble, self.data)
        else:
            due = {
                "molecules": "a table of molecules",
                "graphs": "a graph folder",
                "python": "PyTorch Geometric data, in Python",
                "named": f"the name {ensemble.recipe.data_name}",
            }
            raise InputError(
                f"{ensemble.folder.path} predicts for {due[source]}, and {self.path or 'this input'} is not that"
            )
