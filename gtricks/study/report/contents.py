"""The report of each kind of study, from its result alone."""

from collections.abc import Mapping
from typing import Any

from gtricks.study.report.parts import Column, Forest, Interval, Report, Table, decimals

Result = Mapping[str, Any]

_MODES = {
    "leave-one-out": "what the recipe loses without that trick, or gains with one that is tried",
    "add-one": "what the bare backbone gains with that trick alone",
    "all-subsets": "that trick's Shapley value: its mean gain over every order of adding the tricks",
}
_SIZE = Column("parameters", "parameters", ",d"), Column("epoch, s", "epoch_seconds", ".3g")
_INTERVAL = ("95% from", "low"), ("to", "high")


def _targets(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def _subtitle(result: Result) -> str:
    runs = len(result["replicates"])
    return (
        f"Target {_targets(result['targets'])}, scored by {result['metric']} on {result['sizes']['val']:,} validation "
        f"rows; {runs} run{'s' * (runs > 1)} of {result['epochs']} epochs for each variant."
    )


def _failures(result: Result) -> list[str]:
    return [f"{each['variant']}, {each['name']} failed: {each['error']}" for each in result.get("failed", ())]


def _settings(changes: Mapping[str, Any]) -> str:
    def word(key: str, value: Any) -> str:
        if key.startswith("tricks.") and key.count(".") == 1 and isinstance(value, bool):
            return f"{'with' if value else 'without'} {key.removeprefix('tricks.')}"
        return f"{key.removeprefix('tricks.')} = {'unset' if value is None else value}"

    return ", ".join(word(key, value) for key, value in changes.items())


def _advice(row: Result) -> str:
    if row["verdict"] != "unclear" or row["low"] is None:
        return ""
    if row["seeds_needed"]:
        return f"~{row['seeds_needed']} seeds"
    return "no effect" if row["low"] == row["high"] else "more rows"


def ablation_report(result: Result) -> Report:
    score = decimals(each["val"] for each in result["variants"])
    effects = [
        *(Column(heading, key, f"+{score}") for heading, key in (("effect", "effect"), *_INTERVAL)),
        Column("verdict", "verdict"),
        Column("to settle", "to_settle"),
        Column("test effect", "test_effect", f"+{score}"),
        Column("parameters", "parameters", "+,d"),
        Column("epoch, s", "epoch_seconds", "+.3f"),
        Column("note", "note"),
    ]
    tricks, pairs = (
        sorted(({**row, "to_settle": _advice(row)} for row in result[key]), key=lambda row: -(row["effect"] or 0))
        for key in ("tricks", "interactions")
    )
    scores = [Column(heading, heading.replace(" ", "_"), score) for heading in ("val", "best val", "test")]
    variants = [Column("variant", "name"), Column("runs", "runs", "d"), *scores, Column("width", "hidden", "d"), *_SIZE]
    tables = [
        Table("Tricks", [Column("trick", "name"), *effects], tricks),
        *[Table("Pairs", [Column("pair", "name"), *effects], pairs)] * bool(pairs),
        Table("Variants", variants, result["variants"]),
    ]
    notes = [
        f"An effect is {_MODES[result['mode']]}. A positive effect helps.",
        *["A pair's effect is what the two gain together beyond their own gains."] * bool(pairs),
        *["Each variant's width was chosen to match the recipe's parameters."] * result["match_parameters"],
        "An interval covers other seeds and other validation rows, with the same training rows and settings. Each half "
        "of the validation rows is scored at the epoch that the other half picked, unlike in a variant's best val.",
        f"Verdicts are corrected for asking about {len(tricks)} trick{'s' * (len(tricks) > 1)} at once, so one can be "
        "unclear though its interval leaves out 0.",
    ]
    intervals = [Interval(*(row[key] for key in ("name", "effect", "low", "high", "verdict"))) for row in tricks]
    return Report(
        f"Which tricks help {result['name']} on {result['data']}?",
        _subtitle(result),
        result["metric"],
        [table.without_empty_columns() for table in tables],
        Forest(f"effect on validation {result['metric']} (positive helps), with 95% interval", intervals),
        notes,
        _failures(result),
    )


def tuning_report(result: Result) -> Report:
    score, confirmed = decimals(each["val"] for each in result["trials"]), result["confirmed"]
    leaders, trials = (
        [{**row, "changes": _settings(row["changes"])} for row in result[key]] for key in ("leaders", "trials")
    )
    changes = Column("changes", "changes")
    best = [
        Column("trial", "name"),
        Column("val", "val", score),
        *[Column("fresh seeds", "crossed_val", score)] * confirmed,
        *(Column(heading, key, f"+{score}") for heading, key in (("gain", "gain"), *_INTERVAL)),
        *_SIZE,
        changes,
    ]
    every = [
        Column("trial", "number", "d"),
        Column("state", "state"),
        Column("val", "val", score),
        _SIZE[0],
        Column("seconds", "seconds", ".1f"),
        changes,
        Column("error", "error"),
    ]
    seeds = "fresh seeds" if confirmed else "the search's own seeds"
    notes = [
        f"best.toml is {leaders[0]['name']}. Running it gives val {result['metric']} {result['val']:{score}}.",
        f"A gain is over the start, on {seeds}. Each half of the validation rows is scored at the epoch that the other "
        "half picked.",
        "These trials were picked on the same validation rows, which flatters them. No test row was scored: run "
        "best.toml for that.",
    ]
    intervals = [Interval(*(row[key] for key in ("name", "gain", "low", "high"))) for row in leaders if row["number"]]
    return Report(
        f"Tuning {result['name']} on {result['data']}",
        _subtitle(result),
        result["metric"],
        [
            table.without_empty_columns()
            for table in (Table("The best", best, leaders), Table("All trials", every, trials))
        ],
        Forest(f"gain in validation {result['metric']} over the start, on {seeds}, with 95% interval", intervals),
        notes,
        _failures(result),
    )


def comparison_report(result: Result) -> Report:
    rows = [
        {
            **run,
            **{
                f"{part}_{key}": value
                for part in ("val", "test", "val_gain", "test_gain")
                for key, value in (run[part] or {}).items()
                if key != "std" or run["seeds"] > 1
            },
            "targets": _targets(run["targets"]),
            "changes": _settings(run["changes"]),
        }
        for run in result["runs"]
    ]
    score, name = decimals(row["val_mean"] for row in rows), Column("run", "name")
    scores = [
        name,
        *(Column(heading, key) for heading, key in (("data", "data"), ("target", "targets"), ("metric", "metric"))),
        Column("runs", "seeds", "d"),
        *(
            Column(heading, f"{part}_{key}", score)
            for part in ("val", "test")
            for heading, key in ((part, "mean"), ("sd", "std"))
        ),
        *_SIZE,
    ]
    gains = [
        Column(heading, f"{part}_gain_{key}", f"+{score}")
        for part in ("val", "test")
        for heading, key in ((f"{part} gain", "mean"), *_INTERVAL)
    ]
    tables = [
        Table("Runs", scores, rows),
        *[Table(f"Beside {rows[0]['name']}", [name, *gains, Column("changes", "changes")], rows[1:])] * (len(rows) > 1),
    ]
    metric = " or ".join(dict.fromkeys(row["metric"] for row in rows))
    intervals = [Interval(row["name"], row["val_mean"], row["val_low"], row["val_high"]) for row in rows]
    notes = [
        "A gain is paired by seed and split, and a positive one is better. Intervals cover other seeds only, on these "
        "same rows; gtricks ablate also counts the luck of the rows."
    ]
    return Report(
        "Runs side by side",
        "Scores at each seed's best validation epoch: the mean and standard deviation.",
        metric,
        [table.without_empty_columns() for table in tables],
        Forest(f"validation {metric}, with 95% interval over seeds", intervals, around_zero=False),
        notes,
        result["warnings"],
    )
