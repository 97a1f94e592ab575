import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from gtricks import registry
from gtricks.cli.options import Data, Json, Seeds, Settings, Targets, With, Without
from gtricks.cli.output import print_json, print_table, stdout
from gtricks.errors import InputError, suggestion

if TYPE_CHECKING:
    from gtricks.recipe import Recipe

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def show_command(
    name: Annotated[str, Argument(help="A trick, backbone or data set, or a recipe's path or name.")],
    settings: Settings = None,
    with_tricks: With = None,
    without_tricks: Without = None,
    data: Data = None,
    targets: Targets = None,
    seeds: Seeds = None,
    as_json: Json = False,
) -> None:
    """Show a plugin's card, or a recipe resolved, with its layers and parameter count."""
    plugins = {each: kind for kind in reversed(registry.KINDS) for each in registry.names(kind)}
    if name in plugins and not Path(name).is_file():
        if settings or with_tricks or without_tricks or data or targets or seeds is not None:
            raise InputError(f"{name} is a {plugins[name]}, and these options change a recipe")
        _show_card(plugins[name], name, as_json)
        return
    known = [*plugins, *registry.shipped_recipes()]
    if name not in known and not Path(name).suffix and not Path(name).is_file() and "/" not in name:
        raise InputError(f"there is no plugin, recipe or file named {name}; {suggestion(name, known)}")
    from gtricks.recipe import Overrides, load_recipe

    _show_recipe(
        load_recipe(
            name, Overrides(settings or (), with_tricks or (), without_tricks or (), data, seeds, targets or ())
        ),
        as_json,
    )


def _allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_allowed(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"]))
    return " ".join(
        [schema.get("type", ""), *(f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if key in schema)]
    )


def _show_card(kind: registry.Kind, name: str, as_json: bool) -> None:
    plugin = registry.load(kind, name)
    entry = next(entry for entry in registry.plugin_entries(kind) if entry.name == name)
    options = [
        {
            "name": key,
            "default": schema.get("default"),
            "allowed": _allowed(schema),
            "description": schema.get("description", ""),
        }
        for key, schema in plugin.model_json_schema()["properties"].items()
    ]
    text = inspect.cleandoc(plugin.__doc__ or "")
    if as_json:
        print_json({**entry._asdict(), "card": text, "options": options})
        return
    stdout.print(f"{name}: a {kind} of the package {entry.package}", style="bold")
    stdout.print(f"\n{text}\n", soft_wrap=True)
    if entry.hooks:
        stdout.print(f"Hooks: {', '.join(entry.hooks)}\n")
    if options:
        rows = [
            {**each, "default": "unset" if each["default"] is None else str(each["default"]).lower()}.values()
            for each in options
        ]
        print_table(("option", "default", "allowed", "meaning"), map(list, rows))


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
