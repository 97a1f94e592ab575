"""The command line. All printing lives in this package, and each command imports torch only once it runs."""

import sys
from collections.abc import Callable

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
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run_command,
    "predict": predict_command,
    "ablate": ablate_command,
    "tune": tune_command,
    "compare": compare_command,
    "list": list_command,
    "show": show_command,
    "new": new_command,
    "check": check_command,
}
for name, command in _COMMANDS.items():
    app.command(name)(with_clean_stdout(command))


def main() -> None:
    try:
        app(prog_name="gtricks")
    except (InputError, TrainingError, OSError) as error:
        say(f"error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)
