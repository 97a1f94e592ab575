"""Trials, each trained in stages so that a poor one can be given up early."""

import math
import statistics
import time
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from gtricks.errors import InputError
from gtricks.recipe import Recipe
from gtricks.study.folder import Record, fingerprint
from gtricks.study.sampler import Sampler
from gtricks.study.space import Point, Space
from gtricks.study.study import Study, reason
from gtricks.study.variants import count_parameters, resized
from gtricks.train import Progress
from gtricks.train.jobs import Job, Outcome

_PAUSES = (1 / 3, 2 / 3)  # of the first replicate's epochs
_MOST_ATTEMPTS = 100  # at drawing a trial that builds and is new


class Trial(BaseModel):
    number: int
    state: Literal["running", "done", "pruned", "failed"] = "running"
    val: float | None = None
    parameters: int
    threads: int
    seconds: float = 0
    changes: Point  # from the recipe
    point: Point  # as drawn
    stages: list[float] = []  # the validation score after each
    error: str | None = None


@dataclass(frozen=True)
class Budget:
    trials: float
    seconds: float
    parameters: int | None


class Search:
    def __init__(self, study: Study, space: Space, budget: Budget) -> None:
        self.study, self.space, self.budget, self._sampler = study, space, budget, Sampler(space)
        self.trials: list[Trial] = []
        self.recipes: list[Recipe] = []
        self._asked: list[Any] = []
        self._running: dict[Job, Trial] = {}
        self._started = time.monotonic()
        self._exhausted = False

    def build(self, point: Point) -> Recipe:
        """Narrowed, if it has too many parameters."""
        recipe, problem, most = self.space.recipe(point), self.study.problem, self.budget.parameters
        too_large = count_parameters(problem, recipe) > (most or math.inf)
        return resized(problem, recipe, most, at_most=True) if most and too_large else recipe

    def run(self) -> None:
        self._started = time.monotonic() - self.study.before.get("seconds", 0)
        for trial in map(Trial.model_validate, self.study.before.get("trials", ())):
            self._add(trial, self.build(trial.point), self._sampler.again(trial.point)[0])
            if trial.state == "running":
                trial.stages.clear()
            else:
                for stage, score in enumerate(trial.stages):
                    self._asked[-1].report(self.study.sign * score, stage)
                self._sampler.tell(self._asked[-1], trial.val and self.study.sign * trial.val)
        try:
            for trial in [trial for trial in self.trials if trial.state == "running"]:
                self._go_on(trial)
            self._fill()
            for job, outcome in self.study.outcomes():
                self._take(self._running.pop(job), job, outcome)
                self._fill()
        finally:
            self._save()

    def _left(self) -> float:
        return self.budget.seconds - (time.monotonic() - self._started)

    def _add(self, trial: Trial, recipe: Recipe, asked: Any) -> None:
        self.trials.append(trial)
        self.recipes.append(recipe)
        self._asked.append(asked)

    def _fill(self) -> None:
        while self.study.executor.has_room() and len(self.trials) < self.budget.trials and not self._exhausted:
            if self.trials and self._left() <= 0:
                return
            self._draw()

    def _draw(self) -> None:
        seen = set(map(fingerprint, self.recipes))
        for attempt in range(_MOST_ATTEMPTS):
            asked, point = self._sampler.ask(len(self.trials), attempt)
            try:
                recipe = self.build(point)
            except InputError:
                self._sampler.tell(asked, None)
                continue
            if fingerprint(recipe) in seen:
                self._sampler.forget(asked)
                continue
            trial = Trial(
                number=len(self.trials),
                parameters=count_parameters(self.study.problem, recipe),
                threads=self.study.executor.threads,
                changes=self.space.changes(point | {"backbone.hidden": recipe.backbone.hidden}),
                point=point,
            )
            self._add(trial, recipe, asked)
            self._go_on(trial)
            return
        self._exhausted = True

    def _stages(self, trial: Trial) -> list[tuple[int, float]]:
        """For each, a replicate and the epoch to pause at."""
        epochs = self.recipes[trial.number].train.epochs
        pauses = [(0, max(1, round(share * epochs))) for share in _PAUSES]
        return [*pauses, *((index, math.inf) for index in range(len(self.study.problem.replicates)))]

    def _go_on(self, trial: Trial) -> None:
        index, pause_at = self._stages(trial)[len(trial.stages)]
        recipe, replicate = self.recipes[trial.number], self.study.problem.replicates[index]
        if (finished := self.study.finished(recipe, replicate)) is not None:
            self._reached(trial, finished, pause_at)
        elif (seconds := self._left() if trial.number else math.inf) > 0:  # without the first there is no answer
            job = self.study.submit(recipe, replicate, test=False, pause_at=pause_at, seconds=seconds)
            self._running[job] = trial
        self._save()

    def _take(self, trial: Trial, job: Job, outcome: Outcome) -> None:
        if error := reason(outcome):
            trial.error = error
            self._end(trial, "failed")
        elif outcome.progress.finished or len(outcome.progress.history) >= job.pause_at:
            self._reached(trial, outcome.progress, job.pause_at)

    def _reached(self, trial: Trial, progress: Progress, pause_at: float) -> None:
        study, recipe, asked = self.study, self.recipes[trial.number], self._asked[trial.number]
        runs = [progress]
        if pause_at < math.inf:
            score = study.sign * max(study.sign * epoch.val for epoch in progress.history[: int(pause_at)])
        else:
            so_far = study.problem.replicates[: len(trial.stages) - len(_PAUSES) + 1]
            runs = [run for replicate in so_far if (run := study.finished(recipe, replicate))]
            score = statistics.fmean(run.val or 0 for run in runs)
        asked.report(study.sign * score, len(trial.stages))
        trial.stages.append(score)
        trial.seconds = sum(epoch.seconds for run in runs for epoch in run.history)
        if len(trial.stages) == len(self._stages(trial)):
            trial.val = score
            self._end(trial, "done")
        elif trial.number and asked.should_prune():
            if not progress.finished:
                study.folder.keep(recipe, study.problem.replicates[0], Record(progress=progress))
            self._end(trial, "pruned")
        else:
            self._go_on(trial)

    def _end(self, trial: Trial, state: Literal["done", "pruned", "failed"]) -> None:
        trial.state = state
        self._sampler.tell(self._asked[trial.number], trial.val and self.study.sign * trial.val)
        self._save()
        ended = sum(each.state != "running" for each in self.trials)
        done = max(ended / self.budget.trials, (time.monotonic() - self._started) / self.budget.seconds)
        what = f"failed: {trial.error}" if trial.error else f"{state}, val {trial.stages[-1]:.4f}"
        best = "".join(f"; the best is {each.val:.4f}" for each in self.ranked()[:1])
        self.study.observer.advanced(min(done, 1), f"trial {trial.number} {what}{best}", failed=state == "failed")

    def ranked(self) -> list[Trial]:
        done = (trial for trial in self.trials if trial.state == "done")
        return sorted(done, key=lambda trial: -self.study.sign * (trial.val or 0))

    def _save(self) -> None:
        self.study.result |= {
            "seconds": time.monotonic() - self._started,
            "trials": [trial.model_dump() for trial in self.trials],
        }
        self.study.folder.write_result(self.study.result)
