"""A new package with one trick, its test and its entry point."""

import keyword
import re
import textwrap
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from gtricks.errors import InputError, suggestion
from gtricks.files import write
from gtricks.registry import Registry

# The four main hook points go by these names too.
_GROUPS = {"input": "encode_nodes", "layer": "after_slot", "loss": "transform_loss", "step": "wrap_step"}

_PROJECT = """\
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "gtricks-{dashed}"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = ["gtricks"]

[project.entry-points."gtricks.tricks"]
{name} = "gtricks_{name}.{name}:{title}"

[tool.setuptools]
packages = ["gtricks_{name}"]
"""
_CLASS = '''\
class {title}(Trick):
    """{summary}

    Put the maths and the paper here: `gtricks show` prints this text.
    """

    strength: float = Field(0.5, gt=0, le=1)
    """How strong the effect is."""'''
_TEST = """\
from gtricks.testing import assert_sound


def test_{name}_passes_the_checks():
    assert_sound("{name}")
"""


def templates() -> dict[str, Any]:
    return tomllib.loads(files("gtricks.authoring").joinpath("templates.toml").read_text("utf-8"))


def _method(name: str, arguments: str, body: str, *, hook: bool = False) -> str:
    signature = f"{'@hookimpl' * hook}\ndef {name}({', '.join(filter(None, ['self', arguments]))}):".lstrip()
    return textwrap.indent(f"{signature}\n{textwrap.indent(body.strip(), '    ')}", "    ")


def _trick_source(title: str, hook: str, template: dict[str, Any]) -> str:
    arguments, result = template["hook"]
    members = [
        _CLASS.format(title=title, summary=template["summary"]),
        *([_method("check", "setup", template["check"], hook=True)] if "check" in template else []),
        _method(hook, arguments, f"{template.get('before', '')}\nreturn {result}", hook=True),
    ]
    code = "\n\n".join(members)
    if "forward" in template:
        linear = template.get("linear", False)
        body = "super().__init__()\nself.strength = strength" + "\nself.linear = nn.Linear(1, width)" * linear
        methods: tuple[str, ...] = (
            _method("__init__", "strength" + ", width" * linear, body),
            _method("forward", *template["forward"]),
        )
        methods = (*methods, *(_method(name, *parts) for name, parts in template.get("methods", {}).items()))
        code += f"\n\n\nclass Effect({template.get('base', 'nn.Module')}):\n" + "\n\n".join(methods)
    libraries = [
        *["import torch"] * ("torch." in code),
        "from pydantic import Field",
        *["from torch import nn"] * ("nn." in code),
    ]
    ours = ["from gtricks.hooks import Trick, hookimpl", *filter(None, [template.get("imports")])]
    return "\n".join([*libraries, "", *ours, "", "", code, ""])


def new_trick(name: str, hook: str = "after_slot", out: str | Path | None = None) -> Path:
    """Write the package into `out`, by default `gtricks-NAME`, and return the path of the trick's file."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or keyword.iskeyword(name):
        raise InputError(
            f"{name!r} cannot name a trick; use lower-case letters, digits and underscores, as in pair_norm"
        )
    if name in (registry := Registry()).names("trick"):
        raise InputError(
            f"{registry.find('trick', name).provider} has a trick named {name} already; choose another name"
        )
    hook, known = _GROUPS.get(hook, hook), templates()
    if hook not in known:
        raise InputError(f"--hook {hook} is no hook to start from; {suggestion(hook, [*known, *_GROUPS])}")
    words = {"name": name, "dashed": name.replace("_", "-"), "title": f"{name.title().replace('_', '')}Trick"}
    folder = Path(out or f"gtricks-{words['dashed']}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; choose another --out")
    source = folder / f"gtricks_{name}" / f"{name}.py"
    write(source, _trick_source(words["title"], hook, known[hook]))
    write(source.with_name("__init__.py"), "")
    write(folder / "tests" / f"test_{name}.py", _TEST.format(**words))
    write(folder / "pyproject.toml", _PROJECT.format(**words))
    return source
