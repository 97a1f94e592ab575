"""What a recipe builds."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from gtricks.model import Chain
from gtricks.model.block import can_fuse
from gtricks.recipe import Recipe
from gtricks.train.learner import Learner
from gtricks.train.problem import Problem


def _outline(module: Any) -> Iterator[str]:
    """The steps of a module in order; those that are one kernel stand in brackets."""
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


def describe(recipe: Recipe) -> dict[str, Any]:
    """The resolved `recipe`, its `parameters` and its `stack` of layers. Named data is not read for this."""
    if (shapes := recipe.shapes()) is None:
        problem = Problem(recipe)
        shapes = problem.layout(problem.replicates[0].split).shapes
    learner = Learner(recipe, shapes)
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
    return {"recipe": recipe.table(), "parameters": learner.count_parameters(), "stack": stack}
