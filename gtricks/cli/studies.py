"""What the commands ablate, tune and compare share."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from gtricks.cli.display import live_bars, print_notes
from gtricks.cli.output import print_json, say, stderr, stdout
from gtricks.data.dataset import Note
from gtricks.recipe.draft import parse_setting
from gtricks.study import StudyObserver
from gtricks.study.report import Report, parts
from gtricks.study.report.parts import printable
from gtricks.train import Progress

_SECONDS_BETWEEN_LINES = 30.0


def for_candidates(settings: Sequence[str], tried: Sequence[str]) -> tuple[list[Any], dict[str, dict[str, Any]]]:
    """The recipe's settings, and each candidate's options: setting one must not put that trick into the recipe."""
    own, candidates = [], {name: dict[str, Any]() for name in tried}
    for key, value in map(parse_setting, settings):
        table, *rest = key.split(".")
        if table == "tricks" and len(rest) == 2 and rest[0] in candidates:
            candidates[rest[0]][rest[1]] = value
        else:
            own.append((key, value))
    return own, candidates


class _Display(StudyObserver):
    def __init__(self) -> None:
        self.bars, self.folder, self._said_at = live_bars(), "", time.monotonic()
        self._task = self.bars.add_task("starting", total=None, scores="")

    def preparing(self, what: str) -> None:
        if not self.folder:
            self.bars.update(self._task, description=what)

    def opened(self, result: dict[str, Any], notes: Sequence[Note]) -> None:
        self.folder = result["study"]
        print_notes([*notes, ("study", f"{self.folder}; threads a run: {result['hardware']['threads']}")], "")
        self.bars.update(self._task, description=result["kind"], total=1)

    def validated(self, progress: Progress) -> None:
        text = f"seed {progress.seed}, epoch {len(progress.history)}: val {progress.history[-1].val:.4f}"
        self.bars.update(self._task, scores=text)
        if not stderr.is_terminal and time.monotonic() - self._said_at > _SECONDS_BETWEEN_LINES:
            self._say(text)

    def advanced(self, done: float, message: str | None, failed: bool = False) -> None:
        self.bars.update(self._task, completed=done)
        if message:
            self._say(message, "red" if failed else None)

    def _say(self, text: str, style: str | None = None) -> None:
        self._said_at = time.monotonic()
        say(printable(text), style)


@contextlib.contextmanager
def followed() -> Iterator[StudyObserver]:
    display = _Display()
    try:
        with display.bars:
            yield display
    except KeyboardInterrupt:
        say(
            "Interrupted."
            + f" To go on, repeat the command with --out {display.folder} --resume" * bool(display.folder)
        )
        raise SystemExit(130) from None


def _print_table(table: parts.Table) -> None:
    """Free text goes below the table, and no number is ever cut in two."""
    free = [column for column in table.columns if column.key in parts.FREE_TEXT]
    narrow = table._replace(columns=[column for column in table.columns if column not in free])
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in narrow.columns:
        shown.add_column(column.heading, justify="right" if column.style else "left", no_wrap=True)
    for row, cells in zip(table.rows, narrow.cells(), strict=True):
        shown.add_row(*cells, style={"helps": "green", "hurts": "red"}.get(row.get("verdict", "")))
    shown.width = stdout.measure(shown, options=stdout.options.update_width(10**4)).maximum
    stdout.print(shown, crop=False)
    below = [
        f"{name}: {text}"
        for name, *texts in table._replace(columns=[table.columns[0], *free]).cells()
        for text in texts
        if text
    ]
    stdout.print("".join(f"{line}\n" for line in below), end="\n" * bool(below), soft_wrap=True)


def print_study(result: dict[str, Any], report: Report, as_json: bool, tables: int) -> None:
    for text in report.warnings:
        say(f"warning: {printable(text)}", "yellow")
    if as_json:
        print_json(result)
        return
    stdout.print(f"{printable(report.title)}\n{printable(report.subtitle)}", soft_wrap=True)
    for table in report.tables[:tables]:
        _print_table(table)
    for text in [*report.notes, f"The report is {Path(result['study'], 'report.html')}, and .md, .tex and .csv."]:
        stdout.print(printable(text), soft_wrap=True)
