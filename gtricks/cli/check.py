from typing import Annotated

from typer import Argument, Option

from gtricks.cli.options import Json, Plugins
from gtricks.cli.output import print_json, stdout

_STYLES = {"passed": "green", "failed": "red"}


def check_command(
    name: Annotated[str, Argument(help="A trick.")],
    settings: Annotated[
        list[str] | None, Option("--set", metavar="OPTION=VALUE", help="Set one of the trick's options.")
    ] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Test a trick against the contract that the built-ins hold to. The exit status is 1 if a check fails."""
    from gtricks.authoring.verdicts import check_trick
    from gtricks.recipe.draft import parse_setting

    options = {key.removeprefix(f"tricks.{name}."): value for key, value in map(parse_setting, settings or ())}
    verdicts = check_trick(name, options, plugins=plugins or ())
    passed = all(verdict.result != "failed" for verdict in verdicts)
    if as_json:
        print_json({"trick": name, "passed": passed, "checks": [verdict._asdict() for verdict in verdicts]})
    else:
        for check, result, message in verdicts:
            stdout.print(
                f"{result:9}{check}{': ' * bool(message)}{message}", style=_STYLES.get(result, "yellow"), soft_wrap=True
            )
    raise SystemExit(0 if passed else 1)
