"""Which reader an input needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from gtricks.data.own.geometric import is_geometric
from gtricks.data.own.options import OwnData
from gtricks.data.own.reading import TableFile, frame_table
from gtricks.errors import InputError
from gtricks.prediction.blocks import Block
from gtricks.prediction.ensemble import Ensemble
from gtricks.prediction.graphs import predict_folder, predict_geometric, predict_named

_BLOCK = 2**17  # characters: a few thousand molecules


def reading_options(ensemble: Ensemble, path: Path | str) -> OwnData:
    """Those of training, with the new path. Renamed files and columns count only where the input has them."""
    trained = ensemble.recipe.data
    if not isinstance(trained, OwnData):
        return OwnData(path=str(path))
    absent = [
        key
        for key in ("nodes", "edges", "graphs", "node_features")
        if (name := getattr(trained, key)) and not Path(path, name).is_file()
    ]
    sheet = trained.sheet if Path(trained.path) == Path(path).absolute() or Path(path).is_dir() else None
    return trained.model_copy(update={"path": str(path), "sheet": sheet, **dict.fromkeys(absent)})


def input_files(ensemble: Ensemble, data: Any) -> list[Path]:
    """What an output must not replace."""
    if not isinstance(data, str | Path) or not Path(data).is_dir():
        return [*ensemble.folder.tables(), *([Path(data)] if isinstance(data, str | Path) else [])]
    options = reading_options(ensemble, data)
    return [*ensemble.folder.tables(), *filter(None, map(options.table, ("nodes", "edges", "graphs")))]


def predict_blocks(ensemble: Ensemble, data: Any, *, similarity: bool = False) -> Iterator[Block]:
    """`data` is a path, the name of the run's data set, SMILES in a list or a data frame, or PyTorch Geometric data."""
    source, is_path = ensemble.layout.source, isinstance(data, str | Path)
    if similarity and source != "molecules":
        raise InputError("--similarity is for runs on molecules")
    if is_path and not Path(data).exists() and not (source == "named" and str(data) == ensemble.recipe.data_name):
        raise InputError(f"{data} does not exist")
    if source == "molecules" and not is_geometric(data) and not (is_path and Path(data).is_dir()):
        from gtricks.prediction.molecules import predict_molecules

        options = reading_options(ensemble, data if is_path else "")
        if is_path:
            tables = TableFile(
                Path(data), [options.smiles or "smiles", "smiles"], options.header, options.sheet
            ).blocks(_BLOCK)
        else:
            frame = (
                data
                if isinstance(data, pl.DataFrame)
                else pl.DataFrame({"smiles": pl.Series(list(data), dtype=pl.String)})
            )
            tables = iter([frame_table(frame, "the data", 0)])
        yield from predict_molecules(ensemble, tables, options, similarity)
    elif source == "graphs" and is_path and Path(data).is_dir():
        yield predict_folder(ensemble, reading_options(ensemble, data))
    elif source == "named" and is_path and str(data) == ensemble.recipe.data_name:
        yield predict_named(ensemble)
    elif source in ("python", "named") and is_geometric(data):
        yield predict_geometric(ensemble, data)
    else:
        due = {
            "molecules": "a table of molecules",
            "graphs": "a graph folder",
            "python": "PyTorch Geometric data, in Python",
            "named": f"the name {ensemble.recipe.data_name}",
        }
        raise InputError(
            f"{ensemble.folder.path} predicts for {due[source]}, and {data if is_path else 'this input'} is not that"
        )
