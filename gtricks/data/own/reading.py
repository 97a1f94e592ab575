"""Tables from CSV, TSV, gzip, Parquet, xlsx and SDF files, a block at a time."""

import contextlib
import csv
import gzip
import io
import itertools
import os
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from gtricks.data.own.options import within_limit
from gtricks.data.own.table import Table, plain
from gtricks.errors import InputError

MOST_COLUMNS = 50_000
_LONGEST_LINE = 2**24
_SEPARATORS = "\t;|, "  # of two that fit equally well, the first wins
_TOP = 50  # rows in which the header is looked for


def frame_table(frame: pl.DataFrame, source: str, first: int = 1, unit: str = "row") -> Table:
    numbered = frame.rename({name: str(column) for column, name in enumerate(frame.columns)})
    return Table(source, frame.columns, numbered, pl.int_range(first, first + len(frame), eager=True), unit)


@dataclass(frozen=True)
class TableFile:
    path: Path
    expected: Collection[str] = ()  # names, of which one marks the header row
    header: bool = True
    sheet: str | None = None
    sheet_may_be_absent: bool = False

    def read(self) -> Table:
        within_limit(self.path)
        blocks, size = [], 0.0
        for block in self.blocks(2**25):
            blocks.append(block)
            within_limit(self.path, size := size + block.frame.estimated_size())
        return replace(
            blocks[0], frame=pl.concat(each.frame for each in blocks), lines=pl.concat(each.lines for each in blocks)
        )

    def blocks(self, size: int) -> Iterator[Table]:
        """Of about `size` characters each. There is always one, and none has an empty row."""
        name = self.path.name.lower().removesuffix(".gz")
        reader = {
            ".parquet": self._parquet,
            ".xlsx": self._workbook,
            ".xls": self._workbook,
            ".smi": self._smiles_list,
            **dict.fromkeys((".sdf", ".sd", ".mol"), self._sdf),
        }.get(Path(name).suffix, self._text)
        if self.sheet is not None and not self.sheet_may_be_absent and reader != self._workbook:
            raise InputError(f"data.sheet does not apply to {self.path}, which is no workbook")
        try:
            for block in reader(size):
                yield _without_empty_rows(block) if block.unit != "record" else block
        except UnicodeDecodeError as error:
            raise InputError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8, or as xlsx") from error
        except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
            raise InputError(f"{self.path} cannot be read: {str(error).splitlines()[0]}") from error

    def _open(self) -> IO[bytes]:
        return gzip.open(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb")  # type: ignore[return-value]

    def _progress(self, file: IO[Any]) -> float:
        return os.lseek(file.fileno(), 0, os.SEEK_CUR) / max(self.path.stat().st_size, 1)

    def _header_row(self, rows: Sequence[Sequence[str]]) -> int:
        """Titles and notes may stand above it."""
        filled, wanted = [sum(bool(cell.strip()) for cell in row) for row in rows], set(map(plain, self.expected))
        if not any(filled):
            raise InputError(f"{self.path} is empty")
        # A note such as "Target: logS" may hold an expected name too, but fewer of them, or is narrower than the table.
        fits = [
            (len(wanted & set(map(plain, row))), count > 0.6 * max(filled)) if self.header else (0, count > 0)
            for row, count in zip(rows, filled, strict=True)
        ]
        return fits.index(max(fits))

    def _headers(self, row: Sequence[str], width: int) -> list[str]:
        if width > MOST_COLUMNS:
            raise InputError(
                f"{self.path} has more than {MOST_COLUMNS:,} columns; put wide features in a .npy or .npz file"
            )
        return [*row, *[""] * width][:width] if self.header else [str(number + 1) for number in range(width)]

    def _lines(self, file: IO[str]) -> Iterator[str]:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{self.path} is no table: a line is longer than {_LONGEST_LINE:,} characters")
            yield line

    def _text(self, size: int) -> Iterator[Table]:
        with io.TextIOWrapper(self._open(), "utf-8-sig") as file:
            top = list(itertools.islice(self._lines(file), _TOP))
            separator = self._separator(top)
            reader = csv.reader(top, delimiter=separator)
            rows = [(row, reader.line_num) for row in reader]
            at = self._header_row([row for row, _ in rows])
            # Rows may end in a separator that the header lacks; a row with more values than headers is still an error.
            width = max(len(row) for row, _ in rows[at:] if not "".join(row[len(rows[at][0]) :]).strip())
            headers, done = self._headers(rows[at][0], width), rows[at][1] if self.header else at
            text = "".join(top[done:])
            while True:
                text += file.read(size) + next(self._lines(file), "")
                for _ in range(1000 * (text.count('"') % 2)):  # the block must not end inside quotes
                    text += (line := next(self._lines(file), ""))
                    if line.count('"') % 2:
                        break
                yield replace(self._parse(text, headers, separator, done + 1), progress=self._progress(file))
                done, text = done + text.count("\n"), file.read(1)
                if not text:
                    return

    def _separator(self, top: list[str]) -> str:
        def fit(separator: str) -> tuple[bool, int]:
            rows = [row for row in csv.reader(top, delimiter=separator) if "".join(row).strip()]
            width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
            # Spaces occur inside cells and headers, so they separate only if every row agrees.
            usable = width > 1 and (separator != " " or count == len(rows))
            return usable and separator != " ", count * usable

        if self.header and top and plain(top[0]) in map(plain, self.expected):  # one column, whatever its cells hold
            return "\t"
        best = max(_SEPARATORS, key=fit)
        return best if fit(best)[1] else ","

    def _parse(self, text: str, headers: list[str], separator: str, first: int) -> Table:
        schema = {str(column): pl.String for column in range(len(headers))}
        try:
            # The first line tells polars the width, whatever the block begins with.
            lines = (separator * (len(headers) - 1) or '""') + "\n" + text
            frame = pl.read_csv(lines.encode(), has_header=False, separator=separator, schema=schema)[1:]
        except pl.exceptions.ComputeError as error:
            raise self._fault(text, len(headers), separator, first) from error
        numbers = pl.int_range(first, first + len(frame), eager=True)
        if len(frame) != text.count("\n") + (not text.endswith("\n")) and len(frame):  # some cells span lines
            spans = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
            numbers += spans.cum_sum() - spans
        return Table(str(self.path), headers, frame, numbers)

    def _fault(self, text: str, width: int, separator: str, first: int) -> InputError:
        """polars does not say where."""
        reader, line = csv.reader(io.StringIO(text), delimiter=separator, strict=True), first
        problem = 'a quote is misplaced; put the whole cell in quotes, and write "" for a quote inside it'
        with contextlib.suppress(csv.Error):
            for row in reader:
                if len(row) > width:
                    problem = f"there are {len(row)} cells, but {width} columns; quote a cell that holds {separator!r}"
                    break
                if any(cell.count('"') % 2 and '"' + cell.replace('"', '""') + '"' not in text for cell in row):
                    break
                line = first + reader.line_num
        return InputError(f"{self.path}, line {line}: {problem}")

    def _smiles_list(self, size: int) -> Iterator[Table]:
        """Each line is a SMILES and perhaps a name. A header is optional."""
        with io.TextIOWrapper(self._open(), "utf-8-sig") as file:
            first = 1
            while (lines := file.readlines(size)) or first == 1:
                frame = (
                    pl.Series(lines, dtype=pl.String)
                    .str.extract_groups(r"^\s*(?<smiles>\S+(?: \|[^|]*\|)?)\s*(?<name>.*)")
                    .struct.unnest()
                )
                table = replace(frame_table(frame, str(self.path), first, "line"), progress=self._progress(file))
                yield table.filter(frame["smiles"].str.to_lowercase().ne_missing("smiles"))
                first += max(len(lines), 1)

    def _parquet(self, size: int) -> Iterator[Table]:
        scan = pl.scan_parquet(self.path, glob=False)
        count, step = scan.select(pl.len()).collect().item(), max(1, size // 64)
        for start in range(0, max(count, 1), step):
            yield replace(
                frame_table(scan.slice(start, step).collect(), str(self.path), start + 1),
                progress=start / max(count, 1),
            )

    def _workbook(self, size: int) -> Iterator[Table]:
        from python_calamine import CalamineError, CalamineWorkbook

        def text(cell: Any) -> str:
            return str(int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16 else cell)

        try:
            with CalamineWorkbook.from_path(self.path) as book:
                sheet = self.sheet if self.sheet in book.sheet_names else book.sheet_names[0]
                others = len(book.sheet_names) > 1
                if not self.sheet_may_be_absent and self.sheet not in (None, *book.sheet_names):
                    raise InputError(
                        f"{self.path} has no sheet {self.sheet}; choose from {', '.join(book.sheet_names)}"
                    )
                cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise OSError(error) from error
        rows, source = (
            [list(map(text, row)) for row in cells],
            str(self.path) + f" (sheet {sheet}; data.sheet picks another)" * others,
        )
        at = self._header_row(rows[:_TOP])
        headers, first = self._headers(rows[at], len(rows[at])), at + self.header
        frame = pl.DataFrame(rows[first:], {str(column): pl.String for column in range(len(headers))}, orient="row")
        for start in range(0, max(len(frame), 1), step := max(1, size // 64)):
            yield replace(
                frame_table(frame.slice(start, step), source, first + start + 1),
                headers=headers,
                progress=start / max(len(frame), 1),
            )

    def _sdf(self, size: int) -> Iterator[Table]:
        from rdkit import Chem, rdBase

        with io.TextIOWrapper(self._open(), "utf-8-sig") as lines:
            fields = dict.fromkeys(found[1] for line in lines if (found := re.match(r">.*?<(.+)>", line)))
        headers, first = (
            ["smiles", "name", *(f"{name} (field)" if plain(name) in ("smiles", "name") else name for name in fields)],
            1,
        )

        def cells(molecule: Any) -> list[str | None]:
            if molecule is None:
                return [None] * len(headers)
            return [
                Chem.MolToSmiles(molecule),
                *(molecule.GetProp(key) if molecule.HasProp(key) else None for key in ("_Name", *fields)),
            ]

        with self._open() as file, rdBase.BlockLogs():
            records = map(cells, Chem.ForwardSDMolSupplier(file))
            while (rows := list(itertools.islice(records, max(1, size // 64)))) or first == 1:
                frame = pl.DataFrame(rows, dict.fromkeys(headers, pl.String), orient="row")
                yield replace(frame_table(frame, str(self.path), first, "record"), progress=self._progress(file))
                first += max(len(rows), 1)


def _without_empty_rows(table: Table) -> Table:
    empty = pl.repeat(True, len(table), eager=True)
    for cells in table.frame.iter_columns():
        empty &= (cells.str.strip_chars() == "").fill_null(True) if cells.dtype == pl.String else cells.is_null()
        if not empty.any():
            return table
    return table.filter(~empty)
