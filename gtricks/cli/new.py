import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gtricks.authoring.scaffold import new_trick
from gtricks.cli.options import Json
from gtricks.cli.output import print_json, say


def new_command(
    name: Annotated[str, Argument(help="The trick's name in recipes, such as pair_norm.")],
    hook: Annotated[str, Option(help="The hook to start from; or input, layer, loss or step.")] = "after_slot",
    out: Annotated[Path | None, Option(metavar="DIR", help="The package's folder; gtricks-NAME unless set.")] = None,
    as_json: Json = False,
) -> None:
    """Write a package with one working trick, its test and its entry point."""
    source = new_trick(name, hook, out)
    folder = source.parents[1]
    say(f"Wrote {folder}. Edit {source}, and then:")
    say(
        f"  pip install -e {shlex.quote(str(folder.absolute()))}\n  gtricks check {name}\n  gtricks run "
        f"gcn_plus --with {name}"
    )
    if as_json:
        print_json({"package": str(folder), "trick": str(source)})
