"""Runs side by side. It needs neither their data nor their plugins."""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gtricks.errors import InputError
from gtricks.recipe.changes import differences
from gtricks.study.folder import StudyFolder
from gtricks.study.inference import Estimate
from gtricks.study.report import comparison_report, save_report
from gtricks.study.study import Runs
from gtricks.train import Progress, RunFolder
from gtricks.train.metrics import higher_is_better


class _Run:
    def __init__(self, path: Path) -> None:
        if StudyFolder(path).exists():
            raise InputError(f"{path} is a study, with a report of its own; compare takes the folders that run writes")
        self.folder, self.name = RunFolder(path), str(path)
        self.result = self.folder.result()
        self.table = self.folder.parsed(path / "recipe.toml", lambda text: tomllib.loads(text.decode()))
        self.seeds = {(each["seed"], each["split"]): each for each in self.result["seeds"]}
        if not self.seeds:
            raise InputError(f"{path} has no finished seed; go on with it by gtricks run --resume, or leave it out")

    def mismatch(self, first: "_Run") -> str | None:
        """Why its scores cannot be held against that run's."""
        one, other = self.result, first.result
        if one["data_hash"] != other["data_hash"]:
            if "split_hash" not in one or "split_hash" not in other:
                return "in data or split"
            same_rows = one["label_hash"] == other["label_hash"]
            return "in split" if same_rows and one["split_hash"] != other["split_hash"] else "in data"
        if one["metric"] != other["metric"]:
            return "in metric"
        if self.table.get("links", {}).get("negatives") != first.table.get("links", {}).get("negatives"):
            return "in links.negatives"
        splits = [sorted({split for _, split in run.seeds}) for run in (self, first)]
        return None if splits[0] == splits[1] else f"in split: it used {splits[0]}, not {splits[1]}"

    def _difference(self, first: "_Run", part: str) -> dict[str, Any] | None:
        sign = 1 if higher_is_better(self.result["metric"]) else -1
        pairs = [(self.seeds[key][part], first.seeds[key][part]) for key in self.seeds if key in first.seeds]
        return _summary([sign * (own - other) for own, other in pairs if own is not None and other is not None])

    def row(self, first: "_Run") -> dict[str, Any]:
        data, comparable = self.table["data"], self is not first and not self.mismatch(first)
        ignored = {"data": None, "requires": None, "search": None}
        return {
            "name": self.name,
            "data": data.get("name") or Path(data.get("path", "your data")).name,
            "targets": [target.name for target in self.folder.layout(next(iter(self.seeds))[1]).targets],
            **{key: self.result[key] for key in ("metric", "parameters", "status")},
            "seeds": len(self.seeds),
            **{
                part: _summary([each[part] for each in self.seeds.values() if each[part] is not None])
                for part in ("val", "test")
            },
            **{f"{part}_gain": self._difference(first, part) if comparable else None for part in ("val", "test")},
            "epoch_seconds": sum(each["epoch_seconds"] for each in self.seeds.values()) / len(self.seeds),
            "changes": _changes(first.table | ignored, self.table | ignored),
        }

    def curves(self) -> Runs:
        return [
            Progress(seed=each["seed"], split=each["split"], history=self.folder.replicate(each["name"]).epochs())
            for each in self.result["replicates"]
            if (each["seed"], each["split"]) in self.seeds
        ]


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A trick that is off is False, and one that is newly on is True."""
    tricks = old.get("tricks", {}), new.get("tricks", {})
    switched = {f"tricks.{name}": name in tricks[1] for name in sorted(tricks[0].keys() ^ tricks[1].keys())}
    return {key: switched.get(key, value) for key, (_, value) in differences(old, new).items()}


def _summary(scores: list[float]) -> dict[str, Any] | None:
    if not scores:
        return None
    estimate = Estimate.of([[score] for score in scores])
    low, high = estimate.interval()
    return {"mean": estimate.mean, "std": estimate.between_replicates**0.5, "low": low, "high": high}


def _warnings(runs: list[_Run]) -> Iterator[str]:
    for run in runs:
        if mismatch := run.mismatch(runs[0]):
            yield f"{run.name} differs from {runs[0].name} {mismatch}, so their scores cannot be compared"
        if run.result["status"] != "done":
            yield f"{run.name} has finished only {len(run.seeds)} of its {len(run.result['replicates'])} seeds"


def compare(runs: Sequence[Path | str], out: Path | str | None = None) -> dict[str, Any]:
    """Each run's scores and, where data and split agree, its gain over the first: what `study.json` holds."""
    if isinstance(runs, str | Path) or not runs:
        raise InputError("compare takes a list of run folders")
    StudyFolder.check_choice(out, resume=False)
    given = [_Run(path) for path in dict.fromkeys(map(Path, runs))]
    if len({run.folder.path.name for run in given}) == len(given):
        for run in given:
            run.name = run.folder.path.name or run.name
    rows, curves = [run.row(given[0]) for run in given], {run.name: run.curves() for run in given}
    folder = StudyFolder(out) if out else StudyFolder.fresh("compare")
    result = {"study": str(folder.path), "kind": "compare", "status": "done", "metric": given[0].result["metric"]}
    result |= {"runs": rows, "warnings": list(_warnings(given))}
    with folder.locked():
        folder.check_free()
        save_report(folder.path, comparison_report(result), curves)
        folder.write_result(result)
    return result
