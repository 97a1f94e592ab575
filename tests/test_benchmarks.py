"""The 14 benchmarks of GNN+: each reader on files in its publisher's format, and each recipe on what it reads."""

import csv
import dataclasses
import gzip
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import GNN_PLUS, learner_for, shared
from test_node_datasets import at, table

import gtricks
from gtricks.data import ATOM_INPUTS, BOND_INPUTS
from gtricks.data.loading import load_dataset
from gtricks.errors import InputError
from gtricks.recipe import Overrides, load_recipe
from gtricks.train import Progress
from gtricks.train.loop import Trainer
from gtricks.train.problem import Problem
from gtricks_plugins.datasets import ogbg
from gtricks_plugins.datasets.generated import LikeCluster, LikePattern

sys.modules["outdated"] = None  # or importing ogb asks the network for a newer release

NODES, PATH = 5, torch.tensor([[0, 1, 2, 3], [1, 2, 3, 4]])
BOTH_WAYS = torch.cat([PATH, PATH.flip(0)], dim=1)
PARTS = {"train": range(4), "val": range(4, 6), "test": range(6, 8)}


def codes(rows, inputs):
    return torch.stack([torch.randint(size, (rows,)) for size in inputs.codes], dim=1)


def benchmarking(stem, colours=0, kinds=0, classes=10):
    def graph(number):
        if colours:
            inputs = {"x": torch.rand(NODES, colours), "pos": torch.rand(NODES, 2), "edge_attr": torch.rand(8)}
            return {**inputs, "edge_index": BOTH_WAYS, "y": torch.tensor([number])}
        return {
            "x": torch.eye(kinds)[torch.arange(NODES) % kinds],
            "edge_index": BOTH_WAYS,
            "y": torch.arange(NODES) % classes,
        }

    return lambda: torch.save(
        [list(map(graph, rows)) for rows in PARTS.values()], at(f"gnn_benchmark/{stem}/raw/{stem}_v2.pt")
    )


def peptides(stem, targets):
    def write():
        for part, rows in PARTS.items():
            graphs = [
                (codes(NODES, ATOM_INPUTS), codes(8, BOND_INPUTS), BOTH_WAYS, torch.full((1, targets), row % 2.0))
                for row in rows
            ]
            torch.save(graphs, at(f"lrgb/{stem}/raw/{part}.pt"))

    return write


def superpixels(stem, last):
    def write():
        for part, rows in PARTS.items():
            graphs = [
                (300 * torch.rand(NODES, 14).double(), torch.rand(8, 2), BOTH_WAYS, [0, 0, 1, 2, last]) for _ in rows
            ]
            at(f"lrgb/{stem}/raw/{part}.pickle").write_bytes(pickle.dumps(graphs))

    return write


def malnet():
    for part, rows in PARTS.items():
        names = [f"{['adware', 'benign'][row % 2]}/family/{row}" for row in rows]
        at(f"malnet_tiny/raw/split_info_tiny/type/{part}.txt").write_text("".join(f"{name}\n" for name in names))
        for name in names:
            at(f"malnet_tiny/raw/malnet-graphs-tiny/{name}.edgelist").write_text("#\n" * 5 + "0\t1\n1\t2\n1\t7\n7\t9\n")


def ogb(stem, split, labels, **inputs):
    def write():
        files = {
            "edge": PATH.T.repeat(8, 1),
            "num-node-list": [NODES] * 8,
            "num-edge-list": [4] * 8,
            "graph-label": labels,
        }
        for name, rows in (files | {name.replace("_feat", "-feat"): make() for name, make in inputs.items()}).items():
            table(f"ogb/ogbg_{stem}/raw/{name}.csv.gz", np.asarray(rows))
        for part, rows in zip(("train", "valid", "test"), PARTS.values(), strict=True):
            table(f"ogb/ogbg_{stem}/split/{split}/{part}.csv.gz", rows)

    return write


MOLECULES = {"node_feat": lambda: codes(40, ATOM_INPUTS), "edge_feat": lambda: codes(32, BOND_INPUTS)}
NAMES = ["get name", "set name", "nan", "get a b c d e f name", "get new", "name", "set name", "run"]
WRITERS = {
    "mnist": benchmarking("MNIST", colours=1),
    "cifar10": benchmarking("CIFAR10", colours=3),
    "pattern": benchmarking("PATTERN", kinds=3, classes=2),
    "cluster": benchmarking("CLUSTER", kinds=7, classes=6),
    "peptides_func": peptides("peptides-func", 10),
    "peptides_struct": peptides("peptides-struct", 11),
    "pascalvoc_sp": superpixels("pascalvoc-sp", 20),
    "coco_sp": superpixels("coco-sp", 90),
    "malnet_tiny": malnet,
    "molhiv": ogb("molhiv", "scaffold", [0, 1] * 4, **MOLECULES),
    "molpcba": ogb("molpcba", "scaffold", [["", *[str(row % 2)] * 126, ""] for row in range(8)], **MOLECULES),
    "ppa": ogb("ppa", "species", [0, 36] * 4, edge_feat=lambda: torch.rand(32, 7)),
    "code2": ogb(
        "code2",
        "project",
        NAMES,
        node_feat=lambda: [[97, 10029]] * 40,
        node_depth=lambda: [0, 1, 2, 20, 50] * 8,
        node_is_attributed=lambda: [1, 0, 1, 1, 1] * 8,
    ),
}


@pytest.fixture(autouse=True)
def _data_is_here(monkeypatch):
    monkeypatch.setenv("GTRICKS_DATA", str(Path.cwd()))


def read(stem):
    WRITERS[stem]()
    return load_recipe(f"gnn_plus/{stem}_gcn").dataset()


def test_all_42_recipes_have_the_published_settings_and_sizes():
    rows = list(csv.DictReader(shared("spec/gnn_plus_settings.csv").read_text().splitlines()))
    assert len(rows) == 42
    for row in rows:
        stem = row["dataset"].lower().removeprefix("ogbg-").replace("-", "_")
        recipe = load_recipe(f"gnn_plus/{stem}_{row['layer'].split('_')[0]}")
        learner, train = learner_for(recipe), recipe.train
        assert learner.count_parameters() == pytest.approx(int(row["params"]), rel=0.015), recipe.name
        assert learner.loss.task.metric_name == row["metric"].replace("subtoken", "token")
        assert ("class_weights" in recipe.tricks) == row["loss"].startswith("weighted")
        ours = (
            train.epochs,
            train.batch_size,
            train.lr,
            train.weight_decay,
            round(train.warmup * train.epochs),
            train.clip,
        )
        keys = ("epochs", "batch_size", "lr", "weight_decay", "warmup_epochs", "clip_norm")
        assert ours == tuple(float(row[key] or 0) for key in keys)


@pytest.mark.parametrize("stem", WRITERS)
def test_each_published_model_takes_a_step_on_files_in_the_real_format(stem):
    WRITERS[stem]()
    for backbone in GNN_PLUS:
        problem = Problem(load_recipe(f"gnn_plus/{stem}_{backbone}"))
        feed = problem.feed(0, torch.device("cpu"))
        trainer = Trainer(problem.learner(problem.replicates[0]), problem.recipe.train, feed, Progress(seed=0, split=0))
        before = trainer.optimizer.weights.clone()
        assert trainer.step(next(feed.training(torch.Generator())), 10**3).isfinite()
        assert not trainer.optimizer.weights.equal(before)
        assert np.isfinite(feed.judge(trainer.learner, feed.validation_logits(trainer.learner))).all()
    assert list(problem.sizes().values()) == [
        size * NODES ** (problem.unfitted.given.level == "node") for size in (4, 2, 2)
    ]
    assert not list(Path().rglob("processed"))


def test_what_the_readers_change():
    assert read("coco_sp").y[:NODES, 0].tolist() == [0, 0, 1, 2, 80]
    assert read("malnet_tiny").graphs.edge_index[:, :4].tolist() == [[0, 1, 1, 3], [1, 2, 3, 4]]
    assert read("molpcba").y.isnan().sum(0).tolist() == [8, *[0] * 126, 8]
    values = read("mnist").graphs.node["values"][:NODES]
    assert values[:, 1:].equal(torch.load("gnn_benchmark/MNIST/raw/MNIST_v2.pt")[0][0]["pos"])


def test_code2_is_cut_linked_and_worded_as_in_the_paper(monkeypatch):
    monkeypatch.setattr(ogbg, "MOST_NODES", 4)
    monkeypatch.setattr(ogbg, "WORDS", 3)
    WRITERS["code2"]()
    data = ogbg.Code().read()
    graphs, (low, high) = data.graphs, data.graphs.edge_ptr[1:3]
    edges = torch.cat([graphs.edge_index.T[low:high] - 4, graphs.edge["codes"][low:high]], dim=1).tolist()
    forward = [[0, 1, 0], [1, 2, 0], [2, 3, 0], [0, 2, 1], [2, 3, 1]]
    assert sorted(edges) == sorted(
        [[u, v, kind, 0] for u, v, kind in forward] + [[v, u, kind, 1] for u, v, kind in forward]
    )
    assert data.layout.targets[0].classes == ("name", "get", "set", "<unknown>", "<end>")
    assert data.y[[0, 3, 4]].tolist() == [[1, 0, *[4] * 6], [1, 6, 7, 8, 9, 10, 11, 0], [1, 12, *[4] * 6]]


def test_a_model_learns_sequences_and_predicts_them_as_words(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "NAMES", ["get name"] * 8)
    ogb(
        "code2",
        "project",
        NAMES,
        node_feat=lambda: [[1, 2]] * 40,
        node_depth=lambda: [0] * 40,
        node_is_attributed=lambda: [0] * 40,
    )()
    settings = ["backbone.hidden=8", "backbone.layers=1", "train.lr=0.1", "train.epochs=25", "train.seeds=[0,1]"]
    result = gtricks.run(load_recipe("gnn_plus/code2_gcn", Overrides(settings)))
    assert (result["metric"], result["test"]["mean"], result["trivial"]["test"]["mean"]) == ("token_f1", 1, 1)
    assert set(gtricks.predict(result["run"], "ogbg-code2")["name_pred"]) == {"get name"}


@pytest.mark.parametrize("stem", ["mnist", "molhiv", "pascalvoc_sp"])
def test_a_missing_or_damaged_file_is_named(stem):
    source = load_recipe(f"gnn_plus/{stem}_gin").data
    with pytest.raises(InputError, match="Put these there"):
        source.files()
    WRITERS[stem]()
    source.files()[0].write_bytes(gzip.compress(b"0,77\n"))
    with pytest.raises(InputError, match="does not hold the data"):
        load_dataset(source)


def test_a_real_molecule_set_is_read_as_ogb_reads_it(monkeypatch):
    from ogb.io.read_graph_raw import read_csv_graph_raw

    monkeypatch.setenv("GTRICKS_DATA", str(shared("data")))
    theirs, data = (
        read_csv_graph_raw(str(shared("data/ogb/ogbg_molbace/raw")), add_inverse_edge=True),
        ogbg.BACE().read(),
    )
    graphs = data.graphs
    ends = np.concatenate(
        [graph["edge_index"].T + start for graph, start in zip(theirs, graphs.node_ptr.tolist(), strict=False)]
    )
    edges = np.concatenate([ends, np.concatenate([graph["edge_feat"] for graph in theirs])], axis=1)
    assert sorted(torch.cat([graphs.edge_index.T, graphs.edge["codes"]], dim=1).tolist()) == sorted(edges.tolist())
    assert np.array_equal(graphs.node["codes"], np.concatenate([graph["node_feat"] for graph in theirs]))
    assert list(map(len, data.splits[0])) == [1210, 151, 152]


def test_proteins_has_its_published_size_and_can_be_cross_validated(monkeypatch):
    monkeypatch.setenv("GTRICKS_DATA", str(shared("data")))
    problem = Problem(gtricks.load_recipe("gin_plus", data="proteins", settings={"data.folds": 10}))
    graphs = problem.data.graphs
    assert (len(graphs), graphs.num_nodes, len(graphs.edges), len(problem.replicates)) == (1113, 43471, 162088, 10)


def density(data, chosen):
    """Of the edges between the pairs of nodes that `chosen(one label, another)` picks."""
    graphs, y = data.graphs, data.y[:, 0]
    pairs = sum(
        int(chosen(own[:, None], own).fill_diagonal_(False).sum()) for own in y.split(graphs.node_ptr.diff().tolist())
    )
    return int(chosen(*y[graphs.edge_index]).sum()) / pairs


def test_generated_clusters_have_the_stated_distribution():
    data = LikeCluster(graphs=240).read()
    marked = data.graphs.node["values"].argmax(1)
    assert [density(data, torch.eq), density(data, torch.ne)] == pytest.approx([0.55, 0.25], abs=0.005)
    assert data.graphs.num_nodes / 240 == pytest.approx(117, abs=4)
    assert marked.bincount()[1:].tolist() == [240] * 6
    assert (marked[marked > 0] == data.y[marked > 0, 0] + 1).all()
    assert [len(data.graphs.owners[rows].unique()) for rows in data.splits[0]] == [200, 20, 20]


def test_generated_patterns_recur_in_fresh_graphs():
    data = LikePattern(graphs=200).read()
    planted = dataclasses.replace(data.graphs, node={"values": data.graphs.node["values"] * data.y})
    contents = torch.zeros(200, 3).index_add_(0, planted.owners, planted.node["values"])
    inner = planted.owners[planted.edge_index[0, data.y[planted.edge_index, 0].bool().all(0)]].bincount()
    assert contents[:100].equal(contents[100:])
    assert inner[:100].equal(inner[100:])
    assert not planted.node_ptr.diff()[:100].equal(planted.node_ptr.diff()[100:])
    assert density(data, torch.ne) == pytest.approx(0.5, abs=0.005)
