"""mkdocs hooks: the start page from the README, and the hook reference and the cards from the source."""

import ast
import html
import re
from pathlib import Path

from mkdocs.structure.files import File

from gtricks.authoring.cards import card, option_rows
from gtricks.registry import Registry

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    readme = re.sub(r"\[([^]]+)\]\((?!docs/|http)[^)]+\)", r"\1", (ROOT / "README.md").read_text("utf-8"))
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def hooks():
    for node in ast.parse((ROOT / "gtricks" / "hooks.py").read_bytes()).body:
        if isinstance(node, ast.FunctionDef):
            signature = f"def {node.name}(self, {ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"
            yield f"### {node.name}\n\n```python\n{signature}\n```\n\n{ast.get_docstring(node)}"


def cards():
    registry = Registry()
    for kind in ("trick", "backbone"):
        for entry in (entry for entry in registry.entries(kind) if entry.package == "gtricks"):
            shown = card(registry, kind, entry.name)
            rows = [["Option", "Default", "Allowed", "Meaning"], ["---"] * 4, *option_rows(shown)]
            table = "\n".join(f"| {' | '.join(html.escape(cell, quote=False) for cell in row)} |" for row in rows)
            used = f"\n\nHooks: {', '.join(f'[{hook}](hooks.md#{hook})' for hook in entry.hooks)}." * bool(entry.hooks)
            details = shown["card"].removeprefix(entry.summary).strip()
            yield f"## {entry.name}\n\n{entry.summary}\n\n```text\n{details}\n```{used}\n\n{table * (len(rows) > 2)}"


def on_page_markdown(markdown, **_):
    return re.sub(
        r"<!-- (hooks|cards) -->.*", lambda found: "\n\n".join(globals()[found[1]]()), markdown, flags=re.DOTALL
    )
