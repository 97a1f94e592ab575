"""A report's pictures, as PNG."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gtricks.study.report.parts import Forest, printable
from gtricks.train import Progress

_COLORS = {"helps": "#0b6e4f", "hurts": "#b3261e", "unclear": "#515b6b"}
_MOST_CURVES = 10  # the colours that there are
_LONGEST_NAME = 44


def _figure(height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import, and needed last

    return Figure(figsize=(9, height), layout="constrained")


def _png(figure: Any) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the name in full
        figure.savefig(file, format="png", dpi=130, metadata={"Software": None})
    return file.getvalue()


def _label(name: str) -> str:
    short = name if len(name) <= _LONGEST_NAME else f"{name[:20]}…{name[21 - _LONGEST_NAME :]}"
    return printable(short).replace("$", r"\$")


def forest(plot: Forest) -> bytes:
    figure = _figure(0.9 + 0.32 * max(len(plot.intervals), 1))
    axes = figure.subplots()
    for row, (_, value, low, high, verdict) in enumerate(plot.intervals):
        color = _COLORS[verdict]
        if low is not None:
            axes.plot([low, high], [row, row], color=color, linewidth=2)
        if value is not None:
            axes.plot(value, row, "o", color=color, markerfacecolor="white" if verdict == "unclear" else color)
    if plot.around_zero:
        axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(plot.intervals)), [_label(each.name) for each in plot.intervals])
    axes.set(xlabel=plot.label, ylim=(max(len(plot.intervals), 1) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return _png(figure)


def curves(runs: Mapping[str, Sequence[Progress | None]], metric: str) -> bytes:
    """Each variant's mean over its replicates, for as long as they all trained."""
    from matplotlib.ticker import MaxNLocator

    figure, shown = _figure(4), [name for name in runs if any(runs[name])]
    panels, lines = figure.subplots(1, 2), []
    for axes, field, label in zip(panels, ("loss", "val"), ("training loss", f"validation {metric}"), strict=True):
        means = [
            np.mean([[getattr(epoch, field) for epoch in row] for row in zip(*histories, strict=False)], axis=1)
            for histories in ([run.history for run in runs[name] if run] for name in shown[:_MOST_CURVES])
        ]
        lines = [
            axes.plot(range(1, len(mean) + 1), mean, "-o"[: 1 + (len(mean) < 4)], linewidth=1.2)[0] for mean in means
        ]
        later = np.concatenate([mean[len(mean) // 10 :] for mean in means])  # the first epochs would flatten the rest
        if margin := float(np.ptp(later)) / 10:
            axes.set_ylim(later.min() - margin, later.max() + margin)
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    title = f"the first {_MOST_CURVES} of {len(shown)}" if len(shown) > _MOST_CURVES else None
    names = [f" {_label(name)}" for name in shown[:_MOST_CURVES]]  # a legend skips a name that starts with _
    figure.legend(lines, names, loc="outside lower center", ncols=3, fontsize="small", frameon=False, title=title)
    return _png(figure)
