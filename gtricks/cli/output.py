"""Results go to stdout; progress and messages go to stderr. Users' text is never read as markup."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(message: str, style: str | None = None) -> None:
    stderr.print(message, style=style, soft_wrap=True)


def with_clean_stdout(command: Callable[..., None]) -> Callable[..., None]:
    """While it runs, what a plugin or a library prints goes to stderr."""

    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        stdout.file = sys.stdout
        with contextlib.redirect_stdout(sys.stderr):
            command(**options)

    return guarded


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2), file=stdout.file)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    table = Table(box=None, pad_edge=False, title=title, title_justify="left", title_style="bold underline")
    for index, heading in enumerate(headings):
        table.add_column(heading, style=None if index else "cyan", no_wrap=not index, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    stdout.print(table)
