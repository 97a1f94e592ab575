"""The manual's examples, run as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, learner_for, read_rows

from gtricks.authoring.checks import CHECKS
from gtricks.data.links import Links
from gtricks.data.own.options import OwnData
from gtricks.model import Backbone, Encoder, Head
from gtricks.recipe import Training, load_recipe
from gtricks.registry import Registry

names = Registry().names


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


def test_the_molecule_tutorial():
    follow("tutorial-molecules")
    close, far, typo = read_rows("answers.csv")
    assert float(close["similarity"]) > 0.6 > 0.3 > float(far["similarity"])
    assert 4 < float(close["Act_pred"]) < 10
    assert (typo["Act_pred"], typo["error"]) == ("", "it is not valid SMILES")
    assert len(read_rows("runs/folds/out_of_fold.csv")) == 1017


def test_the_graph_tutorial():
    follow("tutorial-graphs")
    unknown = read_rows("answers.csv")[::10]
    assert {row["club"] for row in unknown} == {""}
    assert sum(row["club_pred"] == ["chess", "rowing", "choir"][at // 20] for at, row in enumerate(unknown)) > 45


def test_the_studies_page():
    follow("studies")
    assert {row["name"] for row in read_rows("runs/which/report.csv")} == {"dropout", "layer_norm", "loge", "residual"}
    Path("my.toml").write_text(blocks("studies", "toml")[0])
    assert load_recipe("my.toml").search["tricks.residual"] == [True]


def test_the_links_page():
    follow("links")
    assert [0 < float(row["link_prob_1"]) < 1 for row in read_rows("links.csv")] == [True, True]


def test_the_python_page(capsys):
    exec("\n".join(blocks("python", "python")), {})
    assert "y_prob_0" in capsys.readouterr().out


def test_the_recipes_in_the_manual():
    Path("my.toml").write_text(blocks("recipes", "toml")[0])
    assert len(load_recipe("my.toml").tricks) == 4
    Path("my.toml").write_text(f'extends = "gcn_plus"\n{blocks("tricks", "toml")[0]}')
    assert learner_for(load_recipe("my.toml")).model.network.body.layers[0].conv.conv.heads == 4


def test_the_trick_tutorial(monkeypatch, capfd):
    # Its pip installs into a folder of this test, from what is here.
    for name, value in {
        "PIP_TARGET": "site",
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_NO_DEPS": "1",
        "PYTHONPATH": str(Path("site").absolute()),
    }.items():
        monkeypatch.setenv(name, value)
    follow("tutorial-trick")
    printed = capfd.readouterr().out
    assert "1 passed" in printed
    assert printed.count("test accuracy") == 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("recipes", [*Training.model_fields, *Backbone.model_fields, *Encoder.model_fields, *Head.model_fields]),
        ("your-data", list(OwnData.model_fields)),
        ("tricks", [*names("trick"), *names("backbone")]),
        ("hooks", list(CHECKS)),
        ("links", list(Links.model_fields)),
        ("datasets", names("dataset")),
    ],
)
def test_every_key_and_plugin_is_in_the_manual(name, words):
    assert [word for word in words if f"`{word}`" not in page(name)] == []
