"""For a trick's own tests."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gtricks.authoring.verdicts import check_trick
from gtricks.hooks import Trick


def assert_sound(
    trick: str | Trick, options: Mapping[str, Any] | None = None, *, plugins: Iterable[str | Path] = ()
) -> None:
    """What `gtricks check` does, as an assertion. `trick` is a name, or a trick that need not be installed."""
    __tracebackhide__ = True
    if failed := [verdict for verdict in check_trick(trick, options, plugins=plugins) if verdict.result == "failed"]:
        raise AssertionError("\n".join(f"{verdict.check}: {verdict.message}" for verdict in failed))
