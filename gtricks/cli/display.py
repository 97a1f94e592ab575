"""The live view of a run. Where stderr is no terminal, it is a line every few seconds."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

from rich import progress as bars

from gtricks.cli.output import say, stderr
from gtricks.data.dataset import Note
from gtricks.recipe import Recipe
from gtricks.train import Observer, Progress

_SECONDS_BETWEEN_LINES = 2.0
_MOST_NOTES = 20  # under one heading
_WARNINGS = ("left out", "conflict", "overlap", "not used", "note")


def _line(heading: str, text: str, style: str | None = None) -> None:
    say(f"{heading:9}{text}", style)


class _Bars(bars.Progress):
    def get_renderables(self) -> Any:
        yield from super().get_renderables()
        yield from (task.fields["scores"] for task in self.tasks if task.fields["scores"])


def live_bars() -> bars.Progress:
    return _Bars(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("left"),
        bars.TimeRemainingColumn(),
        console=stderr,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not stderr.is_terminal,
    )


def print_notes(notes: Sequence[Note], where_the_rest_is: str) -> None:
    shown = Counter[str]()
    for heading, text in notes:
        shown[heading] += 1
        if shown[heading] <= _MOST_NOTES:
            _line(heading, text, "yellow" if heading in _WARNINGS else None)
    for heading, count in shown.items():
        if count > _MOST_NOTES:
            _line(heading, f"{count - _MOST_NOTES:,} more{where_the_rest_is}", "yellow")


class Display(Observer):
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.folder: str | None = None
        self._replicates: list[tuple[int, int]] = []
        self._metric, self._printed_at = "", 0.0
        self._bars, self._epochs = live_bars(), dict[int, float]()
        self._task = self._bars.add_task("starting", total=None, scores="")

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def preparing(self, what: str) -> None:
        self._bars.update(self._task, description=what)

    def starting(self, result: dict[str, Any], notes: Sequence[Note]) -> None:
        recipe, hardware = self.recipe, result["hardware"]
        self.folder, self._metric = result["run"], result["metric"]
        self._replicates = [(each["seed"], each["split"]) for each in result["replicates"]]
        print_notes(notes, f", all listed in {self.folder}/summary.txt")
        sizes = ", ".join(f"{count:,} {part}" for part, count in result["sizes"].items())
        _line(
            "task",
            f"{result['task']} on the {result['level']}s of {recipe.data_name}, scored by {self._metric}; {sizes}",
        )
        size = f"{recipe.backbone.layers} x {recipe.backbone.hidden}"
        _line("model", f"{recipe.backbone_name}, {size}, {result['parameters']:,} parameters")
        _line("tricks", ", ".join(recipe.tricks) or "none")
        _line("device", f"cpu, threads: {hardware['threads']}" if hardware["device"] == "cpu" else hardware["device"])
        self.preparing("first steps (kernels compile on first use)")

    def _number(self, progress: Progress) -> int:
        return self._replicates.index((progress.seed, progress.split))

    def _place(self, progress: Progress, epoch: int) -> str:
        run = f"run {self._number(progress) + 1}/{len(self._replicates)}, " if len(self._replicates) > 1 else ""
        return f"{run}epoch {epoch}/{self.recipe.train.epochs}"

    def _scores(self, progress: Progress) -> str:
        loss = (
            progress.loss_in_epoch / progress.steps_in_epoch if progress.steps_in_epoch else progress.history[-1].loss
        )
        if not progress.history:
            return f"loss {loss:.4f}"
        best = f"best {progress.best_val:.4f} (epoch {progress.best_epoch})"
        return f"loss {loss:.4f}  val {self._metric} {progress.history[-1].val:.4f}  {best}"

    def stepped(self, progress: Progress, steps_per_epoch: int) -> None:
        train, epochs = self.recipe.train, len(progress.history)
        self._epochs[self._number(progress)] = epochs + progress.steps_in_epoch / steps_per_epoch
        self._bars.update(
            self._task,
            description=self._place(progress, epochs + 1),
            total=len(self._replicates) * train.epochs,
            completed=sum(self._epochs.values()),
            scores=self._scores(progress),
        )

    def validated(self, progress: Progress) -> None:
        last = len(progress.history) == self.recipe.train.epochs
        if not stderr.is_terminal and (last or time.monotonic() - self._printed_at > _SECONDS_BETWEEN_LINES):
            self._printed_at = time.monotonic()
            say(f"{self._place(progress, len(progress.history))}  {self._scores(progress)}")
