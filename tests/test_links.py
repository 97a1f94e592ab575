"""Link prediction: no leak, the metrics, the pair tricks, and each way in and out."""

import dataclasses
import json
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import Communities, Toy, command, quick, read_rows, toy_recipe, write_rows
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.metrics import average_precision_score, roc_auc_score
from torch_geometric.data import Data

import gtricks
from gtricks import ops
from gtricks.data import Shapes
from gtricks.data.links import Links
from gtricks.errors import InputError
from gtricks.hooks import Trick, hookimpl
from gtricks.recipe import Training
from gtricks.train.problem import Problem
from gtricks.train.task import Task
from gtricks_plugins.tricks.anchor_distance import AnchorDistance

sys.modules["outdated"] = None  # or importing ogb asks the network for a newer release

PAIR_TRICKS = ["adamic_adar", "anchor_distance", "common_neighbors", "resource_allocation"]
CPU = torch.device("cpu")


def linked(tricks=(), settings=(), data=None, backbone="gcn", extra=None, **links):
    recipe = toy_recipe(backbone, tricks, settings, data or Communities(), extra)
    return dataclasses.replace(recipe, links=Links(**links))


def as_set(pairs):
    return set(map(frozenset, pairs.reshape(-1, 2).tolist()))


def evaluator(kind, name):
    return __import__(f"ogb.{kind}proppred", fromlist=["Evaluator"]).Evaluator(name)


def task(metric, **shapes):
    return Task(Shapes(**{"level": "link", "task": "binary"} | shapes), Training(metric=metric))


@given(st.integers(0, 999))
def test_link_metrics_equal_ogbs_and_scikit_learns_with_gaps_and_ties(seed):
    scores = torch.randint(30, (25, 1, 7), generator=torch.Generator().manual_seed(seed)).double() / 30
    y = torch.zeros(25, 1, 7).index_fill_(2, torch.tensor([0]), 1).index_fill_(2, torch.tensor([3]), torch.nan)
    own, others = scores[:, 0, 0], scores[:, 0, [1, 2, 4, 5, 6]]
    given = {"y_pred_pos": own, "y_pred_neg": others.flatten()}
    assert task("hits@20").score(scores, y) == evaluator("link", "ogbl-ddi").eval(given)["hits@20"]
    ranks = evaluator("link", "ogbl-citation2").eval(given | {"y_pred_neg": others})["mrr_list"]
    assert task("mrr").score(scores, y) == pytest.approx(float(ranks.mean()))
    for name, oracle in (("roc_auc", roc_auc_score), ("ap", average_precision_score)):
        assert task(name).score(scores, y) == pytest.approx(oracle(y[~y.isnan()], scores[~y.isnan()]))


@given(st.integers(0, 999))
def test_graph_metrics_equal_ogbs_with_gaps_and_ties(seed):
    random = np.random.default_rng(seed)
    y = random.choice([0, 1, np.nan], (40, 128), p=[0.6, 0.05, 0.35])
    y[:2, 0], scores = [0, 1], random.integers(5, size=(40, 128)) / 5
    for name, metric, key, count in (("ogbg-molpcba", "ap", "ap", 128), ("ogbg-moltox21", "roc_auc", "rocauc", 12)):
        theirs = evaluator("graph", name).eval({"y_true": y[:, :count], "y_pred": scores[:, :count]})[key]
        ours = task(metric, level="graph", task="multilabel", outputs=count)
        assert ours.score(torch.tensor(scores[:, :count]), torch.tensor(y[:, :count])) == pytest.approx(theirs)
    # Of six tokens, 4 is unknown and 5 is the end; the truth has words beyond the vocabulary in their place.
    names = [random.choice([0, 1, 2, 3, 6, 7], random.integers(1, 8)).tolist() for _ in range(20)]
    tokens = random.integers(6, size=(20, 5))
    guesses = [row[: [*row, 5].index(5)] for row in tokens.tolist()]
    theirs = evaluator("graph", "ogbg-code2").eval({"seq_ref": names, "seq_pred": guesses})["F1"]
    ours = task(None, level="graph", task="sequence", outputs=30, positions=5)
    assert ours.score(
        torch.tensor(tokens).double(), torch.tensor([[*name, *[5] * 7][:7] for name in names])
    ) == pytest.approx(theirs)


@pytest.mark.parametrize("source", [Communities(), Toy(level="node", triangles=True)], ids=["one graph", "many"])
def test_held_out_edges_reach_no_hook_and_no_message(source):
    seen = []

    class Spy(Trick):
        @hookimpl
        def prepare(self, graphs):
            seen.append(graphs.edge_index.T)

    recipe = linked(
        ["rwse"], data=source, extra={"spy": Spy()}, **{"batch_size": 100} if isinstance(source, Communities) else {}
    )
    problem = Problem(recipe)
    feed, learner, (split,) = problem.feed(0, CPU), problem.learner(problem.replicates[0]), problem.data.splits
    train, val, test = (as_set(problem.data.pairs[rows]) for rows in split)
    assert train | val | test == as_set(source.read().graphs.edge_index.T)
    assert (as_set(seen[0]), train & (val | test), len(test)) == (train, set(), pytest.approx(len(train) / 8.5, abs=1))
    batches = list(feed.training(torch.Generator()))
    assert (len(batches), sum(int(batch.y.nansum()) for batch in batches)) == (len(feed), len(train))
    for batch in batches:
        edges = as_set(torch.stack([batch.edges.source, batch.edges.target], dim=1))
        assert as_set(batch.pairs[batch.y[:, 0] == 1]) <= edges
        assert not as_set(batch.pairs[batch.y[:, 0] == 0]) & edges
        assert batch.members.target[batch.pairs].diff().eq(0).all()
    counts = []
    learner.model.register_forward_pre_hook(lambda _, given: counts.append(len(given[0].edges)))
    feed.predictions(learner, "test")
    assert 0 < sum(counts) <= 2 * len(train)


@pytest.mark.parametrize("metric", ["mrr", "mrr_filtered", "mrr_extended"])
@pytest.mark.parametrize(
    "source", [Communities(nodes=30), Toy(level="node", triangles=True, count=12)], ids=["one", "many"]
)
def test_mrr_ranks_each_end_among_all_nodes_of_its_graph(metric, source):
    problem = Problem(linked(["residual"], [f"train.metric={metric}", "head.kind=dot"], data=source))
    feed, learner, data = problem.feed(0, CPU), problem.learner(problem.replicates[0]), problem.data
    whole = next(feed._batcher.with_pairs(torch.arange(len(data.graphs)), 99, data.pairs))[0]
    z, edges, ranks = learner.eval().model(whole).embedding.detach(), as_set(data.pairs), []
    for u, v in [*(pairs := data.pairs[data.splits[0].test]).tolist(), *pairs.flip(1).tolist()]:
        rivals = [
            w
            for w in (data.graphs.owners == data.graphs.owners[u]).nonzero()[:, 0].tolist()
            if w != v and (metric == "mrr" or {u, w} not in edges) and (metric != "mrr_extended" or w != u)
        ]
        ranks.append(1 + sum(float((z[u] * z[w]).sum() - (z[u] * z[v]).sum()) > 0 for w in rivals))
    assert feed.score(feed.predictions(learner, "test"), "test") == pytest.approx(
        np.mean(1 / np.array(ranks)), abs=1e-9
    )


def test_the_pair_features_are_networkxs():
    problem = Problem(linked(PAIR_TRICKS))
    graph = nx.Graph(problem.data.graphs.edge_index.T.tolist())
    pairs = [pair for pair in nx.non_edges(graph) if sum(pair) % 7 == 0]
    batch = next(problem.feed(0, CPU).training(torch.Generator())).replace(pairs=torch.tensor(pairs))
    parts = problem.learner(problem.replicates[0]).model.network.head.rest.added.parts
    for name, theirs in {
        "common_neighbors": [len(list(nx.common_neighbors(graph, *pair))) for pair in pairs],
        "adamic_adar": [score for *_, score in nx.adamic_adar_index(graph, pairs)],
        "resource_allocation": [score for *_, score in nx.resource_allocation_index(graph, pairs)],
    }.items():
        torch.testing.assert_close(parts[name](batch), parts[name].linear(torch.tensor(theirs).float()[:, None]))


def test_shared_neighbours_come_in_pieces_and_ignore_loops_and_repeats(monkeypatch):
    monkeypatch.setattr("gtricks.ops.pairs._ENTRIES_AT_ONCE", 3)
    edges = ops.Edges(torch.tensor([0, 2, 2, 0, 1]), torch.tensor([0, 0, 0, 1, 2]), 4)
    pairs = torch.tensor([[0, 1], [0, 2], [1, 2], [0, 3]])
    assert ops.shared_neighbors(edges, pairs, torch.tensor([1, 10, 100, 1000])).tolist() == [100, 10, 1, 0]


def test_with_every_node_an_anchor_the_distance_is_the_capped_mean():
    graphs = Toy(count=12).read().graphs
    ours = AnchorDistance(anchors=40, set_size=40, cap=3).prepare(graphs).node["anchor_distance"][:, 0]
    graph = nx.Graph(graphs.edge_index.T.tolist())
    for nodes in map(sorted, nx.connected_components(graph)):
        sums = np.array([sum(min(hops, 3) for hops in nx.shortest_path_length(graph, node).values()) for node in nodes])
        assert ours[nodes].tolist() == pytest.approx((sums - sums.min()) / max(np.ptp(sums), 1), abs=1e-5)


@pytest.mark.parametrize("backbone", ["gcn", "gatedgcn", "gat", "mlp"])
def test_other_tricks_stack_on_links(backbone):
    tricks = [
        *PAIR_TRICKS,
        "batch_norm",
        "dropout",
        "ffn",
        "flag",
        "jumping_knowledge",
        "loge",
        "ncontrast",
        "virtual_node",
    ]
    assert 0 < gtricks.run(linked(tricks, ["train.metric=hits@5"], backbone=backbone))["val"]["mean"] <= 1


def friends(held_out=((0, 1), (2, 5))):
    """Six circles of ten, with the first rows of edges.csv for testing."""
    graph = nx.planted_partition_graph(6, 10, 0.6, 0.01, seed=0)
    graph.remove_edges_from([(0, 1), (2, 5), (3, 44)])
    write_rows("net/nodes.csv", [["id", "circle"], *([f"n{node}", f"c{node // 10}"] for node in reversed(range(60)))])
    rows = [[u, v, "test"] for u, v in held_out] + [
        [*ends, "val" if at % 7 == 0 else "train"] for at, ends in enumerate(graph.edges)
    ]
    write_rows("net/edges.csv", [["source", "target", "split"], *([f"n{u}", f"n{v}", part] for u, v, part in rows)])
    return "net"


def test_other_test_edges_change_nothing_in_training():
    recipe = quick("link_gcn", friends(), {"head.kind": "mlp"}, with_tricks=[*PAIR_TRICKS, "rwse", "degree_profile"])
    one = gtricks.run(recipe, "one")
    friends([(1, 0), (3, 44), (44, 3)])
    other = gtricks.run(recipe, "other")
    assert (one["val"], one["data_hash"] == other["data_hash"]) == (other["val"], False)
    torch.testing.assert_close(
        *(load_file(f"{name}/seed-0/best.safetensors") for name in ("one", "other")), rtol=0, atol=0
    )


def test_from_a_folder_to_predictions_for_pairs(capsys):
    status, out, _ = command(
        capsys, "run", "link_gcn", "--data", friends(), "--set", "train.epochs=60", "--out", "run", "--json"
    )
    result = json.loads(out)
    assert (status, result["level"], result["sizes"]["test"], result["val"]["mean"] > 0.85) == (0, "link", 2, True)
    assert {"source": "n1", "target": "n0", "split": "test"} in read_rows("run/split.csv")
    assert len(gtricks.predict("run", "net")) == sum(result["sizes"].values())
    write_rows(
        "net/pairs.csv",
        [["note", "Source", "Target"], ["near", "n0", "n1"], ["far", "n0", "n59"], ["back", "n1", "n0"]],
    )
    assert command(capsys, "predict", "run", "net", "--out", "links.csv")[0] == 0
    near, far, back = read_rows("links.csv")
    assert (near["note"], near["link_pred"], near["link_prob_1"]) == ("near", "1", back["link_prob_1"])
    assert float(near["link_prob_1"]) > float(far["link_prob_1"])
    friends([(3, 44)])  # what is marked test passes no message
    assert gtricks.predict("run", "net")["link_prob_1"][0] == float(near["link_prob_1"])
    write_rows("net/pairs.csv", [["source", "target"], ["n0", "nobody"]])
    assert "pairs.csv, line 2" in command(capsys, "predict", "run", "net", "--out", "links.csv")[2]


def test_directed_links_in_python_and_named_data():
    ends = torch.tensor([[u, u + step] for u in range(40) for step in (1, 2, 3)]).T
    graph = Data(x=torch.arange(43.0)[:, None] / 43, edge_index=ends)
    gtricks.run(quick("link_gcn", graph), "run")
    graph.edge_label_index = torch.tensor([[5, 9], [9, 5]])
    forward, backward = gtricks.predict("run", graph)["link_prob_1"]
    assert forward != backward
    gtricks.run(quick("link_gcn", "digits"), "digits")
    every = gtricks.predict("digits", "digits")
    write_rows("some.csv", [["source", "target"], every.row(77)[:2]])
    (one,) = gtricks.predict("digits", "digits", settings={"data.pairs": "some.csv"})["link_prob_1"]
    assert one == pytest.approx(every["link_prob_1"][77])


def test_links_can_be_ablated():
    result = gtricks.ablate(
        quick("link_gcn", friends(), {"train.metric": "mrr"}), seeds=2, try_tricks="common_neighbors"
    )
    assert [row["low"] < row["high"] for row in result["tricks"]] == [True, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": "nci"}, "needs a graph folder"),
        ({"data": "ogbn-proteins"}, "give its edges away"),
        ({"target": "circle"}, "data.target does not go with"),
        ({"settings": {"data.task": "link"}}, "such as link_gcn"),
        ({"settings": {"train.metric": "accuracy"}}, "no metric for links"),
        ({"settings": {"links.fractions": [0.8, 0.1, 0.1]}}, "their own split"),
        ({"settings": {"head.kind": "none"}}, "choose dot"),
        ({"data": "digits", "settings": {"links.negatives": 10**6}}, "set links.negatives"),
        ({"with_tricks": "label_input"}, "here they are on links"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        gtricks.run(gtricks.load_recipe("link_gcn", **{"data": friends()} | changes))
    assert not Path("runs").exists()


def negatives(feed, name):
    return feed._part(name).places[feed._part(name).y == 0]


def test_validation_and_test_have_their_own_negatives_and_none_is_a_known_edge():
    rows = read_rows(f"{friends()}/edges.csv")
    parts = ["train", "val", "test", "", ""]
    write_rows(
        "net/edges.csv",
        [rows[0].keys(), *([row["source"], row["target"], parts[at % 5]] for at, row in enumerate(rows))],
    )
    problem = Problem(quick("link_gcn", "net", {"links.negatives": 5}))
    val, test = (as_set(negatives(problem.feed(0, CPU), name)) for name in ("val", "test"))
    assert len(val & test) < len(val) / 4
    assert not (val | test) & as_set(problem.data.graphs.edge_index.T)


@pytest.mark.parametrize(("directed", "heading"), [(True, "left out"), (False, "conflict")])
def test_a_training_edge_whose_reverse_is_held_out_is_dropped_and_noted(directed, heading):
    friends()
    rows = read_rows("net/edges.csv")
    with Path("net/edges.csv").open("a") as file:
        file.write(f"{rows[3]['target']},{rows[3]['source']},test\n")
    problem = Problem(quick("link_gcn", "net", {"data.directed": directed}))
    train = sum(row["split"] == "train" for row in rows) - 1
    assert (problem.sizes()["train"], problem.sizes()["test"]) == (train, 3)
    assert len(problem.data.graphs.edges) == train * (2 - directed)
    assert heading in dict(problem.data.notes)


def test_scores_that_would_mean_nothing_are_refused():
    with pytest.raises(InputError, match=r"hits@50 needs 50 .* set links\.negatives to \d+"):
        gtricks.run(quick("link_gcn", friends(), {"train.metric": "hits@50"}))
    with pytest.raises(InputError, match="nearly every pair is an edge"):
        gtricks.run(
            quick(
                "link_gcn", Data(edge_index=torch.tensor(list(nx.complete_graph(9).to_directed().edges)).T, num_nodes=9)
            )
        )
    for count in (1, 9):
        gtricks.run(quick("link_gcn", "net", {"links.negatives": count}), f"run{count}")
    assert "in links.negatives" in gtricks.compare(["run1", "run9"])["warnings"][0]
