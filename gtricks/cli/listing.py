from typing import Annotated

from typer import Argument

from gtricks import registry
from gtricks.cli.options import Json, Plugins
from gtricks.cli.output import print_json, print_table, say, stdout


def list_command(
    kind: Annotated[str | None, Argument(help="tricks, backbones, datasets or recipes; all if left out.")] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """List the installed tricks, backbones, data sets and recipes."""
    groups = {each: registry.installed(each, plugins or ()) for each in (registry.GROUPS if kind is None else [kind])}
    if as_json:
        print_json([entry._asdict() for entries in groups.values() for entry in entries])
        return
    for title, entries in groups.items():
        if title == "tricks":
            rows = [(entry.name, entry.summary, ", ".join(entry.hooks), entry.package) for entry in entries]
            print_table(("name", "summary", "hooks", "package"), rows, title)
        else:
            print_table(
                ("name", "summary", "package"), [(entry.name, entry.summary, entry.package) for entry in entries], title
            )
        for entry in entries:
            if entry.problem:
                say(f"{entry.name} of {entry.package} cannot be used: {entry.problem}", "red")
        stdout.print()
