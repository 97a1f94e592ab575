import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import SIX, command

from gtricks import registry

SMALL = ("--set", "train.epochs=1", "--set", "backbone.layers=1", "--set", "backbone.hidden=16")


def test_run_prints_one_json_value_and_its_recipe_gives_the_same_again(capsys):
    status, out, err = command(capsys, "run", "recipes/gatedgcn_plus.toml", *SMALL, "--json", "--threads", 1)
    result = json.loads(out)
    assert status == 0
    assert "epoch 1/1" in err
    assert result["sizes"]["val"] == result["sizes"]["test"] == pytest.approx(sum(result["sizes"].values()) / 10, abs=1)
    assert result["seeds"][0].keys() >= {"seed", "split", "epochs", "best_epoch", "val", "test", "epoch_seconds"}
    assert Path(result["run"], "curves.png").read_bytes().startswith(b"\x89PNG")
    status, out, _ = command(capsys, "run", Path(result["run"], "recipe.toml"), "--out", "[bold]again")
    assert f"test mae {result['test']['mean']:.4f}" in out
    assert "[bold]again" in out


def test_list_imports_neither_torch_nor_a_plugin():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gtricks", "list", "--json"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "gtricks_plugins", "numpy"}
    entries = {entry["name"]: entry for entry in json.loads(done.stdout)}
    assert entries.keys() >= {*SIX, "gcn", "nci", "gnn_plus/zinc_gin"}
    assert entries["rwse"]["hooks"] == ["prepare", "encode_nodes", "encode_edges"]
    assert all(entry["summary"] and entry["package"] == "gtricks" for entry in entries.values())


@pytest.mark.parametrize("name", [name for kind in registry.KINDS for name in registry.Registry().names(kind)])
def test_every_plugin_has_a_card_that_describes_its_options(capsys, name):
    card = json.loads(command(capsys, "show", name, "--json")[1])
    assert all(option["description"] for option in card["options"])
    assert card["summary"] in command(capsys, "show", name)[1]


def test_show_needs_no_data_and_says_what_is_fused(capsys):
    shown = json.loads(command(capsys, "show", "gnn_plus/zinc_gatedgcn", "--json")[1])
    assert shown["parameters"] == sum(part["parameters"] for part in shown["stack"]) == 413_355
    assert "[BatchNorm + ReLU + Dropout + Skip]" in shown["stack"][1]["steps"]
    assert "Pool (unfused)" in command(capsys, "show", "gin_plus", "--set", "head.pooling=max")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "absent.toml is neither a file"),
        (["run", "gnn_plus/zinc_gin"], "train.pickle, val.pickle, test.pickle from"),
        (["run", "gin_plus", "--with", "ffm"], "did you mean ffn?"),
        (["run", "gin_plus", "--device", "gpu"], "--device gpu is not available"),
        (["run", "gin_plus", "--threads", "0"], "--threads 0"),
        (["run", "gin_plus", "--resume"], "--resume needs --out"),
        (["run", "gin_plus", "--set", "tricks.rwse.width=64"], "--without rwse"),
        (
            ["run", "gin_plus", "--set", "backbone.edge_term=linear", "--without", "edge_features"],
            "needs edge features",
        ),
        (["show", "rwes"], "did you mean rwse?"),
        (["list", "trick"], "did you mean tricks?"),
    ],
)
def test_bad_input_is_one_message_and_status_2(capsys, arguments, message):
    status, out, err = command(capsys, *arguments)
    assert (status, out, err.count("error:")) == (2, "", 1)
    assert message in err
    assert not Path("runs").exists()


def test_divergence_is_status_1(capsys):
    status, _, err = command(capsys, "run", "gin_plus", *SMALL, "--set", "train.lr=1e30")
    assert status == 1
    assert "seed 0, epoch 1: the loss is" in err


def test_ctrl_c_is_status_130_and_says_how_to_go_on():
    arguments = [
        sys.executable,
        "-m",
        "gtricks",
        "run",
        "gin_plus",
        *SMALL,
        "--set",
        "train.epochs=9999",
        "--out",
        "my run",
    ]
    with subprocess.Popen([*arguments, "--threads", "1"], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(signal.SIGINT)
        assert "gtricks run 'my run/recipe.toml' --out 'my run' --resume" in process.stderr.read()
    assert process.returncode == 130
    assert Path("my run/seed-0/last.safetensors").exists()
