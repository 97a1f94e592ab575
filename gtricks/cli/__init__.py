"""The command line. All printing lives in this package, and each command imports torch only once it runs."""

import sys

import typer

from gtricks.cli.ablate import ablate_command
from gtricks.cli.check import check_command
from gtricks.cli.compare import compare_command
from gtricks.cli.listing import list_command
from gtricks.cli.new import new_command
from gtricks.cli.output import say, with_clean_stdout
from gtricks.cli.predict import predict_command
from gtricks.cli.run import run_command
from gtricks.cli.show import show_command
from gtricks.cli.tune import tune_command
from gtricks.errors import InputError, TrainingError

app = typer.Typer(
    help="Train graph neural networks with a stack of tricks. Try: gtricks run gatedgcn_plus",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(with_clean_stdout(run_command))
app.command("predict")(with_clean_stdout(predict_command))
app.command("ablate")(with_clean_stdout(ablate_command))
app.command("tune")(with_clean_stdout(tune_command))
app.command("compare")(with_clean_stdout(compare_command))
app.command("list")(with_clean_stdout(list_command))
app.command("show")(with_clean_stdout(show_command))
app.command("new")(with_clean_stdout(new_command))
app.command("check")(with_clean_stdout(check_command))


def main() -> None:
    try:
        app(prog_name="gtricks")
    except (InputError, TrainingError, OSError) as error:
        say(f"error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)
