import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import own, quick, shared, write_rows

import gtricks
from gtricks.errors import InputError

IDS = ["u9", "007", "7", "NA", *(f"n{row}" for row in range(16))]
NODES = [["id", "label"], *([name, "ab"[row % 2]] for row, name in enumerate(IDS))]


def folder(edges, nodes=NODES, graphs=None):
    for name, rows in (("nodes", nodes), ("edges", edges), ("graphs", graphs)):
        if rows:
            write_rows(f"g/{name}.csv", rows)
    return "g"


def pairs(data, *fields):
    columns = [[data.keys["id"][node] for node in ends] for ends in data.graphs.edge_index.tolist()]
    return sorted(zip(*columns, *(data.graphs.edge[name].flatten().tolist() for name in fields), strict=True))


def test_ids_are_text_and_an_edge_listed_both_ways_counts_once():
    path = folder([["source", "target"], ["007", "7"], ["7", "007"], ["NA", "u9"], ["7", "7"]])
    assert pairs(own(path)) == [("007", "7"), ("7", "007"), ("7", "7"), ("NA", "u9"), ("u9", "NA")]
    assert pairs(own(path, directed=True)) == [("007", "7"), ("7", "007"), ("7", "7"), ("NA", "u9")]


def test_the_ends_of_an_edge_go_by_name():
    assert pairs(own(folder([["target_id", "Source ID", "km"], ["7", "NA", 1]]), directed=True)) == [("NA", "7")]


def test_a_prediction_reads_weights_only_if_training_did():
    plain = [["source", "target"], *itertools.pairwise(IDS)]
    weighted = [[*row, weight] for row, weight in zip(plain, ["weight", *range(19)], strict=True)]
    renamed = [["user", "label"], *NODES[1:]]
    blind = gtricks.run(quick("tuned_gcn", folder(plain, renamed), {"data.id": "user"}))["run"]
    wanted = gtricks.predict(blind, "g")["label_prob_a"]
    assert gtricks.predict(blind, folder(weighted))["label_prob_a"].equals(wanted)
    aware = gtricks.run(quick("tuned_gcn", "g"))["run"]
    with pytest.raises(InputError, match="has no column weight"):
        gtricks.predict(aware, folder(plain))


def test_edges_that_differ_in_weight_or_features_are_all_kept():
    edges = [
        ["Weight", "to", "from", "km"],
        [2, "7", "NA", ""],
        [2, "NA", "7", ""],
        [3, "7", "NA", ""],
        [0.5, "u9", "7", 4],
    ]
    assert pairs(own(folder(edges)), "weight") == [
        ("7", "NA", 2),
        ("7", "NA", 3),
        ("7", "u9", 0.5),
        ("NA", "7", 2),
        ("NA", "7", 3),
        ("u9", "7", 0.5),
    ]


def test_columns_are_scaled_and_coded_by_the_training_rows():
    nodes = [
        ["id", "age", "vip", "city", "word", "label", "split"],
        ["a", 10, "yes", "Rome", 1, 0.5, "train"],
        ["b", 30, "no", "NA", 0, 1.5, "train"],
        ["c", "", "", "Rome", 0, 2.5, "train"],
        ["d", 50, "YES", "Oslo", 1, 0.5, "val"],
        ["e", "n/a", "no", "", 0, "", ""],
    ]
    data = own(folder([["source", "target"]], nodes))
    layout = data.layout.fitted(data.graphs, data.y, data.splits[0].train)
    encoded = layout.encode(data.graphs, data.layout.columns).node
    assert encoded["codes"].flatten().tolist() == [1, 0, 1, 2, 2]
    #                                       age vip word, then whether age and vip are missing
    assert encoded["values"].tolist() == [
        [-1, 1, 1, 0, 0],
        [1, 0, 0, 0, 0],
        [0, 0, 0, 1, 1],
        [3, 1, 1, 0, 0],
        [0, 0, 0, 1, 0],
    ]
    assert (layout.shapes.node.codes, layout.shapes.node.values, layout.given.target_mean) == ((3,), 5, (1.5,))


def test_neither_the_order_of_columns_nor_a_new_spelling_changes_a_prediction():
    nodes = [
        ["id", "label", "city", "age", "size"],
        *([f"n{row}", row % 2, ["Rome", "Oslo"][row % 2], row, row % 7] for row in range(50)),
    ]
    usual = gtricks.predict(gtricks.run(quick("tuned_gcn", folder([["source", "target"]], nodes)))["run"], "g")
    run = gtricks.run(quick("tuned_gcn", folder([["source", "target"]], [row[::-1] for row in nodes])))["run"]
    folder([["source", "target"]], [[str(cell).replace("Rome", "ROME") for cell in row] for row in nodes])
    assert gtricks.predict(run, "g")["label_prob_1"].equals(usual["label_prob_1"])


def test_free_text_is_no_feature():
    nodes = [["id", "label", "bio", "zip"], *([f"n{row}", row % 2, f"likes {row}", row % 3] for row in range(50))]
    data = own(folder([["source", "target"]], nodes), categorical="zip")
    assert [(column.name, column.kind) for column in data.layout.columns] == [("zip", "category")]
    assert ("not used", "bio (free text)") in data.notes


@pytest.mark.parametrize(
    "save",
    [
        lambda x: np.save("g/node_features.npy", x),
        lambda x: np.savez("g/node_features.npz", x=x),
        lambda x: scipy.sparse.save_npz("g/node_features.npz", scipy.sparse.csr_array(x)),
    ],
)
def test_wide_features(save):
    path, x = folder([["source", "target"]]), np.eye(20, 300)
    save(x)
    assert own(path).graphs.node["values"].tolist() == x.tolist()
    save(x[1:])
    with pytest.raises(InputError, match=r"shape is \(19, 300\), and the nodes table has 20 rows"):
        own(path)


def many_graphs():
    """Triangles and paths, whose nodes are listed round-robin under the same ids."""
    nodes = [
        ["graph", "id", "mass"],
        *([f"g{graph}", node, graph + node / 4] for node in range(3) for graph in range(40)),
    ]
    edges = [
        ["graph", "source", "target"],
        *([f"g{graph}", node, (node + 1) % 3] for graph in range(40) for node in range(2 + graph % 2)),
    ]
    return folder(
        edges,
        nodes,
        [
            ["id", "shape", "heat"],
            *([f"g{graph}", ["path", "triangle"][graph % 2], graph % 3] for graph in reversed(range(41))),
        ],
    )


def test_many_graphs():
    data = own(many_graphs(), target="shape")
    assert data.graphs.node["numbers"][:3, 0].tolist() == [39, 39.25, 39.5]
    assert data.graphs.edge_ptr.diff()[:3].tolist() == [0, 6, 4]
    assert data.graphs.owners[data.graphs.edge_index].diff(dim=0).eq(0).all()
    assert data.notes[-1] == ("left out", f"{Path('g/graphs.csv')}, line 2: the graph has no nodes")
    recipe = quick("gin_plus", "g", {"train.epochs": 30, "train.lr": 0.01, "train.select_by": "loss"}, target="shape")
    rows = gtricks.predict(gtricks.run(recipe)["run"], "g")
    assert rows["shape_pred"].to_list() == [None, *rows["shape"][1:]]
    assert rows["error"].to_list() == ["the graph has no nodes", *[None] * 40]


def test_node_targets_over_many_graphs_are_split_by_graph_and_written_back_in_order():
    data = own(many_graphs(), target="mass")
    assert sum(len(data.graphs.owners[rows].unique()) for rows in data.splits[0]) == 40
    run = gtricks.run(quick("tuned_gcn", "g", target="mass"))["run"]
    interleaved = gtricks.predict(run, "g")
    header, *rows = Path("g/nodes.csv").read_text().splitlines()
    Path("g/nodes.csv").write_text("\n".join([header, *sorted(rows)]))
    assert interleaved["mass_pred"].n_unique() > 3
    assert gtricks.predict(run, "g")["mass_pred"].to_list() == pytest.approx(
        interleaved.sort("graph", "id")["mass_pred"].to_list(), abs=1e-4
    )


@pytest.mark.parametrize("backbone", ["gcn", "gin", "gatedgcn", "gat", "sage", "mlp"])
def test_no_features_and_no_edges(backbone):
    result = gtricks.run(quick("tuned_gcn", folder([["source", "target"]]), {"backbone.name": backbone}))
    assert gtricks.predict(result["run"], "g")["label_prob_a"].is_finite().all()


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "message"),
    [
        ([["source", "target"], ["7", "07"]], NODES, {}, "edges.csv, line 2: target is '07', which is no id in"),
        ([["source", "target"], ["7", ""]], NODES, {}, "edges.csv, line 2: target is empty"),
        ([["source", "target"]], [*NODES, ["NA", "a"]], {}, "nodes.csv, line 22: id is 'NA', as on line 5"),
        ([["source", "target", "weight"], ["7", "NA", -1]], NODES, {}, "line 2: weight is '-1'"),
        ([["7", "NA"], ["NA", "u9"]], NODES, {}, "seems to have no header"),
        ([["a", "b", "c"], ["7", "NA", 1]], NODES, {}, "has no column source (data.edge_source)"),
        ([["source", "target"], ["a", "b"]], NODES, {}, "add --set data.id=label"),
        (None, NODES, {}, "has no edges.csv, only nodes.csv; name the file with --set data.edges=FILE"),
        ([["source", "target"]], [*NODES, ["Total", ""]], {}, "line 22: id is 'Total', which has no edges"),
        (
            [["source", "target"]],
            [[*row, cell] for row, cell in zip(NODES, ["city", "ROME.", *["Rome"] * 19], strict=True)],
            {},
            "line 2: city is 'ROME.', and elsewhere 'Rome'",
        ),
        ([["source", "target"]], NODES, {"ignore": "lable"}, "did you mean label?"),
        ([["source", "target"]], NODES, {"target": "id"}, "cannot be a target and something else too"),
        (
            [["source", "target"]],
            [[*row, cell] for row, cell in zip(NODES, ["age", "x", *range(19)], strict=True)],
            {},
            "line 2: age is 'x'",
        ),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_value(edges, nodes, options, message):
    with pytest.raises(InputError) as caught:
        own(folder(edges, nodes), **options)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("name", "options", "nodes", "features", "classes"),
    [
        ("lastfm_asia", {"nodes": "target.csv"}, 7624, 0, 18),
        (
            "twitch_engb",
            {"nodes": "ENGB_target.csv", "edges": "ENGB_edges.csv", "id": "new_id", "ignore": "id", "target": "mature"},
            7126,
            3,
            2,
        ),
        (
            "facebook_pages",
            {
                "nodes": "facebook_target.csv",
                "edges": "facebook_edges.csv",
                "ignore": "facebook_id",
                "target": "page_type",
            },
            22_470,
            0,
            4,
        ),
        (
            "cora_linqs",
            {"nodes": "cora.content.gz", "edges": "cora.cites", "header": False, "target": -1},
            2708,
            1433,
            7,
        ),
        (
            "webkb_wisconsin",
            {"nodes": "wisconsin.content", "edges": "wisconsin.cites", "header": False, "target": -1},
            265,
            1703,
            5,
        ),
    ],
)
def test_real_folders_read_with_options_alone(name, options, nodes, features, classes):
    data = own(shared(f"data/csv/{name}"), **options)
    assert (data.graphs.num_nodes, len(data.layout.columns), len(data.layout.targets[0].classes)) == (
        nodes,
        features,
        classes,
    )
    assert len(torch.cat(data.splits[0])) == nodes
