import math
from pathlib import Path

import pytest
import torch
from helpers import chemicals, own, quick, read_rows, shared, write_rows
from rdkit import Chem, rdBase
from safetensors.torch import load_file

import gtricks
from gtricks.data.molecules import ask_rdkit, rdkit_tables
from gtricks.errors import InputError

NAN = math.nan


def table(*columns, header=None, smiles=None):
    smiles = smiles or chemicals()
    cycled = [[column[row % len(column)] for row in range(len(smiles))] for column in columns]
    return write_rows("my.csv", [["smiles", *(header or "abc"[: len(columns)])], *zip(smiles, *cycled, strict=True)])


def notes(data, heading):
    return [text for each, text in data.notes if each == heading]


@pytest.mark.parametrize(
    ("columns", "options", "task", "classes", "first"),
    [
        ([[0.5, 2]], {}, "regression", (), [0.5, 2]),
        ([range(21)], {}, "regression", (), [0, 1]),
        ([[10, 2, 7.0]], {}, "multiclass", ("2", "7", "10"), [2, 0]),
        ([[10, 2, 7]], {"task": "regression"}, "regression", (), [10, 2]),
        ([[1, -1, -1, 1, 1]], {}, "binary", ("-1", "1"), [1, 0]),
        ([["Yes", "no", "N/A", "YES", "no"]], {}, "binary", ("no", "Yes"), [1, 0]),
        ([["active", "inactive", "active", "", "inactive"]], {}, "binary", ("inactive", "active"), [1, 0]),
        ([["NA", "EU", "None", "EU", "NA"]], {"task": "multiclass"}, "multiclass", ("EU", "NA", "None"), [1, 0]),
        ([[1, "", "", 0, 1], ["", 0, "", 1, 0]], {}, "multilabel", ("0", "1"), [1, NAN, NAN, 0]),
        ([["mutagen", "Non-mutagen", "?", "mutagen", "Non-mutagen"]], {}, "binary", ("Non-mutagen", "mutagen"), [1, 0]),
        ([["+", "-", "+", "N/A", "-"]], {}, "binary", ("-", "+"), [1, 0]),
        (
            [["bad", "good", "NA", "bad", "good"]],
            {"task": "binary", "positive": "Bad"},
            "binary",
            ("good", "bad"),
            [1, 0],
        ),
        ([[0.5, "n.d.", "n.d."]], {}, "regression", (), [0.5, NAN]),
        ([[1.5, "NA"], ["", 0.25]], {}, "regression", (), [1.5, NAN, NAN, 0.25]),
    ],
)
def test_the_task_follows_from_the_targets(columns, options, task, classes, first):
    data = own(table(*columns), target=list("ab"[: len(columns)]), **options)
    assert (data.layout.given.task, data.layout.targets[0].classes) == (task, classes)
    assert data.y[:2].flatten().tolist() == pytest.approx(first, nan_ok=True)
    assert sorted(torch.cat(data.splits[0]).tolist()) == (~data.y.isnan().all(1)).nonzero()[:, 0].tolist()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ([[0, 1], [0.5, 2]], {"target": ["a", "b"]}, "a has 2 classes .0, 1., b has amounts"),
        ([[0, 1], [0.5, 2]], {}, "say what to predict with --target COLUMN; it has a, b"),
        ([[1, 2, 3]], {"task": "binary"}, "a has 3 classes .1, 2, 3., which is no binary task"),
        ([["high", "low", "High", "high"]], {}, "line 4: a is 'High', and elsewhere 'high'"),
        ([["high", "low", "NA"]], {}, "line 4: a is 'NA'; empty the cell"),
        ([[*["inactive"] * 9, 0.1, 0.2, 0.3, 0.4, 0.5]], {}, "line 2: a is 'inactive', which is not a plain number"),
        ([[0, 1]], {"positive": "yes"}, "must be one of two classes, but a has 0, 1"),
        ([[""]], {}, "the target a is empty"),
        ([[0.5, 2]], {"directed": True}, "data.directed does not apply"),
        ([[0.5, 2]], {"split": "stratified"}, "needs classes"),
        ([[0.5, 2]], {"split": "column"}, "the data has no split"),
        ([[0.5, 2], ["train", "tset"]], {"split_column": "b"}, "line 3: b is 'tset'; write train, val or test"),
        ([[0.5, 2], ["train", "val"]], {"split_column": "b", "fractions": [0.5, 0.25, 0.25]}, "data.fractions is set"),
    ],
)
def test_what_cannot_be_meant_is_refused(columns, options, message):
    with pytest.raises(InputError, match=message):
        own(table(*columns), **options)


def test_a_row_that_is_no_molecule_is_named_and_moves_no_label():
    smiles = ["CCO", "C1CC", "CCN", "", "CC O", "CCé", "C(C)(C)(C)(C)C", *chemicals()]
    data = own(table([row + 0.5 for row in range(len(smiles))], smiles=smiles))
    assert list(zip(data.keys["smiles"], data.y[:, 0].tolist(), strict=True))[:3] == [
        ("CCO", 0.5),
        ("CCN", 2.5),
        (smiles[7], 7.5),
    ]
    assert data.graphs.node["codes"][:6, 0].tolist() == [5, 5, 7, 5, 5, 6]
    left_out = notes(data, "left out")
    assert [text.split(": ")[:2] for text in left_out] == [
        [f"my.csv, line {row + 2}", repr(smiles[row])] for row in (1, 3, 4, 5, 6)
    ]
    assert "valence" in left_out[-1]


def test_copies_with_conflicting_labels_are_named():
    data = own(table([1.5] * 61 + [2.5], smiles=["CCO", *chemicals(), "OCC"]))
    assert notes(data, "conflict") == ["lines 2, 63 are all 'CCO', with different labels"]


@pytest.mark.parametrize("split", ["scaffold", "stratified", "random"])
@pytest.mark.parametrize("folds", [None, 4])
def test_copies_and_salts_of_a_molecule_stay_on_one_side(split, folds):
    plain = chemicals(120)
    respelled = [Chem.MolToSmiles(Chem.MolFromSmiles(text), rootedAtAtom=2, kekuleSmiles=True) for text in plain]
    path = table([0, 0, 0, 0, 1], smiles=[*plain, *respelled, *(f"Cl.{text}" for text in plain)])
    data = own(path, split=split, folds=folds)
    for parts in data.splits:
        assert sorted(torch.cat(parts).tolist()) == list(range(360))
        assert sum(len((rows % (12 if split == "scaffold" else 120)).unique()) for rows in parts) == (
            12 if split == "scaffold" else 120
        )
    if folds:
        assert sorted(torch.cat([parts.test for parts in data.splits]).tolist()) == list(range(360))
    if split == "stratified":
        assert data.y[data.splits[0].test].mean().item() == pytest.approx(0.2, abs=0.04)
    assert not own(path, split=split, folds=folds, split_seed=1).splits[0].test.equal(data.splits[0].test)


def test_molecules_without_rings_are_split_at_random_and_told_so():
    data = own(table([0.5, 2], smiles=["C" * size + "O" for size in range(1, 41)]))
    assert list(map(len, data.splits[0])) == [32, 4, 4]
    assert "too few scaffolds" in notes(data, "note")[0]


def test_a_split_column_is_followed():
    split = own(table([0.5], ["Train", "valid", "TEST", ""], header=["a", "Split"])).splits[0]
    assert [rows.tolist() for rows in split] == [list(range(start, 60, 4)) for start in range(3)]
    split = own(table([0.5], ["train", "test"], header=["a", "split"])).splits[0]
    assert (list(map(len, split)), split.test.tolist()) == ([27, 3, 30], list(range(1, 60, 2)))


@pytest.mark.parametrize(("salts", "atoms"), [("keep", 4), ("strip", 3)])
def test_the_rule_for_salts(salts, atoms):
    assert own(table([0.5], smiles=["Cl.CCN", *chemicals()]), salts=salts).graphs.node_ptr[1] == atoms


def test_a_censored_value_is_a_bound():
    path = table([">10", 1.5, "<= -4", 3, 2])
    data = own(path)
    assert (data.y[:4, 0].tolist(), data.bounds[:4, 0].tolist()) == ([10, 1.5, -4, 3], [1, 0, -1, 0])
    built = gtricks.build(quick("gin_plus", path))
    y, bounds = torch.tensor([[10.0], [10], [-4], [-4], [3]]), torch.tensor([[1], [1], [-1], [-1], [0]])
    logits = torch.tensor([[12.0], [9], [-9], [-2], [7]], requires_grad=True)
    built.loss.supervised(logits, y, bounds).backward()
    assert (5 * logits.grad).flatten().tolist() == [0, -1, 0, 1, 1]
    assert built.loss.task.score(logits.detach(), y, bounds) == pytest.approx(7 / 5)
    batch = next(built.batches())
    assert batch.bounds.equal((batch.y == batch.y.max()).char() - (batch.y == batch.y.min()).char())


def test_whatever_is_fitted_is_fitted_on_training_rows():
    def trained(scale, solvent):
        parts = ["train", "train", "train", "val", "test"]
        columns = (
            [row * (scale if row % 5 == 4 else 1) + 0.5 for row in range(60)],
            [1, 2, "", 3, 9 * scale],
            ["x", "y", "x", "y", solvent],
            parts,
        )
        path = table(*columns, header=["a", "pH", "solvent", "split"])
        result = gtricks.run(quick("gin_plus", path, {"data.features": ["pH", "solvent"]}))
        return load_file(Path(result["run"], "seed-0", "best.safetensors"))

    torch.testing.assert_close(trained(1, "x"), trained(100, "new"), rtol=0, atol=0)


def test_scores_are_in_the_targets_own_units_beside_a_constants():
    def scores(factor, shift):
        return gtricks.run(
            quick(
                "gin_plus", table([factor * (row % 7 + 0.5) + shift for row in range(60)]), {"data.task": "regression"}
            )
        )

    small, large = scores(1, 0), scores(1024, 1e9)
    assert large["test"]["mean"] == pytest.approx(1024 * small["test"]["mean"], rel=1e-3)
    values = {
        part: torch.tensor(
            [
                (int(row["line"]) - 2) % 7 + 0.5
                for row in read_rows(Path(small["run"], "split.csv"))
                if row["split"] == part
            ]
        )
        for part in ("train", "test")
    }
    assert small["trivial"]["test"]["mean"] == pytest.approx(
        (values["test"] - values["train"].median()).abs().mean().item()
    )


def test_a_target_that_cannot_be_scored_is_named():
    path = table([0, 1, 1, 0, 1], [1, 0, 0, 1, 0, 0], ["train", "val", "test"], header=["a", "b", "split"])
    summary = Path(gtricks.run(quick("gin_plus", path, target=["a", "b"]))["run"], "summary.txt").read_text()
    assert "the test score leaves out b: roc_auc is not defined there" in summary


def test_cross_validation_writes_out_of_fold_predictions():
    path = table([row / 7 for row in range(60)])
    result = gtricks.run(quick("gin_plus", path, {"data.folds": 3}, seeds=2), "run")
    assert [(each["seed"], each["split"]) for each in result["seeds"]] == [
        (seed, fold) for seed in (0, 1) for fold in range(3)
    ]
    rows = read_rows("run/out_of_fold.csv")
    assert [row["smiles"] for row in rows] == chemicals()
    assert all(
        split[f"split_{row['fold']}"] == "test" for row, split in zip(rows, read_rows("run/split.csv"), strict=True)
    )
    for fold in range(3):  # with two seeds, mean and deviation give back both predictions
        errors = [
            abs(float(row["a_pred"]) + sign * float(row["a_std"]) / 2**0.5 - float(row["a"]))
            for row in rows
            if row["fold"] == str(fold)
            for sign in (1, -1)
        ]
        assert sum(errors) / len(errors) == pytest.approx(
            sum(each["test"] for each in result["seeds"][fold::3]) / 2, rel=1e-4
        )


ODD = [
    "[13CH3:4]*",
    "N->[Pt]",
    "[Na+].[Cl-]",
    "F/C=C/[13C@@H](O)[O]",
    "C" * 300 + "C1CC1/C=C/F",
    "[2H]O[2H]",
    "Cl[Pt@SP1](Cl)(N)N",
]


@pytest.mark.parametrize("real", [False, True])
def test_rdkits_bytes_say_what_rdkit_says(real, monkeypatch):
    texts = (
        [row["smiles"] for row in read_rows(shared("data/moleculenet/hiv/raw/HIV.csv"))[::20]] if real else chemicals()
    )
    with rdBase.BlockLogs():
        molecules = list(filter(None, map(Chem.MolFromSmiles, texts + ODD)))
    asked = []
    monkeypatch.setattr("gtricks.data.molecules.ask_rdkit", lambda each: asked.append(each) or ask_rdkit(each))
    for ours, theirs in zip(rdkit_tables(molecules), zip(*map(ask_rdkit, molecules), strict=True), strict=False):
        assert ours.tolist() == [row for part in theirs for row in part.tolist()]
    assert 1 <= len(asked) <= 2, "this RDKit writes another format, so featurising is right but slow"


@pytest.mark.parametrize(
    ("name", "target", "task", "rows"),
    [
        ("bace/raw/bace.csv", "Class", "binary", 1513),
        ("bbbp/raw/BBBP.csv", "p_np", "binary", 2039),
        ("esol/raw/delaney-processed.csv", "measured*", "regression", 1128),
        ("freesolv/raw/SAMPL.csv", "expt", "regression", 642),
        ("lipo/raw/Lipophilicity.csv", "exp", "regression", 4200),
        ("tox21/raw/tox21.csv", ["NR-*", "SR-*"], "multilabel", 7823),
    ],
)
def test_moleculenet_reads_as_it_is(name, target, task, rows):
    data = own(shared(f"data/moleculenet/{name}"), target=target)
    assert (data.layout.given.task, len(data.y)) == (task, rows)
    assert len(data.splits[0].test) == pytest.approx(rows / 10, rel=0.25)
