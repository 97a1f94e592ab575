"""A study's findings for people: one description, written as CSV, Markdown, LaTeX and a web page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gtricks.files import write
from gtricks.study.report import formats, plots
from gtricks.study.report.contents import ablation_report, comparison_report, tuning_report
from gtricks.study.report.page import page
from gtricks.study.report.parts import Report
from gtricks.train import Progress

__all__ = ["Report", "ablation_report", "comparison_report", "save_report", "tuning_report"]


def save_report(folder: Path, report: Report, runs: Mapping[str, Sequence[Progress | None]]) -> None:
    """`runs` are drawn as learning curves."""
    pictures = {"forest": plots.forest(report.forest), "curves": plots.curves(runs, report.metric)}
    for name, picture in pictures.items():
        write(folder / f"{name}.png", picture)
    write(folder / "report.csv", formats.as_csv(report))
    write(folder / "report.md", formats.as_markdown(report))
    write(folder / "report.tex", formats.as_latex(report))
    write(folder / "report.html", page(report, pictures))
