from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from gtricks import registry
from gtricks.authoring.cards import card, option_rows
from gtricks.cli.options import Data, Json, Plugins, Seeds, Settings, Targets, With, Without, chosen_recipe
from gtricks.cli.output import print_json, print_table, stdout
from gtricks.errors import InputError, suggestion

if TYPE_CHECKING:
    from gtricks.recipe import Recipe


def show_command(
    name: Annotated[str, Argument(help="A trick, backbone or data set, or a recipe's path or name.")],
    settings: Settings = None,
    with_tricks: With = None,
    without_tricks: Without = None,
    data: Data = None,
    targets: Targets = None,
    seeds: Seeds = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Show a plugin's card, or a recipe resolved, with its layers and parameter count."""
    known = registry.Registry(plugins or ())
    kinds = {each: kind for kind in reversed(registry.KINDS) for each in known.names(kind)}
    recipes = registry.shipped_recipes()
    if Path(name).is_file() or name in recipes or Path(name).suffix or "/" in name:
        _show_recipe(chosen_recipe(name, settings, with_tricks, without_tricks, data, seeds, targets, plugins), as_json)
        return
    try:
        shown = card(known, kinds.get(name, "backbone"), name)  # a family of backbones may know the name
    except InputError as error:
        if name in kinds or "there is no" not in str(error):
            raise
        raise InputError(
            f"there is no plugin, recipe or file named {name}; {suggestion(name, [*kinds, *recipes])}"
        ) from error
    if settings or with_tricks or without_tricks or data or targets or seeds is not None:
        raise InputError(f"{name} is a {shown['kind']}, and these options change a recipe")
    if as_json:
        print_json(shown)
    else:
        _show_card(shown)


def _show_card(shown: dict[str, Any]) -> None:
    stdout.print(f"{shown['name']}: a {shown['kind']} of {shown['package']}", style="bold")
    stdout.print(f"\n{shown['card']}\n", soft_wrap=True)
    if shown["hooks"]:
        stdout.print(f"Hooks: {', '.join(shown['hooks'])}\n")
    if shown["options"]:
        print_table(("option", "default", "allowed", "meaning"), option_rows(shown))


def _show_recipe(recipe: "Recipe", as_json: bool) -> None:
    from gtricks.train.description import describe

    described = describe(recipe)
    if as_json:
        print_json(described)
        return
    stdout.print(recipe.toml(), soft_wrap=True)
    alike: dict[tuple[Any, ...], list[str]] = {}
    for each in described["stack"]:
        alike.setdefault((" > ".join(each["steps"]), each["parameters"], "edges" in each["place"]), []).append(
            each["place"]
        )
    rows = [
        (places[0] if len(places) == 1 else f"{places[0]} (x{len(places)})", f"{size:,}", steps)
        for (steps, size, _), places in alike.items()
    ]
    print_table(("place", "parameters", "steps ([a + b] is one kernel on the CPU)"), rows)
    stdout.print(f"\n{described['parameters']:,} parameters", style="bold")
