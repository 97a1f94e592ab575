from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gtricks.cli.options import Device, Json, Plugins, Threads
from gtricks.cli.output import print_json, say, stderr


def predict_command(
    run: Annotated[Path, Argument(help="A run folder.")],
    data: Annotated[
        Path, Argument(metavar="INPUT", help="A molecule table, a graph folder, or the run's named data set.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .csv.gz, .parquet or .xlsx file.")],
    similarity: Annotated[
        bool, Option("--similarity", help="Add the nearest training molecule, and how alike it is.")
    ] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Where things are in this input, such as data.smiles=structure."),
    ] = None,
    device: Device = "auto",
    threads: Threads = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Predict for new molecules, graphs or nodes with the ensemble of a run's seeds."""
    from rich import progress as bars

    from gtricks.prediction import Ensemble, Input, write_blocks
    from gtricks.recipe.draft import parse_setting
    from gtricks.train.hardware import use_threads

    use_threads(threads)
    ensemble = Ensemble(run, device, plugins or ())
    given = Input(ensemble, data, dict(map(parse_setting, settings or ())))
    if not ensemble.complete:
        say(f"{run} did not finish training; using the {ensemble.count} models that it has", "yellow")
    report: dict[str, Any] = {"out": str(out), "rows": 0, "errors": 0, "models": ensemble.count}
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )

    def followed(bar: bars.Progress) -> Iterator[Any]:
        task = bar.add_task("reading", total=None)
        for block in given.blocks(similarity=similarity):
            yield block
            report["rows"] += len(block.frame)
            report["errors"] += block.errors
            bar.update(task, description=f"{report['rows']:,} rows", total=1, completed=block.progress)

    with bars.Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        write_blocks(followed(bar), out, given.files())
    failed = f"; {report['errors']:,} could not be read, and the last column says why" if report["errors"] else ""
    say(f"Wrote {report['rows']:,} rows to {out}{failed}", "yellow" if failed else None)
    if as_json:
        print_json(report)
