"""The manual's examples, run as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, learner_for, read_rows, toy_recipe

from gtricks.data.own.options import OwnData
from gtricks.model import Backbone, Encoder, Head
from gtricks.recipe import Training, load_recipe
from gtricks.registry import names


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8")


def blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", page(name), re.DOTALL)


def follow(name):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-euc", "\n".join(blocks(name, "bash"))],
        env={**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"},
        check=True,
    )
    return read_rows("answers.csv")


def test_the_molecule_tutorial():
    close, far, typo = follow("tutorial-molecules")
    assert float(close["similarity"]) > 0.6 > 0.3 > float(far["similarity"])
    assert 4 < float(close["Act_pred"]) < 10
    assert (typo["Act_pred"], typo["error"]) == ("", "it is not valid SMILES")
    assert len(read_rows("runs/folds/out_of_fold.csv")) == 1017


def test_the_graph_tutorial():
    unknown = follow("tutorial-graphs")[::10]
    assert {row["club"] for row in unknown} == {""}
    assert sum(row["club_pred"] == ["chess", "rowing", "choir"][at // 20] for at, row in enumerate(unknown)) > 45


def test_the_python_page(capsys):
    exec("\n".join(blocks("python", "python")), {})
    assert "y_prob_0" in capsys.readouterr().out


def test_the_recipe_and_the_trick_in_the_manual():
    Path("my.toml").write_text(blocks("recipes", "toml")[0])
    assert len(load_recipe("my.toml").tricks) == 4
    scope = {}
    exec(blocks("tricks", "python")[0], scope)
    layer = learner_for(toy_recipe(extra={"clamp": scope["Clamp"](bound=2.0)})).model.network.body.layers[0]
    assert layer.node.after_clamp.max_val == 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("recipes", [*Training.model_fields, *Backbone.model_fields, *Encoder.model_fields, *Head.model_fields]),
        ("your-data", list(OwnData.model_fields)),
        ("tricks", [*names("trick"), *names("backbone")]),
        ("datasets", names("dataset")),
    ],
)
def test_every_key_and_plugin_is_in_the_manual(name, words):
    assert [word for word in words if f"`{word}`" not in page(name)] == []
