"""Each reader on small files in its publisher's format and, where they are at hand, on the real ones."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch
from helpers import shared

from gtricks import registry
from gtricks.data import as_split, deal
from gtricks.data.loading import load_dataset
from gtricks.errors import InputError

PAIRS = np.array([[0, 1], [1, 0], [2, 1], [3, 3], [4, 2]])  # an edge listed both ways, and a loop
LABELS, PARTS = np.array([0, 1, 1, 0, 1]), {"train": [0, 3], "valid": [1], "test": [2, 4]}
MASKS = [np.isin(np.arange(5), rows) for rows in PARTS.values()]
LINKS = scipy.sparse.coo_matrix((np.ones(5), PAIRS.T), (5, 5))


def at(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def table(name, rows):
    at(name).write_bytes(gzip.compress("".join(",".join(map(str, np.atleast_1d(row))) + "\n" for row in rows).encode()))


def ogb(stem, split):
    def write(x):
        proteins = stem == "proteins"
        table(f"ogb/ogbn_{stem}/raw/edge.csv.gz", PAIRS[[0, 2, 4]] if proteins else PAIRS)
        table(f"ogb/ogbn_{stem}/raw/node-label.csv.gz", LABELS[:, None].repeat(112 if proteins else 1, 1))
        table(f"ogb/ogbn_{stem}/raw/{'edge' if proteins else 'node'}-feat.csv.gz", x[:3] if proteins else x)
        for part, rows in PARTS.items():
            table(f"ogb/ogbn_{stem}/split/{split}/{part}.csv.gz", rows)
        if proteins:
            x[:] = np.stack([x[0], x[0] + x[1], x[1] + x[2], 0 * x[0], x[2]])

    return write


def heterophilous(stem):
    masks = {f"{part}_masks": np.stack([mask] * 10) for part, mask in zip(("train", "val", "test"), MASKS, strict=True)}
    return lambda x: np.savez(
        at(f"heterophilous/{stem}/raw/{stem}.npz"), node_features=x, node_labels=LABELS, edges=PAIRS, **masks
    )


def physics(x):
    matrices = {"adj": LINKS.tocsr(), "attr": scipy.sparse.csr_matrix(x * 3)}  # counts, which are read as 0 or 1
    arrays = {
        f"{name}_{key}": getattr(matrix, key)
        for name, matrix in matrices.items()
        for key in ("data", "indices", "indptr", "shape")
    }
    np.savez(at("coauthor/Physics/raw/ms_academic_phy.npz"), labels=LABELS, **arrays)
    np.savez("coauthor/Physics/coauthor-physics_split.npz", **PARTS)


def wikics(x):
    links = [PAIRS[PAIRS[:, 0] == node, 1].tolist() for node in range(5)]
    masks = {
        "train_masks": [MASKS[0].tolist()],
        "val_masks": [[False] * 5],
        "stopping_masks": [MASKS[1].tolist()],
        "test_mask": MASKS[2].tolist(),
    }
    at("wikics/raw/data.json").write_text(
        json.dumps({"features": x.tolist(), "labels": LABELS.tolist(), "links": links, **masks})
    )


def reddit(x):
    np.savez(
        at("reddit/raw/reddit_data.npz"), feature=x, label=LABELS, node_types=[1, 2, 3, 1, 3], node_ids=np.arange(5)
    )
    scipy.sparse.save_npz("reddit/raw/reddit_graph.npz", LINKS)


def pokec(x):
    scipy.io.savemat(
        at("pokec/raw/pokec.mat"), {"node_feat": x, "edge_index": PAIRS.T, "label": LABELS, "num_nodes": 5}
    )
    np.save("pokec/raw/pokec-splits.npy", [{part: np.array(rows) for part, rows in PARTS.items()}] * 5)


WRITERS = {
    "ogbn-arxiv": ogb("arxiv", "time"),
    "ogbn-products": ogb("products", "sales_ranking"),
    "ogbn-proteins": ogb("proteins", "species"),
    **{name: heterophilous(name) for name in ("questions", "roman_empire", "amazon_ratings")},
    **{write.__name__: write for write in (physics, wikics, reddit, pokec)},
}


@pytest.fixture(autouse=True)
def _data_is_here(tmp_path, monkeypatch):
    monkeypatch.setenv("GTRICKS_DATA", str(tmp_path))


@pytest.mark.parametrize("name", WRITERS)
def test_a_small_file_in_the_real_format(name):
    source = registry.Registry().load("dataset", name)[0]()
    x = np.random.default_rng(0).integers(2, size=(5, source.shapes().node.values)).astype(np.float32)
    WRITERS[name](x)
    data = load_dataset(source)
    assert sorted(data.graphs.edge_index.T.tolist()) == [[0, 1], [1, 0], [1, 2], [2, 1], [2, 4], [4, 2]]
    assert data.graphs.node["values"].tolist() == x.tolist()
    assert data.y[:, -1].tolist() == LABELS.tolist()
    assert [rows.tolist() for rows in data.splits[-1]] == list(PARTS.values())
    if name == "ogbn-proteins":
        assert data.graphs.edges.total(data.graphs.edge["values"]).tolist() == x.tolist()


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # np.load leaves a damaged archive open
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda _: b"<html>Sign in</html>"])
def test_a_damaged_file_is_bad_input(name, damage):
    source = registry.Registry().load("dataset", name)[0]()
    WRITERS[name](np.ones((5, source.shapes().node.values), np.float32))
    path = source.files()[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="replace or delete it"):
        load_dataset(source)


def test_files_of_another_shape_are_bad_input():
    WRITERS["questions"](np.ones((5, 9), np.float32))
    with pytest.raises(InputError, match="should have 301 finite values"):
        load_dataset(registry.Registry().load("dataset", "questions")[0]())


@pytest.mark.filterwarnings("ignore")  # the Planetoid pickles name modules that SciPy has deprecated
@pytest.mark.parametrize(
    ("name", "nodes", "edges", "sizes"),
    [
        ("cora", 2708, 10_556, [140, 500, 1000]),
        ("citeseer", 3327, 9104, [120, 500, 1000]),
        ("pubmed", 19_717, 88_648, [60, 500, 1000]),
        ("photo", 7650, 238_162, [4590, 1530, 1530]),
        ("computers", 13_752, 491_722, [8251, 2750, 2751]),
        ("cs", 18_333, 163_788, [10_999, 3666, 3668]),
        ("minesweeper", 10_000, 78_804, [5000, 2500, 2500]),
        ("tolokers", 11_758, 1_038_000, [5879, 2939, 2940]),
        ("chameleon", 890, 2 * 8854, None),
        ("squirrel", 2223, 2 * 46_998, None),
    ],
)
def test_the_real_files(name, nodes, edges, sizes, monkeypatch):
    monkeypatch.setenv("GTRICKS_DATA", str(shared("data")))
    source = registry.Registry().load("dataset", name)[0]()
    data = source.read()
    data.check(source.shapes())
    assert (data.graphs.num_nodes, len(data.graphs.edges)) == (nodes, edges)
    assert list(map(len, data.splits[0])) == sizes if sizes else len(data.splits) == 10


def test_digits_joins_like_to_like():
    data = load_dataset(registry.Registry().load("dataset", "digits")[0]())
    source, target = data.graphs.edge_index
    assert target.bincount().min() >= 8
    assert (data.y[source] == data.y[target]).float().mean() > 0.95


def test_a_stratified_split_keeps_the_shares_of_the_classes():
    classes = torch.tensor([0] * 100 + [1] * 10 + [2])
    assert [classes[rows].bincount().tolist() for rows in as_split(deal(range(111), (0.6, 0.2, 0.2), classes))] == [
        [60, 6, 1],
        [20, 2],
        [20, 2],
    ]
