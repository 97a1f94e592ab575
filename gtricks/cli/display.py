"""The live view of a run. Where stderr is no terminal, it is a line every few seconds."""

import time
from collections.abc import Sequence
from typing import Any, Self

from rich import progress as bars

from gtricks.cli.output import say, stderr
from gtricks.recipe import Recipe
from gtricks.train import Observer, Progress

_SECONDS_BETWEEN_LINES = 2.0


class _Bars(bars.Progress):
    def get_renderables(self) -> Any:
        yield from super().get_renderables()
        yield from (task.fields["scores"] for task in self.tasks if task.fields["scores"])


class Display(Observer):
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.folder: str | None = None
        self._metric, self._printed_at = "", 0.0
        self._bars = _Bars(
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
        self._task = self._bars.add_task("starting", total=None, scores="")

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def preparing(self, what: str) -> None:
        self._bars.update(self._task, description=what)

    def starting(self, result: dict[str, Any], notes: Sequence[str]) -> None:
        recipe, hardware, shapes = self.recipe, result["hardware"], result["shapes"]
        self.folder, self._metric = result["run"], result["metric"]
        sizes = ", ".join(f"{count:,} {part}" for part, count in result["sizes"].items())
        say(f"data    {recipe.data_name}: {shapes['task']} on {shapes['level']}s, scored by {self._metric}; {sizes}")
        size = f"{recipe.backbone.layers} x {recipe.backbone.hidden}"
        say(f"model   {recipe.backbone_name}, {size}, {result['parameters']:,} parameters")
        say(f"tricks  {', '.join(recipe.tricks) or 'none'}")
        say(
            f"device  {hardware['device']}"
            + (f", threads: {hardware['threads']}" if hardware["device"] == "cpu" else "")
        )
        for note in notes:
            say(f"note    {note}", "yellow")
        self.preparing("first steps (kernels compile on first use)")

    def _place(self, progress: Progress, epoch: int) -> str:
        train = self.recipe.train
        seed = f"seed {train.seeds.index(progress.seed) + 1}/{len(train.seeds)}, " if len(train.seeds) > 1 else ""
        return f"{seed}epoch {epoch}/{train.epochs}"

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
        self._bars.update(
            self._task,
            description=self._place(progress, epochs + 1),
            total=len(train.seeds) * train.epochs,
            completed=train.seeds.index(progress.seed) * train.epochs
            + epochs
            + progress.steps_in_epoch / steps_per_epoch,
            scores=self._scores(progress),
        )

    def validated(self, progress: Progress) -> None:
        last = len(progress.history) == self.recipe.train.epochs
        if not stderr.is_terminal and (last or time.monotonic() - self._printed_at > _SECONDS_BETWEEN_LINES):
            self._printed_at = time.monotonic()
            say(f"{self._place(progress, len(progress.history))}  {self._scores(progress)}")
