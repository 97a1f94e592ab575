from pathlib import Path
from typing import Annotated

from typer import Argument

from gtricks.cli.options import Json, StudyOut


def compare_command(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders; the others are held against the first.")],
    out: StudyOut = None,
    as_json: Json = False,
) -> None:
    """Show runs side by side, as a table and a report."""
    from gtricks.cli.studies import print_study
    from gtricks.study import compare
    from gtricks.study.report import comparison_report

    result = compare(runs, out)
    print_study(result, comparison_report(result), as_json, 2)
