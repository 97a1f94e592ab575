"""Whether a training will fit, told before it starts.

The estimate counts what a step keeps for its backward pass, or what evaluation holds, whichever is more. It is meant
to err low, because a wrong refusal cannot be argued with. Data that is mapped from the cache does not count.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import nn

from gtricks.data import Batch
from gtricks.errors import InputError
from gtricks.model import Chain
from gtricks.model.chain import Stage
from gtricks.model.layerwise import FLOATS_IN_A_BLOCK, is_large
from gtricks.recipe import Recipe, load_trick, with_options
from gtricks.registry import Registry
from gtricks.train.learner import Learner
from gtricks.train.problem import Problem

_COPIES_OF_A_WEIGHT = 5  # itself, its gradient, two moments, and the best so far
_INDEX = 6  # floats for each edge: its order by source, and a weight or two
_PAIR = 16  # floats for each pair of nodes that is scored
_MOST_HALVINGS = 12


def available(device: torch.device) -> float:
    """In bytes."""
    if stated := os.environ.get("GTRICKS_MEMORY"):
        try:
            return float(stated) * 1e9
        except ValueError:
            raise InputError(f"GTRICKS_MEMORY is {stated!r}; it should be a number of gigabytes") from None
    if device.type != "cpu":
        return float(torch.cuda.mem_get_info(device)[0])
    limit = math.inf
    with contextlib.suppress(OSError, ValueError):  # a container's, which psutil does not see
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
    return min(limit, psutil.virtual_memory().available)


def _keeps_its_own(stage: Stage) -> bool:
    """A lone activation is kept in place of the product before it."""
    return not stage.linear and stage.other != "skip" and stage != Stage(activation=stage.activation)


def _kept(module: Any, width: int) -> int:
    """Floats for each row."""
    parts = list(module.modules()) if module else []
    stages = (stage for part in parts if isinstance(part, Chain) for stage in part.stages())
    products = sum(part.out_features for part in parts if isinstance(part, nn.Linear))
    return products + width * sum(_keeps_its_own(stage) for stage in stages)


def _step(learner: Learner, recipe: Recipe, batch: Batch) -> int:
    """In floats."""
    network, backbone, width = learner.model.network, recipe.backbone, recipe.backbone.hidden
    has_edge_state = bool(network.encoder.edges)
    per_edge = backbone.floats_per_edge(has_edge_state) + 2 * width * (not batch.y.is_cpu)
    floats = batch.num_nodes * (network.encoder.width + 2 * width)
    floats += len(batch.edges) * (_INDEX + 3 * backbone.edge_state_width() * has_edge_state)
    for layer, edges in zip(network.body.layers, batch.hops or [batch.edges] * backbone.layers, strict=True):
        read = edges.num_nodes if backbone.takes_hops else edges.num_sources
        floats += read * _kept(layer.conv, width) + edges.num_nodes * max(width, _kept(layer.node, width))
        floats += len(edges) * (per_edge + _kept(layer.edge, width))
    return floats + len(batch.y) * _kept(network.head, 0)


def _evaluation(learner: Learner, problem: Problem) -> int:
    """In floats, for the largest graph."""
    graphs, backbone, network = problem.data.graphs, problem.recipe.backbone, learner.model.network
    nodes, edges, width = int(graphs.node_ptr.diff().max()), int(graphs.edge_ptr.diff().max()), backbone.hidden
    has_edge_state = bool(network.encoder.edges)
    states = 2 if network.body.readout is None else backbone.layers + 1
    if learner.model.by_layers and is_large(nodes, edges, width):
        edge_states = 2 * edges * width * (has_edge_state and backbone.updates_edges())
        return states * nodes * width + edge_states + 2 * FLOATS_IN_A_BLOCK
    per_edge = _INDEX + backbone.floats_per_edge(has_edge_state) + backbone.edge_state_width() * has_edge_state
    return (states + 1) * nodes * width + edges * per_edge


def estimate(problem: Problem, device: torch.device) -> int:
    """In bytes, for one process."""
    replicate, generator = problem.replicates[0], torch.Generator()
    learner, feed = problem.learner(replicate), problem.feed(replicate.split, device)
    batch = next(feed.training(generator))
    for sampler in learner.samplers.children():
        batch = next(sampler(batch, generator, learner.share))
    weights = _COPIES_OF_A_WEIGHT * learner.count_parameters()
    return 4 * (
        weights
        + _PAIR * feed.pairs_to_score
        + max(_step(learner, problem.recipe, batch), _evaluation(learner, problem))
    )


def _with_smaller_batches(problem: Problem) -> Iterator[tuple[str, Recipe]]:
    recipe, registry = problem.recipe, Registry()
    if problem.unfitted.given.level == "node" and (problem.samplers or len(problem.data.graphs) == 1):
        installed = [each.name for each in registry.entries("trick") if "sample_batches" in each.hooks]
        for name in problem.samplers or installed:
            trick = recipe.tricks.get(name) or load_trick(registry, name, {})
            changes: dict[str, Any] = {}
            for _ in range(_MOST_HALVINGS):
                options = [f"--set tricks.{name}.{key}={value}".replace(", ", ",") for key, value in changes.items()]
                yield " ".join(options or [f"--with {name}"]), replace(recipe, tricks={**recipe.tricks, name: trick})
                changes |= trick.smaller(recipe.backbone.layers)
                trick = with_options(trick, name, changes, "")
    elif len(problem.data.graphs) > 1:
        for size in (recipe.train.batch_size >> times for times in range(1, recipe.train.batch_size.bit_length())):
            yield (
                f"--set train.batch_size={size}",
                replace(recipe, train=recipe.train.model_copy(update={"batch_size": size})),
            )


def _cure(problem: Problem, device: torch.device, room: float) -> str:
    """The first change that is estimated to fit, with some to spare."""
    recipe = problem.recipe
    if 4 * _PAIR * problem.feed(problem.replicates[0].split, device).pairs_to_score > room / 2:
        return "It needs a lower links.negatives"
    for hidden in (recipe.backbone.hidden >> times for times in range(recipe.backbone.hidden.bit_length())):
        with contextlib.suppress(InputError):  # a width or a trick that does not suit
            narrow = problem.variant(
                replace(recipe, backbone=with_options(recipe.backbone, "", {"hidden": hidden}, ""))
            )
            width = [f"--set backbone.hidden={hidden}"] * (hidden < recipe.backbone.hidden)
            if 4 * _evaluation(narrow.learner(narrow.replicates[0]), narrow) > room:
                continue
            for options, other in [("", narrow.recipe), *_with_smaller_batches(narrow)]:
                if estimate(problem.variant(other), device) <= room:
                    return f"It would fit with {' '.join([*width, options]).strip()}"
    return "No smaller batch or width would fit"


def check_memory(problem: Problem, device: torch.device, jobs: int = 1) -> None:
    """For `jobs` trainings at a time."""
    free, needed = available(device), estimate(problem, device)
    if needed * jobs > free:
        fewer = int(0.8 * free // needed)
        cure = f"It would fit with --jobs {fewer or 1}" if needed <= free else _cure(problem, device, 0.7 * free / jobs)
        raise InputError(
            f"training would need about {needed * jobs / 1e9:.3g} GB of memory, and {free / 1e9:.3g} GB are available. "
            f"{cure}. To try all the same, set GTRICKS_MEMORY to a larger number of gigabytes"
        )
