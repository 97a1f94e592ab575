"""Layers against the authors' outputs, PyTorch Geometric and dense algebra."""

import json

import pytest
import torch
from helpers import SIX, Toy, batch_of, learner_for, shared, toy_recipe
from torch_geometric.nn import GCNConv, GINConv, GINEConv, ResGatedGraphConv, global_max_pool, global_mean_pool

from gtricks import ops
from gtricks.data import Batch
from gtricks.model import Pool
from gtricks.recipe import load_recipe


def single_graph(edge_index, nodes):
    order = edge_index[1].argsort(stable=True)
    members = ops.Edges(torch.arange(nodes), torch.zeros(nodes, dtype=torch.long), 1, num_sources=nodes)
    return Batch(ops.Edges(*edge_index[:, order], nodes), members, {}, {}, {}, torch.zeros(1, 1)), order


def first_layer(backbone, tricks, *settings):
    return learner_for(toy_recipe(backbone, tricks, ["backbone.hidden=4", *settings])).model.network.body.layers[0]


OUR_NAMES = {
    "conv.weight": "conv.linear.weight",
    "mlp_1": "conv.mlp.first",
    "mlp_2": "conv.mlp.second",
    "gate_edge": "conv.edge",
    "bn_node": "node.norm",
    "bn_edge": "edge.norm",
    "bn_ffn_in": "node.after_ffn.entry.norm",
    "ffn_1": "node.after_ffn.body.widen",
    "ffn_2": "node.after_ffn.body.narrow",
    "bn_ffn_out": "node.after_ffn.body.norm",
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 2e-4)])
@pytest.mark.parametrize(
    ("case", "backbone", "settings"),
    [
        ("gatedgcn", "gatedgcn", []),
        ("gcn_with_edges", "gcn", ["backbone.propagation=sum"]),
        ("gcn_without_edges", "gcn", []),
        ("gin_with_edges", "gin", []),
    ],
)
def test_layers_match_the_released_gnn_plus_code(case, backbone, settings, dtype, tolerance):
    spec = json.loads(shared("spec/gnn_plus_layers.json").read_text())
    inputs, wanted, has_edges = spec["inputs"], spec["cases"][case], case != "gcn_without_edges"
    layer = first_layer(backbone, ["batch_norm", "residual", "ffn"] + ["edge_features"] * has_edges, *settings).to(
        dtype
    )
    theirs = {name: torch.tensor(value, dtype=dtype) for name, value in wanted["weights"].items()}
    if case == "gatedgcn":
        for kind in ("weight", "bias"):
            theirs[f"conv.node.{kind}"] = torch.cat(
                [theirs.pop(f"{part}.{kind}") for part in ("self", "message", "gate_target", "gate_source")]
            )
    weights = {
        next((name.replace(a, b) for a, b in OUR_NAMES.items() if name.startswith(a)), name): value
        for name, value in theirs.items()
    }
    assert weights.keys() == dict(layer.named_parameters()).keys()
    layer.load_state_dict(weights, strict=False)

    x, e, probe = (torch.tensor(inputs[name], dtype=dtype) for name in ("x", "edge_attr", "probe"))
    batch, order = single_graph(torch.tensor(inputs["edge_index"]), len(x))
    nodes, edges = layer(x.requires_grad_(), e[order] if has_edges else None, batch)
    (nodes * probe).sum().backward()
    assert ("_Node" in type(nodes.grad_fn).__name__) == (dtype is torch.float32)
    for got, name in [(nodes, "node_out"), (x.grad, "grad_x")] + (
        [(edges[order.argsort()], "edge_out")] if has_edges else []
    ):
        torch.testing.assert_close(got, torch.tensor(wanted[name], dtype=dtype), rtol=0, atol=tolerance)


@pytest.mark.parametrize(("model", "count"), [("gcn", 260_177), ("gin", 477_241), ("gatedgcn", 413_355)])
def test_zinc_recipes_have_the_published_sizes(model, count):
    assert learner_for(load_recipe(f"gnn_plus/zinc_{model}")).count_parameters() == count


@pytest.fixture
def graph():
    """Directed, with a loop, a repeated edge and a lone node."""
    edge_index = torch.tensor([[0, 1, 1, 2, 2, 3, 3, 0, 4], [1, 0, 2, 1, 2, 0, 0, 4, 3]])
    batch, order = single_graph(edge_index, 6)
    return torch.randn(6, 4), torch.randn(9, 4), edge_index[:, order], batch


def test_bare_gcn_is_the_textbook_one(graph):
    x, _, edge_index, batch = graph
    ours, theirs = first_layer("gcn", []).conv, GCNConv(4, 4)
    theirs.lin.weight = ours.linear.weight
    torch.testing.assert_close(ours(x, None, batch)[0], theirs(x, edge_index))


def test_first_order_gcn_with_the_papers_edge_term(graph):
    x, e, (source, target), batch = graph
    conv = first_layer("gcn", ["edge_features"], "backbone.propagation=first_order", "backbone.edge_term=linear").conv
    degree, wanted = target.bincount(minlength=6), conv.linear(x)
    for u, v, feature in zip(source, target, e, strict=True):
        wanted[v] += (conv.linear(x[u]) + conv.edge(feature)) / (degree[u] * degree[v]).sqrt()
    torch.testing.assert_close(conv(x, e, batch)[0], wanted)


@pytest.mark.parametrize("edge_term", [None, "shared", "linear"])
def test_gin_equals_pyg(graph, edge_term):
    x, e, edge_index, batch = graph
    settings = [f"backbone.edge_term={edge_term}"] if edge_term else []
    ours = first_layer("gin", ["edge_features"] if edge_term else [], "backbone.epsilon=0.25", *settings).conv
    theirs = (GINEConv if edge_term else GINConv)(torch.nn.Sequential(*ours.mlp.children()), eps=0.25)
    inputs = [ours.edge(e) if edge_term == "linear" else e] if edge_term else []
    torch.testing.assert_close(ours(x, e if edge_term else None, batch)[0], theirs(x, edge_index, *inputs))


def test_the_papers_gatedgcn_equals_pyg(graph):
    x, _, edge_index, batch = graph
    ours, theirs = first_layer("gatedgcn", [], "backbone.form=paper").conv, ResGatedGraphConv(4, 4)
    for linear, weight, bias in zip(
        (theirs.lin_skip, theirs.lin_value, theirs.lin_key, theirs.lin_query),
        ours.node.weight.chunk(4),
        ours.node.bias.chunk(4),
        strict=True,
    ):
        linear.weight.data = weight
        (theirs if linear is theirs.lin_skip else linear).bias.data = bias
    torch.testing.assert_close(ours(x, None, batch)[0], theirs(x, edge_index))


def test_the_papers_feed_forward_block(graph):
    x, _, _, batch = graph
    block = first_layer("gcn", SIX, "tricks.ffn.form=paper").node.after_ffn
    wanted = torch.nn.BatchNorm1d(4)(x + (x @ block.body.widen.weight.T).relu() @ block.body.narrow.weight.T)
    torch.testing.assert_close(block(x, batch), wanted)


@pytest.mark.parametrize(("kind", "oracle"), [("mean", global_mean_pool), ("max", global_max_pool)])
def test_pooling_equals_pyg(kind, oracle):
    batch = batch_of(Toy().read(), range(20))
    x = torch.randn(batch.num_nodes, 5) - 3
    torch.testing.assert_close(Pool(kind)(x, batch), oracle(x, batch.members.target))


@pytest.mark.parametrize(
    ("kind", "widths"), [("linear", [1]), ("halving", [6, 3, 1]), ("mlp", [12, 12, 1]), ("l2_mlp", [12, 12, 1])]
)
def test_heads(kind, widths):
    head = learner_for(toy_recipe(settings=[f"head.kind={kind}", "backbone.activation=gelu"])).model.network.head.eval()
    *hidden, last = [module for module in head.children() if isinstance(module, torch.nn.Linear)]
    assert [linear.out_features for linear in (*hidden, last)] == widths
    batch, _ = single_graph(torch.zeros(2, 0, dtype=torch.long), 5)
    x = torch.randn(5, 12)
    row = x.sum(0)
    for linear in hidden:
        row = (
            torch.nn.functional.normalize(linear(row).relu(), dim=0)
            if kind == "l2_mlp"
            else torch.nn.functional.gelu(linear(row))
        )
    torch.testing.assert_close(head(x, batch)[0], last(row))
