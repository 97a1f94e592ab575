import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from gtricks import registry
from gtricks.cli.options import Data, Json, Seeds, Settings, With, Without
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
    seeds: Seeds = None,
    as_json: Json = False,
) -> None:
    """Show a plugin's card, or a recipe resolved, with its layers and parameter count."""
    plugins = {each: kind for kind in reversed(registry.KINDS) for each in registry.names(kind)}
    if name in plugins and not Path(name).is_file():
        if settings or with_tricks or without_tricks or data or seeds is not None:
            raise InputError(f"{name} is a {plugins[name]}, and these options change a recipe")
        _show_card(plugins[name], name, as_json)
        return
    known = [*plugins, *registry.shipped_recipes()]
    if name not in known and not Path(name).suffix and not Path(name).is_file() and "/" not in name:
        raise InputError(f"there is no plugin, recipe or file named {name}; {suggestion(name, known)}")
    from gtricks.recipe import Overrides, load_recipe

    _show_recipe(
        load_recipe(name, Overrides(settings or (), with_tricks or (), without_tricks or (), data, seeds)), as_json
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


def _outline(module: Any) -> Iterator[str]:
    """The steps of a module in order; those that are one kernel stand in brackets."""
    from torch import nn

    from gtricks.model import Chain
    from gtricks.model.block import can_fuse

    if isinstance(module, Chain):
        for stage in module.stages():
            parts = [step for name in stage if name for step in _outline(module.get_submodule(name))]
            yield from [f"[{' + '.join(parts)}]"] if len(parts) > 1 and not stage.other else parts
    elif isinstance(module, nn.Linear):
        yield f"Linear({module.in_features}, {module.out_features})"
    elif isinstance(module, nn.ModuleDict):
        yield from (step for child in module.children() for step in _outline(child))
    else:
        inner = ", ".join(step for child in module.children() for step in _outline(child))
        yield type(module).__name__ + (f"({inner})" if inner else "") + ("" if can_fuse(module) else " (unfused)")


def _show_recipe(recipe: "Recipe", as_json: bool) -> None:
    from gtricks.train import Learner

    learner = Learner(recipe, recipe.data.shapes())
    network = learner.model.network
    parts: list[tuple[str, Any]] = [("encoder", network.encoder.children())]
    for number, (layer, wrappers) in enumerate(zip(network.body.layers, network.body.wrappers, strict=True), 1):
        parts += [(f"layer {number}", [wrappers, layer.before, layer.conv, layer.node, layer.closing])]
        parts += [(f"layer {number} edges", [layer.edge])] if layer.edge is not None else []
    stack: list[dict[str, Any]] = []
    for place, modules in [*parts, ("head", filter(None, [network.body.readout, network.head]))]:
        modules = list(modules)
        size = sum(parameter.numel() for module in modules for parameter in module.parameters())
        stack.append(
            {"place": place, "steps": [step for module in modules for step in _outline(module)], "parameters": size}
        )
    if as_json:
        print_json({"recipe": recipe.table(), "parameters": learner.count_parameters(), "stack": stack})
        return
    stdout.print(recipe.toml(), soft_wrap=True)
    alike: dict[tuple[Any, ...], list[str]] = {}
    for each in stack:
        alike.setdefault((" > ".join(each["steps"]), each["parameters"], "edges" in each["place"]), []).append(
            each["place"]
        )
    rows = [
        (places[0] if len(places) == 1 else f"{places[0]} (x{len(places)})", f"{size:,}", steps)
        for (steps, size, _), places in alike.items()
    ]
    print_table(("place", "parameters", "steps ([a + b] is one kernel on the CPU)"), rows)
    stdout.print(f"\n{learner.count_parameters():,} parameters", style="bold")
