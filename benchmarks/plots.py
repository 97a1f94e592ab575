"""The pictures of docs/speed.md."""

from itertools import accumulate

from timing import DOCS


def _axes():
    from matplotlib.figure import Figure

    axes = Figure((6.4, 3.6), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def speed_ups(gains):
    axes = _axes()
    axes.bar_label(axes.barh(list(gains), list(gains.values())), fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel("Epochs a second, as a multiple of plain PyTorch Geometric's")
    axes.figure.savefig(DOCS / "speed.png", dpi=110)


def errors_over_time(curves):
    """Each curve has the seconds and the error of each epoch."""
    axes = _axes()
    for name, history in curves.items():
        times, errors = zip(*history, strict=True)
        axes.plot(list(accumulate(times)), list(accumulate(errors, min)), label=name)
    axes.set(xscale="log", ylim=(0, 0.6), xlabel="Seconds of training", ylabel="Best validation MAE so far")
    axes.figure.legend(loc="outside lower center", frameon=False, fontsize="small")
    axes.figure.savefig(DOCS / "accuracy.png", dpi=110)
