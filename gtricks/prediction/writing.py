"""Writing blocks as they come. The file appears only when it is whole."""

import contextlib
import csv
import gzip
import io
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from gtricks.data.own.options import ENDINGS
from gtricks.errors import InputError
from gtricks.files import atomic
from gtricks.prediction.blocks import Block
from gtricks.train.answers import free_names

_SHEET = (1_048_576, 16_384)  # Excel's limits
_LONGEST_CELL = 32_767


def _named(block: Block) -> pl.DataFrame:
    return block.frame.rename(dict(zip(block.frame.columns, free_names(block.headers, ()), strict=True)))


def as_frame(blocks: Iterable[Block]) -> pl.DataFrame:
    return pl.concat(map(_named, blocks))


def _text(blocks: Iterable[Block], path: Path, name: str) -> None:
    separator = "," if name.removesuffix(".gz").endswith(".csv") else "\t"
    with gzip.open(path, "wb", 6) if name.endswith(".gz") else path.open("wb") as file:
        for number, block in enumerate(blocks):
            header = io.StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerows([block.headers] * (number == 0))
            file.write((header.getvalue() + block.frame.write_csv(include_header=False, separator=separator)).encode())


def _parquet(blocks: Iterable[Block], path: Path, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:  # polars cannot append to a file
        parts = []
        for number, block in enumerate(blocks):
            parts.append(Path(folder, f"{number}.parquet"))
            _named(block).write_parquet(parts[-1])
        pl.scan_parquet(parts, glob=False).sink_parquet(path)


def _cell(value: Any) -> Any:
    """Text becomes a number only if that number reads the same, so 007 stays as it is. Nothing becomes a formula."""
    if not isinstance(value, str):
        exact = isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15)
        return value if value is None or exact else str(value)
    with contextlib.suppress(ValueError):
        if f"{float(value):.15g}" == value and value[-1].isdigit():
            return float(value)
    return value


def _workbook(blocks: Iterable[Block], path: Path, name: str) -> None:
    import xlsxwriter

    def rows() -> Iterator[Iterable[Any]]:
        for number, block in enumerate(blocks):
            yield from [block.headers] * (number == 0)
            yield from block.frame.iter_rows()

    with xlsxwriter.Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for row, values in enumerate(rows()):
            for col, value in enumerate(map(_cell, values)):
                if value is not None and (sheet.write_string if isinstance(value, str) else sheet.write)(
                    row, col, value
                ):
                    limits = f"{_SHEET[0]:,} rows, {_SHEET[1]:,} columns and {_LONGEST_CELL:,} characters a cell"
                    raise InputError(
                        f"row {row + 1} does not fit in a workbook, which holds {limits}; write .csv or .parquet"
                    )


def write_blocks(blocks: Iterable[Block], out: Path, inputs: Iterable[Path]) -> None:
    """`inputs` are the files and folders that must not be written over."""
    name = out.name.lower()
    if not name.endswith(ENDINGS) or out.is_dir():
        raise InputError(f"--out {out}: name a file that ends in {', '.join(ENDINGS)}")
    for given in inputs:
        if out.exists() and given.exists() and out.samefile(given):
            raise InputError(f"--out {out} would overwrite an input; choose another name")
    try:
        with atomic(out) as partial:
            {".parquet": _parquet, ".xlsx": _workbook}.get(Path(name).suffix, _text)(blocks, partial, name)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error
    except pl.exceptions.ComputeError as error:  # a list or the like, from Parquet
        raise InputError(f"cannot write {out}: {error}; write .parquet") from error
