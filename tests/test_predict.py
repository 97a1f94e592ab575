import json
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import polars as pl
import pytest
import torch
from helpers import ROOT, chemicals, command, quick, read_rows, shared, write_rows
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from safetensors.torch import load_file

import gtricks
from gtricks.data.loading import load_dataset
from gtricks.data.own.reading import TableFile
from gtricks.errors import InputError

STEREO = [
    "C[C@H](N)C(=O)O",
    "C[C@@H](N)C(=O)O",
    "F/C=C/Cl",
    "F/C=C\\Cl",
    "C[C@H]1CC[C@@H](O)CC1",
    "O[C@H]1[C@@H](O)[C@H](O)[C@@H]1Cl",
    "C[S@](=O)c1ccccc1",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Moved, and with its training data deleted."""
    root = tmp_path_factory.mktemp("molecules")
    path = write_rows(
        root / "train.csv", [["smiles", "logS"], *([text, len(text) / 3] for text in chemicals() + STEREO)]
    )
    gtricks.run(quick("gatedgcn_plus", path, seeds=2), root / "run", threads=1)
    gtricks.predict(root / "run", path, root / "before.csv")
    path.rename(root / "kept elsewhere.csv")
    return (root / "run").rename(root / "moved")


def test_a_moved_run_predicts_the_same_and_matches_its_own_score(run):
    gtricks.predict(run, run.parent / "kept elsewhere.csv", "after.csv")
    assert Path("after.csv").read_bytes() == (run.parent / "before.csv").read_bytes()
    tested = [
        row
        for row, split in zip(read_rows("after.csv"), read_rows(run / "split.csv"), strict=True)
        if split["split"] == "test"
    ]
    errors = [
        abs(float(row["logS_pred"]) + sign * float(row["logS_std"]) / 2**0.5 - float(row["logS"]))
        for row in tested
        for sign in (1, -1)
    ]
    assert sum(errors) / len(errors) == pytest.approx(
        json.loads((run / "result.json").read_text())["test"]["mean"], rel=1e-4
    )


def test_a_molecule_gets_the_same_answer_alone_or_among_others(run):
    alone, among = gtricks.predict(run, ["CCC"]), gtricks.predict(run, [*chemicals(32), "CCC"])
    assert (len(alone), len(among)) == (1, 33)
    assert alone["logS_pred"][0] == pytest.approx(among["logS_pred"][-1], abs=1e-5)


@pytest.mark.parametrize("real", [False, True])
def test_two_spellings_predict_the_same(run, real):
    texts = (
        [row["smiles"] for row in read_rows(shared("data/moleculenet/bbbp/raw/BBBP.csv")) if "@" in row["smiles"]][:300]
        if real
        else STEREO
    )
    molecules = list(filter(None, map(Chem.MolFromSmiles, texts)))
    spellings = [text for each in molecules for text in Chem.MolToRandomSmilesVect(each, 4, randomSeed=1)]
    answers = torch.tensor(gtricks.predict(run, spellings)["logS_pred"].to_list()).view(-1, 4)
    torch.testing.assert_close(answers, answers[:, :1].expand(-1, 4), atol=1e-4, rtol=1e-5)
    assert real or len(answers[:, 0].unique()) == len(STEREO)


@pytest.mark.parametrize("out", ["out.csv", "out.tsv.gz", "out.parquet", "out.xlsx"])
def test_every_input_row_and_column_is_written_back(run, out, monkeypatch):
    monkeypatch.setattr("gtricks.prediction.inputs._BLOCK", 100)
    rows = [
        [f"00{row}", text, '=1+1, "x"', " kept "] for row, text in enumerate(["CCO", "C1CC", "CCN", *chemicals()] * 3)
    ]
    gtricks.predict(run, write_rows("in.csv", [["id", "SMILES", "logS_pred", "error"], *rows], ";"), out)
    written = TableFile(Path(out)).read()
    assert list(written.headers) == ["id", "SMILES", "logS_pred", "error", "logS_pred_2", "logS_std", "error_2"]
    assert [list(row[:4]) for row in written.frame.rows()] == rows
    wanted = gtricks.predict(run, ["CCO", "CCN"])["logS_pred"].to_list()
    assert written.text(4).cast(pl.Float64)[:3].to_list() == pytest.approx([wanted[0], None, wanted[1]], abs=1e-5)
    assert written.text(6)[:3].to_list() == [None, "it is not valid SMILES", None]
    if out.endswith("xlsx"):
        with zipfile.ZipFile(out) as book:
            assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("rows", [[], [["nonsense"]]])
def test_an_input_without_a_molecule(run, rows):
    answers = gtricks.predict(run, write_rows("in.csv", [["smiles"], *rows]), similarity=True)
    assert answers["logS_pred"].to_list() == answers["similarity"].to_list() == [None] * len(rows)


def test_similarity_is_to_the_nearest_training_molecule(run):
    fingerprint = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048).GetFingerprint
    training = [row["smiles"] for row in read_rows(run / "split.csv") if row["split"] == "train"]
    answers = gtricks.predict(run, [float("nan"), *chemicals()], similarity=True)
    for text, similarity, nearest in answers.select("smiles", "similarity", "nearest_smiles").rows()[1:]:
        scores = {
            other: DataStructs.TanimotoSimilarity(*(fingerprint(Chem.MolFromSmiles(each)) for each in (text, other)))
            for other in training
        }
        assert similarity == round(scores[nearest], 4) == round(max(scores.values()), 4)


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("in.smi", "CO methyl alcohol\n\nC[C@H](N)O |&1:1|\n", {}),
        ("in.smi", "SMILES Name\nCO\nC[C@H](N)O x\n", {}),
        ("in.csv", "smiles\nCO\nC[C@H](N)O |&1:1|\n", {}),
        ("in.csv", "CO\nC[C@H](N)O\n", {"data.header": False}),
        ("in.csv", "solute,solvent_smiles\nCO,O\nC[C@H](N)O,O\n", {"data.smiles": "solute"}),
    ],
)
def test_lists_of_molecules(run, name, text, settings):
    Path(name).write_text(text)
    assert gtricks.predict(run, name, settings=settings)["logS_pred"].equals(
        gtricks.predict(run, ["CO", "C[C@H](N)O"])["logS_pred"]
    )
    if settings:
        with pytest.raises(InputError, match=f"--set {next(iter(settings))}"):
            gtricks.predict(run, name)


@pytest.mark.parametrize("data", [[Chem.MolFromSmiles("C")], "C" * 300, 5])
def test_what_is_no_list_of_smiles_is_bad_input(run, data):
    with pytest.raises(InputError):
        gtricks.predict(run, data)


def test_a_bad_feature_spoils_only_its_row():
    path = write_rows(
        "my.csv", [["smiles", "pH", "toxic"], *([text, row % 9, row % 5 < 2] for row, text in enumerate(chemicals()))]
    )
    run = gtricks.run(quick("gin_plus", path, {"data.features": "pH"}))["run"]
    answers = gtricks.predict(
        run, write_rows("in.csv", [["pH", "smiles"], [1, "CCO"], [2, "?"], ["acid", "CCO"], [8, "CCO"]])
    )
    assert answers.columns[2:] == ["toxic_pred", "toxic_prob_False", "toxic_prob_True", "toxic_std", "error"]
    assert answers["toxic_prob_True"].is_null().to_list() == [False, True, True, False]
    assert answers["toxic_prob_True"][0] != answers["toxic_prob_True"][3]
    assert answers["error"][2].startswith("pH is 'acid'")
    with pytest.raises(InputError, match="has no column pH"):
        gtricks.predict(run, ["CCO"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.csv", "--out", "in.csv"], "would overwrite an input"),
        (["in.csv", "--out", "out.csv", "--set", "data.smiles=mol"], "has no column mol"),
        (["in.csv", "--out", "out.csv", "--set", "train.lr=1"], "only be told where things are"),
        (["in.csv", "--out", "out.json"], "name a file that ends in"),
        (["absent.csv", "--out", "out.csv"], "absent.csv' does not exist"),
        ([".", "--out", "out.csv"], "predicts for a table of molecules"),
        (["late.csv", "--out", "out.csv"], "late.csv, line 302: there are 3 cells"),
    ],
)
def test_bad_input_leaves_no_output(run, capsys, monkeypatch, arguments, message):
    monkeypatch.setattr("gtricks.prediction.inputs._BLOCK", 500)
    (
        write_rows("in.csv", [["smiles"], ["CCO"]]),
        write_rows("late.csv", [["id", "smiles"], *[[1, "CCO"]] * 300, [1, "CCO", 2]]),
    )
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = command(capsys, "predict", run, *arguments)
    assert (status, message in err) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def communities(split=True, scramble=()):
    parts = ["train", "train", "train", "val", "test"]
    labels = [["red", "blue"][(row + (parts[row % 5] in scramble)) % 2] for row in range(200)]
    write_rows(
        "g/nodes.csv",
        [
            ["id", "colour", "split"][: 2 + split],
            *([f"n{row}", labels[row], parts[row % 5]][: 2 + split] for row in range(200)),
        ],
    )
    write_rows(
        "g/edges.csv",
        [["source", "target"], *([f"n{row}", f"n{(row + step) % 200}"] for row in range(200) for step in (2, 6))],
    )
    return "g"


def test_label_tricks_are_given_training_labels_only():
    run = gtricks.run(quick("bag_of_tricks", communities(), {"train.epochs": 40}, with_tricks="correct_and_smooth"))[
        "run"
    ]
    answers = gtricks.predict(run, "g")
    assert answers["colour_pred"].equals(answers["colour"])
    assert gtricks.predict(run, communities(scramble=["val", "test"]))["colour_prob_red"].equals(
        answers["colour_prob_red"]
    )
    assert (gtricks.predict(run, communities(scramble=["train"]))["colour_pred"] != answers["colour_pred"]).all()

    communities(split=False, scramble=["train", "val", "test"])  # now the stored labels count, by id
    header, *rows = Path("g/nodes.csv").read_text().splitlines()
    Path("g/nodes.csv").write_text("\n".join([header, *reversed(rows)]))
    assert gtricks.predict(run, "g")["colour_prob_red"].reverse().to_list() == pytest.approx(
        answers["colour_prob_red"].to_list(), abs=1e-5
    )


def test_graph_mlp_predicts_without_an_edges_file():
    write_rows("g/nodes.csv", [["id", "x", "z", "label"], *([row, row % 2, row % 3, row % 2] for row in range(50))])
    write_rows("g/edges.csv", [["source", "target"], *([row, row + 2] for row in range(48))])
    run = gtricks.run(quick("graph_mlp", "g"))["run"]
    before = gtricks.predict(run, "g")
    Path("g/edges.csv").unlink()
    assert gtricks.predict(run, "g").equals(before)


def test_a_named_data_set(capsys):
    result = gtricks.run(quick("bag_of_tricks", "digits", {"train.epochs": 20}), "run")
    assert json.loads(command(capsys, "predict", "run", "digits", "--out", "out.csv", "--json")[1])["rows"] == 1797
    data = load_dataset(quick("bag_of_tricks", "digits").data)
    right = torch.tensor([float(row["y_pred"]) for row in read_rows("out.csv")]) == data.y[:, 0]
    assert right[data.splits[0].test].float().mean().item() == pytest.approx(result["test"]["mean"])


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored").iterdir()), ids=lambda path: path.name)
def test_a_run_folder_of_every_released_format_predicts_and_resumes(stored):
    shutil.copytree(stored, "stored")
    data = next(Path("stored").glob("data*"))
    answers, wanted = gtricks.predict("stored/run", data), pl.read_csv("stored/predictions.csv")
    assert answers[:, -2].to_list() == pytest.approx(wanted[:, -2].to_list(), abs=1e-4)
    assert answers[:, -3].to_list() == pytest.approx(wanted[:, -3].to_list(), abs=1e-4)
    before = json.loads(Path("stored/run/result.json").read_text())
    resumed = gtricks.run(gtricks.load_recipe("stored/run/recipe.toml"), "stored/run", resume=True)
    assert resumed["test"] == pytest.approx(before["test"], abs=1e-4)


def test_a_killed_run_resumes_to_the_same_weights():
    path = write_rows("my.csv", [["smiles", "y"], *([text, len(text) / 3] for text in chemicals())])
    recipe = quick("gatedgcn_plus", path, {"train.epochs": 150, "train.batch_size": 8})
    Path("my.toml").write_text(recipe.toml())
    script = "import gtricks.train.loop as loop; loop.CHECKPOINT_SECONDS = 0.05; from gtricks.cli import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", script, "run", "my.toml", "--out", "run", "--threads", "1"]
    ) as process:
        while not Path("run/seed-0/last.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert json.loads(Path("run/result.json").read_text())["status"] == "running"
    gtricks.run(recipe, "run", resume=True), gtricks.run(recipe, "whole")
    torch.testing.assert_close(
        *(load_file(f"{name}/seed-0/last.safetensors") for name in ("run", "whole")), rtol=0, atol=0
    )
