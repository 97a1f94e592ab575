"""Files as people save them."""

import gzip
from pathlib import Path

import polars as pl
import pytest
import torch
from helpers import chemicals, own, write_rows
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

from gtricks.data.loading import tensors_of
from gtricks.data.own.options import LARGEST_TABLE
from gtricks.data.own.reading import TableFile
from gtricks.errors import InputError

ROWS = [["id", "smiles", "logS"], *([f"m{row}", text, row / 4 - 3] for row, text in enumerate(chemicals()))]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def same_as_clean(path, **options):
    Path("clean.csv").write_text(CLEAN)
    torch.testing.assert_close(
        tensors_of(own(path, target="logS", **options)), tensors_of(own("clean.csv", target="logS")), rtol=0, atol=0
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " "),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\n", ",\n").replace("logS,", "logS"),
        lambda text: text.replace("smiles,logS", "SMILES ,Log S"),
        lambda text: text.replace("smiles", "structure"),
        lambda text: "Solubility, measured in 2020\n\n" + text,
        lambda text: "sep=;\nTarget;logS;\n;;\n" + text.replace(",", ";"),
        lambda text: "Compound,Compound,Assay\n" + text,
        lambda text: text.replace("\nm7,", "\n\n  \n,,\nm7,") + ",,\n\n",
        lambda text: text.replace("m7,", '"m,""7""\nx",'),
        lambda text: text.replace("-", "\N{MINUS SIGN}"),
        lambda text: text.replace("id,", ",").replace("\n", ",,\n").replace("-2.5,,", "-2.5,check,later"),
        lambda text: text + "Total,,12\n",
    ],
)
def test_text_in_many_forms(change):
    Path("my.CSV").write_text(change(CLEAN), "utf-8", newline="")
    same_as_clean("my.CSV")


def test_other_formats():
    frame = pl.read_csv(CLEAN.encode())
    Path("my.tsv.gz").write_bytes(gzip.compress(CLEAN.replace(",", "\t").encode()))
    frame.write_parquet("my [1].parquet")
    frame.write_excel("my.xlsx", position="B3")
    for name in ("my.tsv.gz", "my [1].parquet", "my.xlsx"):
        same_as_clean(name)
    write_rows("bare.csv", ROWS[1:])
    assert own("bare.csv", header=False, target="-1").y.equal(own("clean.csv").y)


def test_a_workbook_keeps_every_digit():
    pl.DataFrame({"smiles": chemicals(), "Kd": [1.25e-12 * row for row in range(60)]}).write_excel("my.xlsx")
    assert own("my.xlsx").y[:, 0].tolist() == pytest.approx([1.25e-12 * row for row in range(60)], rel=1e-14, abs=0)


def test_sdf():
    with Chem.SDWriter("my.sdf") as writer:
        for name, text, value in [*ROWS[1:], ("ala", "C[C@H](N)C(=O)O", 1)]:
            molecule = Chem.AddHs(Chem.MolFromSmiles(text))
            molecule.SetProp("_Name", name), molecule.SetProp("logS", str(value))
            writer.write(molecule)
    Path("my.sdf").write_text(Path("my.sdf").read_text().replace(" N   0", " Xx  0", 1))
    data = own("my.sdf", target="logS")
    assert data.keys["smiles"] == [Chem.CanonSmiles(text) for text in [*chemicals()[1:], "C[C@H](N)C(=O)O"]]
    assert data.y[:-1, 0].tolist() == [row[2] for row in ROWS[2:]]
    assert "record 1:" in data.notes[-1][1]


cell = st.text(st.sampled_from('ab7é ,;"\n'), max_size=6).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(cell, cell, cell), min_size=1, max_size=80), st.integers(1, 200))
def test_blocks_of_any_size_give_each_cell_and_its_line(rows, size):
    blocks = list(TableFile(Path(write_rows("my.csv", [["a", "b", "c"], *rows])), ["a"]).blocks(size))
    assert [row for block in blocks for row in block.frame.rows()] == rows
    lines = [2 + sum(1 + "".join(row).count("\n") for row in rows[:at]) for at in range(len(rows))]
    assert [line for block in blocks for line in block.lines] == lines


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda text: text.replace(",-2.5\n", ",about 2\n"),
            "my.csv, line 4: logS is 'about 2', which is not a plain number",
        ),
        (lambda text: text.replace(",-2.5\n", ",inf\n"), "line 4: logS is 'inf'"),
        (lambda text: text.replace(",-2.5\n", ",#DIV/0!\n"), "line 4: logS is '#DIV/0!'"),
        (lambda text: text.replace(",-2.5\n", ',"1,234"\n'), "line 4: logS is '1,234'"),
        (lambda text: text.replace(",-2.5\n", ",-2,5\n"), "line 4: there are 4 cells, but 3 columns"),
        (lambda text: text.replace("m2,", '5" disk,'), "line 4: a quote is misplaced"),
        (lambda text: text.replace("m2,", '"open,'), "line 4: a quote is misplaced"),
        (lambda text: text.replace("5\n", "5 mg\n").replace("0\n", "0 mg\n"), "line 2: logS is '-3.0 mg'"),
        (lambda text: text.replace("logS", "logP"), "no column is named logS (the target); did you mean logP?"),
        (lambda text: text.replace("id,", "logS,"), "2 columns named logS"),
        (lambda text: text.split("\n", 1)[1], "seems to have no header"),
        (lambda text: text.split("\n")[0], "has 0 rows"),
        (lambda text: "", "my.csv is empty"),
        (lambda text: text.replace("m2", "é").encode("cp1252"), "save it as CSV UTF-8"),
        (lambda text: text.encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_value(change, message):
    content = change(CLEAN)
    Path("my.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as caught:
        own("my.csv", target="logS")
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["my.xlsx", "my.parquet", "my.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(name):
    Path(name).write_text(CLEAN)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        own(name)


def test_a_table_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.delattr("hashlib.file_digest")  # hashing for the cache would read all of it
    with Path("huge.csv").open("wb") as file:
        file.truncate(LARGEST_TABLE + 1)
    with pytest.raises(InputError, match="more than 4 GiB"):
        own("huge.csv")
