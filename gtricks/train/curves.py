"""Learning curves as a picture."""

from collections.abc import Sequence
from pathlib import Path

from gtricks.files import atomic
from gtricks.train.progress import Progress


def save_curves(path: Path, title: str, metric: str, seeds: Sequence[Progress]) -> None:
    from matplotlib.figure import Figure  # slow to import, and needed last
    from matplotlib.ticker import FormatStrFormatter, MaxNLocator

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, field, label in zip(
        figure.subplots(1, 2), ("loss", "val"), ("training loss", f"validation {metric}"), strict=True
    ):
        curves = [[getattr(epoch, field) for epoch in progress.history] for progress in seeds]
        for progress, values in zip(seeds, curves, strict=True):
            best = [progress.best_epoch - 1]
            axes.plot(
                range(1, len(values) + 1),
                values,
                "o-",
                markevery=best,
                linewidth=1.2,
                label=f"seed {progress.seed}" + f", split {progress.split}" * any(each.split for each in seeds),
            )
        if 0 < min(map(min, curves)) < max(map(max, curves)) / 10:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.set(xlabel="epoch (dot: best on validation)", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3, which="both")
    if 1 < len(seeds) <= 10:
        axes.legend(fontsize="small")
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110)
