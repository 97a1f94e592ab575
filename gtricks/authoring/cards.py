"""A plugin's card, from its source."""

import inspect
from typing import Any

from gtricks.registry import Kind, Registry

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def _allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_allowed(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"]))
    return " ".join(
        [schema.get("type", ""), *(f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if key in schema)]
    )


def card(registry: Registry, kind: Kind, name: str) -> dict[str, Any]:
    found, plugin = registry.load(kind, name)
    options = [
        {
            "name": key,
            "default": schema.get("default"),
            "allowed": _allowed(schema),
            "description": schema.get("description", ""),
        }
        for key, schema in found.model_json_schema()["properties"].items()
    ]
    text = inspect.cleandoc(found.__doc__ or "")
    entry = (
        registry.describe(kind, plugin)._asdict()
        if name in registry.names(kind)
        else {"name": name, "kind": kind, "package": plugin.package, "hooks": ()}
    )
    return {**entry, "summary": text.partition("\n")[0], "card": text, "options": options}


def option_rows(shown: dict[str, Any]) -> list[list[str]]:
    """Name, default, allowed values and meaning."""
    return [
        [
            each["name"],
            "unset" if each["default"] is None else str(each["default"]).lower(),
            each["allowed"],
            " ".join(each["description"].split()),
        ]
        for each in shown["options"]
    ]
