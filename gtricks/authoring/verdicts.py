"""Runs the checks on a trick, wherever it agrees to act."""

import inspect
import itertools
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from gtricks.authoring.bench import Bench, Trees
from gtricks.authoring.checks import CHECKS
from gtricks.data.layout import TaskKind
from gtricks.data.links import Links
from gtricks.errors import InputError, suggestion
from gtricks.hooks import Trick
from gtricks.model.stack import TrickStack
from gtricks.recipe import load_recipe, load_trick
from gtricks.registry import Registry


class Verdict(NamedTuple):
    check: str
    result: Literal["passed", "failed", "declared", "skipped"]
    message: str = ""


def _benches(tricks: Mapping[str, Trick], registry: Registry) -> Iterator[Bench]:
    built_in = [entry.name for entry in registry.entries("backbone") if entry.package == "gtricks"]
    backbones = {name: registry.load("backbone", name)[0](layers=3, hidden=12) for name in built_in}
    shipped = load_recipe("gatedgcn_plus").tricks  # its edge encoder, so that the slots of edges are tried too
    edges = {
        name: shipped[name]
        for name in TrickStack(shipped).implementing("encode_edges")
        if name not in TrickStack(shipped).implementing("prepare")
    }
    tasks: tuple[TaskKind, ...] = ("multiclass", "regression", "binary", "multilabel")
    for task, level, headless in itertools.product(tasks, ("graph", "node"), (False, True)):
        for name, backbone in backbones.items():
            stack = {**(edges if backbone.updates_edges() else {}), **tricks}
            yield Bench(
                stack, name, backbone, Trees.model_validate({"level": level, "task": task, "count": 30}), headless
            )


def _special(benches: list[Bench]) -> Iterator[list[Bench]]:
    """For a trick that takes none of the usual data: molecules, then links. Trees lack shared neighbours."""
    yield [replace(each, source=each.source.model_copy(update={"molecules": True})) for each in benches]
    rings = Trees(level="node", count=30, triangles=True)
    yield [replace(each, source=rings, links=Links()) for each in benches if not each.headless]


def _accepted(benches: list[Bench]) -> tuple[list[Bench], list[Bench]]:
    """Every backbone and every task at each level; and of those, two for each level to look at closely."""
    broad: dict[Any, Bench] = {}
    refusal = None
    kinds = itertools.takewhile(lambda _: not broad, itertools.chain([benches], _special(benches)))
    for bench in itertools.chain.from_iterable(kinds):
        keys = [(bench.source.level, bench.headless, each) for each in (bench.backbone_name, bench.source.task)]
        if all(key in broad for key in keys) or (bench.headless and keys[1] in broad):
            continue
        try:
            bench.learner()
        except InputError as error:
            refusal = refusal or error
            continue
        except Exception:  # the first check reports it
            pass
        broad |= {key: bench for key in keys if key not in broad}
    if not broad:
        raise InputError(f"it is refused on every built-in backbone and task, as here: {refusal}")
    every = list(dict.fromkeys(broad.values()))
    return every, [
        bench
        for level in ("graph", "node")
        for bench in [each for each in every if each.source.level == level][1::2][:2] or every[:1]
    ]


def _failure(check: str, bench: Bench, name: str) -> str | None:
    without = replace(bench, tricks={other: trick for other, trick in bench.tricks.items() if other != name})
    try:
        holds = CHECKS[check](bench, without)
    except Exception as error:
        own = inspect.getmodule(type(bench.tricks[name]))
        frames = [
            each
            for each in traceback.extract_tb(error.__traceback__)
            if each.filename == getattr(own, "__file__", None)
        ]
        holds = f"{type(error).__name__}: {str(error).strip()[:300]}" + (
            f", at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        )
    return (
        None if holds is True else f"{inspect.getdoc(CHECKS[check])} Seen with {bench}{f': {holds}' if holds else ''}"
    )


def check_trick(
    trick: str | Trick, options: Mapping[str, Any] | None = None, *, plugins: Iterable[str | Path] = ()
) -> list[Verdict]:
    """A verdict for each check. `trick` is a name, or a trick that need not be installed."""
    registry, name = Registry(plugins), trick if isinstance(trick, str) else type(trick).__name__
    subject = load_trick(registry, name, options or {}) if isinstance(trick, str) else trick
    for declared in set(subject.breaks) - (CHECKS.keys() - {"shapes"}):
        raise InputError(
            f"{name} declares that it breaks {declared}, which it cannot; "
            f"{suggestion(declared, CHECKS.keys() - {'shapes'})}"
        )
    tricks = {name: subject, **{other: load_trick(registry, other, {}) for other in subject.requires}}
    verdicts: list[Verdict] = []
    with torch.random.fork_rng(devices=[]):
        every, few = _accepted(list(_benches(tricks, registry)))
        for check in CHECKS:
            failed = {each.check for each in verdicts if each.result == "failed"}
            if "shapes" in failed:
                verdicts.append(Verdict(check, "skipped", "it needs the check shapes to pass"))
            elif check in subject.breaks:
                verdicts.append(Verdict(check, "declared", "the trick breaks this on purpose"))
            else:
                message = next(
                    filter(None, (_failure(check, bench, name) for bench in (every if check == "shapes" else few))),
                    None,
                )
                verdicts.append(Verdict(check, "failed", message) if message else Verdict(check, "passed"))
    return verdicts
