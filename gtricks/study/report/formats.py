"""A report as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from typing import Any

from gtricks.study.report.parts import FREE_TEXT, Report, Table, printable

_LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\, these two would be read as its arguments
    "*": "{*}",
}


def _inert(value: Any) -> Any:
    """A spreadsheet takes text that starts so for a formula, also after a semicolon where that separates cells."""
    return re.sub(r"(^|;)(\s*[=+\-@])", r"\1'\2", printable(value)) if isinstance(value, str) else value


def as_csv(report: Report) -> str:
    """The first table, with all its digits."""
    table, text = report.tables[0], io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(column.key for column in table.columns)
    writer.writerows([_inert(row.get(column.key)) for column in table.columns] for row in table.rows)
    return text.getvalue()


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(table: Table) -> str:
    rule = ["---:" if column.style else "---" for column in table.columns]
    headings, *cells = ([*map(_markdown, row)] for row in [[each.heading for each in table.columns], *table.cells()])
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *cells])


def as_markdown(report: Report) -> str:
    parts = [f"# {_markdown(report.title)}", _markdown(report.subtitle)]
    parts += [f"**Warning:** {_markdown(text)}" for text in report.warnings]
    parts += [f"## {_markdown(table.title)}\n\n{markdown_table(table)}" for table in report.tables]
    return "\n\n".join([*parts, *map(_markdown, report.notes)]) + "\n"


def _latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def _latex_table(table: Table, caption: str) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    styles = [column.style for column in table.columns]
    body = [
        line([cell.replace("-", "$-$") if style else _latex(cell) for cell, style in zip(row, styles, strict=True)])
        for row in table.cells()
    ]
    kinds = "".join("r" if each.style else "p{5cm}" if each.key in FREE_TEXT else "l" for each in table.columns)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            f"\\caption{{{_latex(caption)}}}",
            f"\\begin{{tabular}}{{{kinds}}}",
            r"\toprule",
            line([_latex(column.heading) for column in table.columns]),
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def as_latex(report: Report) -> str:
    first = " ".join([report.title.rstrip("?") + ".", report.subtitle, *(f"{text}." for text in report.warnings)])
    tables = (_latex_table(table, table.title if index else first) for index, table in enumerate(report.tables))
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *tables]) + "\n"
