"""A report as one web page that needs no other file and runs no script."""

import base64
import html
from collections.abc import Mapping

from gtricks.study.report.parts import Report, Table, printable

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: white; max-width: 66rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: .2rem } h2 { font-size: 1.15rem; margin-top: 2rem }
img { max-width: 100%; width: 56rem } .scroll { overflow-x: auto } .note { color: #515b6b }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .3rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid #dde1e8 }
th { border-bottom: 2px solid #1c2330 } th, td:first-child, .number { white-space: nowrap }
.number { text-align: right }
.helps { color: #0b6e4f; font-weight: 600 } .hurts { color: #b3261e; font-weight: 600 }
.warning { background: #fff4d6; border-left: 4px solid #d99a00; padding: .4rem .8rem }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _element(tag: str, text: str, kind: str = "") -> str:
    attribute = f' class="{html.escape(kind)}"' * bool(kind)
    return f"<{tag}{attribute}>{html.escape(printable(text))}</{tag}>"


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = (
            "number" if column.style else cell * (column.key == "verdict")
            for column, cell in zip(table.columns, cells, strict=True)
        )
        return f"<tr>{''.join(_element(tag, *each) for each in zip(cells, kinds, strict=True))}</tr>"

    rows = [row("th", [column.heading for column in table.columns]), *(row("td", cells) for cells in table.cells())]
    return _element("h2", table.title) + '<div class="scroll"><table>\n' + "\n".join(rows) + "\n</table></div>"


def _picture(png: bytes, description: str) -> str:
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def page(report: Report, pictures: Mapping[str, bytes]) -> str:
    first, *others = map(_table, report.tables)
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"{_element('title', report.title)}<style>{_STYLE}</style></head><body>",
            _element("h1", report.title),
            _element("p", report.subtitle, "note"),
            *(_element("p", text, "warning") for text in report.warnings),
            _picture(pictures["forest"], f"Forest plot: {report.forest.label}"),
            first,
            *(_element("p", text, "note") for text in report.notes),
            _element("h2", "Learning curves"),
            _picture(pictures["curves"], "Learning curves: training loss and validation score by epoch"),
            *others,
            "</body></html>\n",
        ]
    )
