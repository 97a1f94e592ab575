"""What ablations and searches share: the data, the folder, the executor, and never training the same thing twice."""

import contextlib
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gtricks.data.dataset import Note
from gtricks.errors import InputError, as_message
from gtricks.recipe import Recipe
from gtricks.recipe.changes import changes_in_words
from gtricks.study.folder import Record, StudyFolder
from gtricks.study.inference import Estimate
from gtricks.train import Observer, Progress
from gtricks.train.executors import Executor, Workforce
from gtricks.train.groups import deal_groups
from gtricks.train.hardware import environment
from gtricks.train.jobs import Job, Outcome
from gtricks.train.problem import Problem, Replicate

Runs = Sequence[Progress | None]  # for each replicate; None where it failed


class StudyObserver(Observer):
    """Does nothing; a display overrides what it needs."""

    def opened(self, result: dict[str, Any], notes: Sequence[Note]) -> None: ...

    def advanced(self, done: float, message: str | None, failed: bool = False) -> None:
        """`done` is a fraction of the study."""


class Study:
    executor: Executor
    folder: StudyFolder

    def __init__(self, kind: str, recipe: Recipe, observer: StudyObserver) -> None:
        self.problem, self.observer = Problem(recipe, observer.preparing), observer
        self.result: dict[str, Any] = {"kind": kind}
        self.before: dict[str, Any] = {}  # the result that is being resumed
        self.sign = 1 if self.problem.task.metric.higher_is_better else -1
        self.use(recipe)

    def use(self, recipe: Recipe) -> None:
        """A variant becomes the study's own recipe."""
        self.problem = self.problem.variant(recipe)
        self.notes = [*self.problem.data.notes, *self.problem.check_labels()]
        self.groups = deal_groups(self.problem)

    @contextlib.contextmanager
    def opened(
        self, out: Path | str | None, resume: bool, workforce: Workforce, most: int, fixed: Mapping[str, Any]
    ) -> Iterator[None]:
        """`fixed` are settings that a resumed study must share. `most` trainings can go on at a time."""
        problem, recipe = self.problem, self.problem.recipe
        self.executor = workforce.executor(problem, self.observer, most)
        self.folder = folder = StudyFolder(out) if out else StudyFolder.fresh(f"{self.result['kind']}-{recipe.name}")
        self.result = {"study": str(folder.path), **self.result, **fixed} | {
            "status": "running",
            "name": recipe.name,
            "data": recipe.data_name,
            "targets": [target.name for target in problem.unfitted.targets],
            "metric": problem.task.metric_name,
            "sizes": problem.sizes(),
            "replicates": [replicate._asdict() for replicate in problem.replicates],
            "epochs": recipe.train.epochs,
            "recipe": recipe.table(defaults=False),
            **problem.digests(),
            **environment(workforce.here, self.executor.threads),
        }
        with folder.locked():
            if resume and folder.exists():
                self.before = folder.result()
                self._check_resumable(["kind", *fixed])
                self.result = self.before | self.result
            else:
                folder.check_free()
            folder.write_result(self.result)
            self.observer.opened(self.result, self.notes)
            try:
                with self.executor:
                    yield
            except BaseException as error:
                self.result["status"] = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
                raise
            finally:
                folder.write_result(self.result)

    def _check_resumable(self, keys: list[str]) -> None:
        def settled(result: dict[str, Any]) -> dict[str, Any]:
            table: dict[str, Any] = result["recipe"] | {"requires": None}
            table["train"] = table["train"] | {"seeds": None}
            return table | {key: result.get(key) for key in keys}

        changed = changes_in_words(settled(self.before), settled(self.result))
        changed += ["the data differs"] * (self.before["data_hash"] != self.result["data_hash"])
        if changed:
            raise InputError(f"cannot resume {self.folder.path}: {'; '.join(changed)}")

    def finished(self, recipe: Recipe, replicate: Replicate) -> Progress | None:
        record = self.folder.record(recipe, replicate)
        return record.progress if record and record.progress.finished else None

    def submit(self, recipe: Recipe, replicate: Replicate, **details: Any) -> Job:
        folder = self.folder.add_variant(recipe) / replicate.name
        job = replace(Job(recipe, replicate, folder, groups=self.groups[replicate.split]), **details)
        self.executor.submit(job)
        return job

    def outcomes(self) -> Iterator[tuple[Job, Outcome]]:
        """Each is on disk before it is seen."""
        for job, outcome in self.executor.outcomes():
            if outcome.progress.finished or outcome.error:
                self.folder.keep(job.recipe, job.replicate, Record(progress=outcome.progress, error=reason(outcome)))
            yield job, outcome
        if self.executor.stopped():
            raise KeyboardInterrupt

    def train(self, recipes: Mapping[str, Recipe], replicates: Sequence[Replicate], *, test: bool) -> dict[str, Runs]:
        """Every recipe on every replicate. Failures go into the result."""
        names: dict[Job, str] = {}
        distinct = {self.folder.variant(recipe): name for name, recipe in recipes.items()}.values()
        for replicate in replicates:
            for name in distinct:
                if self.finished(recipes[name], replicate) is None:
                    names[self.submit(recipes[name], replicate, test=test)] = name
        total, self.result["failed"] = len(distinct) * len(replicates), []
        self.observer.advanced(1 - len(names) / total, None)
        for done, (job, outcome) in enumerate(self.outcomes(), total - len(names) + 1):
            place = f"{done}/{total} {names[job]}, {job.replicate.name}"
            if error := reason(outcome):
                self.result["failed"].append({"variant": names[job], **job.replicate._asdict(), "error": error})
                self.observer.advanced(done / total, f"{place} failed: {error}", failed=True)
            elif outcome.progress.finished:
                self.observer.advanced(done / total, f"{place}: val {outcome.progress.val:.4f}")
        return {name: [self.finished(recipe, each) for each in replicates] for name, recipe in recipes.items()}

    def estimate(self, terms: Sequence[tuple[float, Runs]]) -> Estimate | None:
        """Of a weighted sum of validation scores, so that more is better, over the replicates that have them all."""
        samples = [sum(self.sign * weight * np.array(_samples(run)) for weight, run in row) for row in complete(terms)]
        return Estimate.of(samples) if samples else None


def _samples(run: Progress) -> list[float]:
    """The plain score, where the validation rows are too few for groups."""
    return run.samples or [run.val or 0]


def complete(terms: Sequence[tuple[float, Runs]]) -> list[list[tuple[float, Progress]]]:
    """For each replicate that every term has."""
    rows = zip(*([(weight, run) for run in runs] for weight, runs in terms), strict=True)
    kept = ([(weight, run) for weight, run in row if run] for row in rows)
    return [row for row in kept if len(row) == len(terms)]


def crossed_score(runs: Runs) -> float | None:
    """The mean validation score that the choice of epoch does not flatter."""
    scores = [statistics.fmean(_samples(run)) for run in runs if run]
    return statistics.fmean(scores) if scores else None


def reason(outcome: Outcome) -> str | None:
    return None if outcome.error is None else str(as_message(outcome.error))
