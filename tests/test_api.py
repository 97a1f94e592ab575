from pathlib import Path

import pytest
import torch
from helpers import Communities, quick
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch_geometric.data import Batch, Data

import gtricks


def one_graph(masks=True):
    data = Communities(nodes=300).read()
    graph = Data(data.graphs.node["values"], data.graphs.edge_index, y=data.y[:, 0].long() + 5)
    for part, rows in data.splits[0]._asdict().items() if masks else ():
        graph[f"{part}_mask"] = torch.isin(torch.arange(300), rows)
    return graph


def chains(count=100):
    """The target is the number of nodes of kind 7."""
    graphs = []
    for size in torch.randint(2, 9, (count,)).tolist():
        x, forward = 7 * torch.randint(2, (size, 1)), torch.arange(size).unfold(0, 2, 1).T
        graphs.append(
            Data(x, torch.cat([forward, forward.flip(0)], 1), torch.rand(2 * size - 2), y=(x == 7).sum() + 0.5)
        )
    return graphs


@pytest.mark.parametrize("masks", [True, False])
def test_one_pyg_graph(masks):
    graph = one_graph(masks)
    result = gtricks.run(quick("bag_of_tricks", graph, {"train.epochs": 60, "train.lr": 0.02}))
    assert (result["level"], result["sizes"]) == ("node", {"train": 180, "val": 60, "test": 60})
    tested = [line.endswith("test") for line in Path(result["run"], "split.csv").read_text().splitlines()[1:]]
    assert not masks or tested == graph.test_mask.tolist()
    right = torch.tensor(gtricks.predict(result["run"], graph)["y_pred"].cast(int).to_list()) == graph.y
    assert right[tested].float().mean().item() == pytest.approx(result["test"]["mean"])
    assert result["test"]["mean"] > 0.85


def test_a_test_mask_alone_is_held_out_and_minus_one_is_an_amount():
    graph = Data(torch.ones(40, 2).numpy(), y=torch.arange(40) - 1, test_mask=torch.arange(40) >= 20)
    data = quick("tuned_gcn", graph).data.read()
    assert (data.splits[0].test.tolist(), data.y[0].item()) == (list(range(20, 40)), -1)


def test_a_list_of_pyg_graphs():
    result = gtricks.run(quick("gin_plus", chains(300), {"train.epochs": 30, "train.lr": 0.01}))
    assert result["test"]["mean"] < result["trivial"]["test"]["mean"] / 3
    fresh = chains(9)
    answers = gtricks.predict(result["run"], Batch.from_data_list(fresh))
    assert answers["y_pred"].to_list() == pytest.approx([graph.y.item() for graph in fresh], abs=1)
    with pytest.raises(gtricks.InputError, match="handed over in Python"):
        gtricks.run(gtricks.load_recipe(Path(result["run"], "recipe.toml")))


@pytest.mark.parametrize(
    ("name", "data"), [("gin_plus", chains), ("bag_of_tricks", one_graph), ("graph_mlp", one_graph)]
)
def test_a_loop_of_ones_own(name, data):
    built = gtricks.build(quick(name, data()))
    before, optimizer = built.score("val"), torch.optim.Adam(built.model.parameters(), 0.02)
    for _ in range(25):
        for batch in built.batches():
            optimizer.zero_grad()
            built.loss(built.model(batch), batch).backward()
            optimizer.step()
    assert built.score("val") < before / 2 if data is chains else built.score("val") > before + 0.2
    assert built.model.predict(built.batch(data())).isfinite().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda graph: graph.edge_index.add_(1), "edge_index should be"),
        (lambda graph: graph.x[0].fill_(torch.nan), "x has a value that is not finite"),
        (lambda graph: graph.update({"adj_t": graph.pop("edge_index")}), "must be in edge_index"),
        (lambda graph: graph.update({"y": ["a"] * 300}), "y must be a tensor"),
        (lambda graph: graph.update({"x": torch.ones(300, 2, 2)}), "x should be a vector or matrix"),
        (lambda graph: graph.pop("y"), "needs its labels"),
        (lambda graph: graph.val_mask.fill_(True), "overlap"),
    ],
)
def test_faulty_pyg_data_is_refused(change, message):
    graph = one_graph()
    graph.edge_index[0, 0] = 299
    change(graph)
    with pytest.raises(gtricks.InputError, match=message):
        gtricks.run(quick("tuned_gcn", graph))


def test_the_other_commands_have_their_functions():
    assert "rwse" in [entry.name for entry in gtricks.installed("tricks")]
    recipe = quick("tuned_gcn", "digits")
    model = gtricks.load_model(gtricks.run(recipe)["run"])
    assert gtricks.describe(recipe)["parameters"] == sum(parameter.numel() for parameter in model.parameters())


def test_tensorboard_logs():
    result = gtricks.run(quick("tuned_gcn", "digits", {"train.epochs": 3}), "run", tensorboard=True)
    logged = EventAccumulator("run/seed-0").Reload().Scalars("accuracy/val")
    assert [event.step for event in logged] == [1, 2, 3]
    assert max(event.value for event in logged) == pytest.approx(result["val"]["mean"])
