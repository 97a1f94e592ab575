"""Node-level backbones and arrangements against PyTorch Geometric and the papers' formulas."""

import csv
import dataclasses

import pytest
import torch
import torch.nn.functional as F
from helpers import Communities, batch_of, learner_for, prepared, shared, toy_recipe
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from gtricks import registry
from gtricks.recipe import Overrides, load_recipe

BARE = ["encoder.kind=none", "head.kind=none"]


def built(backbone, tricks=(), settings=(), data=None):
    recipe = toy_recipe(backbone, tricks, settings, data or Communities())
    batch = batch_of(prepared(recipe))
    model = learner_for(recipe).model.eval()
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    return model, batch, batch.node["values"], torch.stack([batch.edges.source, batch.edges.target])


def layers(model):
    return model.network.body.layers


def gcn(conv, x, edge_index):
    theirs = GCNConv(conv.linear.in_features, conv.linear.out_features)
    theirs.lin.weight, theirs.bias = conv.linear.weight, conv.bias
    return theirs(x, edge_index)


@pytest.mark.parametrize("heads", [1, 4])
def test_gat_equals_pyg(heads):
    model, batch, x, edge_index = built("gat", settings=["encoder.kind=none", f"backbone.heads={heads}"])
    ours, theirs = layers(model)[0].conv, GATConv(5, 12 // heads, heads)
    theirs.lin.weight, theirs.bias = ours.linear.weight, ours.bias
    theirs.att_src.data, theirs.att_dst.data = ours.vectors.view(2, 1, heads, -1)
    torch.testing.assert_close(ours(x, None, batch)[0], theirs(x, edge_index))


def test_gat_with_edge_scores_equals_pyg():
    model, batch, x, edge_index = built("gat", ["edge_features"], ["encoder.kind=none"])
    ours, theirs, e = (
        layers(model)[0].conv,
        GATConv(5, 12, edge_dim=1, fill_value=0.0),
        torch.randn(edge_index.shape[1], 12),
    )
    theirs.lin.weight, theirs.bias = ours.linear.weight, ours.bias
    theirs.att_src.data, theirs.att_dst.data = ours.vectors.view(2, 1, 1, -1)
    theirs.lin_edge.weight.data, theirs.att_edge.data = torch.ones(12, 1), torch.full((1, 1, 12), 1 / 12)
    torch.testing.assert_close(ours(x, e, batch)[0], theirs(x, edge_index, ours.edge.score(ours.edge.linear(e).relu())))


def test_uniform_symmetric_attention_is_a_gcn():
    model, batch, x, edge_index = built("gat", ["symmetric_attention"], ["encoder.kind=none"])
    conv = layers(model)[0].conv
    conv.vectors.data.zero_()
    torch.testing.assert_close(conv(x, None, batch)[0], gcn(conv, x, edge_index))


def test_symmetric_attention_scores_the_scaled_source():
    model, batch, x, edge_index = built("gat", ["symmetric_attention"], ["encoder.kind=none"])
    conv, joined = layers(model)[0].conv, torch.eye(len(x)).index_put_(tuple(edge_index), torch.tensor(1.0))
    root, z = joined.sum(1, keepdim=True).sqrt(), conv.linear(x)
    scores = F.leaky_relu((z / root) @ conv.vectors[0] + (z @ conv.vectors[1])[:, None], 0.2)
    wanted = root * (scores.masked_fill(joined == 0, -torch.inf).softmax(1) @ (z / root)) + conv.bias
    torch.testing.assert_close(conv(x, None, batch)[0], wanted)


@pytest.mark.parametrize("features", [5, 30])
@pytest.mark.parametrize("tricks", [[], ["self_loops"]])
def test_sage_equals_pyg(features, tricks):
    model, batch, x, edge_index = built("sage", tricks, ["encoder.kind=none"], Communities(features=features))
    assert (edge_index[0] == edge_index[1]).sum() == len(x) * len(tricks)
    ours, theirs = layers(model)[0].conv, SAGEConv(features, 12)
    theirs.lin_l, theirs.lin_r = ours.neighbors, ours.own
    torch.testing.assert_close(ours(x, None, batch)[0], theirs(x, edge_index))


@pytest.mark.parametrize(
    ("mode", "join"), [("sum", sum), ("max", lambda h: torch.maximum(*h)), ("concat", lambda h: torch.cat(h, 1))]
)
def test_tuned_gnns_arrangement(mode, join):
    settings = ["encoder.kind=none", "tricks.residual.kind=linear", f"tricks.jumping_knowledge.mode={mode}"]
    model, batch, h, edge_index = built("gcn", ["residual", "layer_norm", "jumping_knowledge"], settings)
    states = []
    for layer in layers(model):
        h = F.layer_norm(
            gcn(layer.conv, h, edge_index) + layer.node.skip.linear(h), [12], *layer.node.norm.parameters()
        ).relu()
        states.append(h)
    torch.testing.assert_close(model(batch).logits, model.network.head.linear_0(join(states)))


def test_bag_of_tricks_arrangement():
    model, batch, x, edge_index = built(
        "gcn", ["residual", "normalize_features"], [*BARE, "tricks.residual.kind=linear"]
    )
    torch.testing.assert_close(x.abs().sum(1), torch.ones(len(x)))
    first, last = layers(model)
    h = (gcn(first.conv, x, edge_index) + first.node.skip.linear(x)).relu()
    torch.testing.assert_close(tuple(model(batch)), (gcn(last.conv, h, edge_index) + last.node.skip.linear(h), h))


def test_pre_activation_arrangement():
    model, batch, x, edge_index = built("gcn", ["layer_norm"], ["backbone.order=pre_activation"])
    h = model.network.encoder.inputs.linear(x)
    for layer in layers(model):
        h = gcn(layer.conv, F.layer_norm(h, [12], *layer.before.norm.parameters()).relu(), edge_index)
    h = F.layer_norm(h, [12], *layers(model)[-1].closing.norm.parameters()).relu()
    torch.testing.assert_close(model(batch).logits, model.network.head.linear_0(h))


def test_graph_mlps_arrangement_needs_no_edges():
    model = learner_for(load_recipe("graph_mlp")).model.eval()
    data = Communities(features=64).read()
    batch = batch_of(dataclasses.replace(data, graphs=data.graphs.with_edges(torch.zeros(2, 0, dtype=torch.long), {})))
    first, second = layers(model)
    z = second.conv.linear(F.layer_norm(F.gelu(first.conv.linear(batch.node["values"])), [256], eps=1e-6))
    torch.testing.assert_close(tuple(model(batch)), (model.network.head.linear_0(z), z), atol=1e-4, rtol=0)
    assert model.predict(batch).equal(model.predict(batch_of(data)))


def test_drop_edge_hides_its_share_from_each_layer_in_training_only():
    model, batch, *_ = built("gat", ["drop_edge"], ["tricks.drop_edge.rate=0.3"], Communities(nodes=3000))
    seen = []
    for layer in layers(model):
        layer.register_forward_pre_hook(lambda _, args: seen.append(args[2].edges))
    model.train()(batch), model.eval()(batch)
    assert [edges.weight.mean().item() for edges in seen[:2]] == pytest.approx([0.7, 0.7], abs=0.015)
    assert seen[0].loops.mean().item() == pytest.approx(0.7, abs=0.03)
    assert (seen[0].weight * seen[1].weight).mean().item() == pytest.approx(0.49, abs=0.015)
    assert seen[2] is seen[3] is batch.edges


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("cora_gcn", 46_119),
        ("cora_gat", 92_373),
        ("citeseer_gat", 237_586),
        ("pubmed_mlp", 129_027),
        ("arxiv_gcn", 238_632),
        ("arxiv_gat", 1_441_580),
        ("reddit_gat", 462_459),
    ],
)
def test_bag_of_tricks_recipes_have_the_published_sizes(name, count):
    assert learner_for(load_recipe(f"bag_of_tricks/{name}")).count_parameters() == count


def test_pre_activation_has_the_published_size():
    settings = ["encoder.kind=linear", "backbone.order=pre_activation", "backbone.layers=5", "backbone.hidden=200"]
    recipe = load_recipe("tuned_gcn", Overrides(settings, without_tricks=["residual"], data="ogbn-products"))
    assert learner_for(recipe).count_parameters() == 233_047


def test_tuned_recipes_have_the_published_settings():
    rows = csv.DictReader(shared("spec/node_settings.csv").read_text().splitlines())
    rows = [row for row in rows if row["paper"] == "tunedGNN"]
    assert len(rows) == sum(name.startswith("tuned_gnn/") for name in registry.shipped_recipes())
    for row in rows:
        data = row["dataset"].lower().removeprefix("ogbn-").removesuffix("-filtered").replace("-", "_")
        recipe = load_recipe(f"tuned_gnn/{data}_{row['model'].lower().removeprefix('graph')}")
        train, backbone = recipe.train, recipe.backbone
        ours = (
            backbone.layers,
            backbone.hidden // getattr(backbone, "heads", 1),  # The paper states the width of one head.
            recipe.tricks["dropout"].rate,
            train.lr,
            train.weight_decay,
            train.epochs,
        )
        assert ours == tuple(float(row[key]) for key in ("layers", "width", "dropout", "lr", "weight_decay", "epochs"))
        assert ("residual" in recipe.tricks, recipe.encoder.kind != "none") == (
            row["residual"] != "none",
            row["pre_linear"] == "true",
        )
        assert bool({"neighbor_sampling", "partition"} & recipe.tricks.keys()) == (row["batching"] != "full")
        assert {"batch_norm", "layer_norm"} & recipe.tricks.keys() == {f"{row['norm']}_norm"} - {"none_norm"}
