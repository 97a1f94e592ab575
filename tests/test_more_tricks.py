"""The tricks beyond the three papers, each against an independent definition."""

import copy
import dataclasses

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import Communities, Toy, batch_of, gradients, learner_for, prepared, toy_recipe, trainer_for
from rdkit import Chem
from rdkit.Chem import Descriptors, MACCSkeys, rdFingerprintGenerator
from safetensors.torch import load_file
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GPSConv
from torch_geometric.transforms import LocalDegreeProfile

import gtricks
from gtricks import registry
from gtricks.data import Graphs, molecule_graphs
from gtricks.errors import InputError
from gtricks.recipe import load_recipe
from gtricks_plugins.tricks import lap_pe, ring_counts
from gtricks_plugins.tricks.class_weights import Weighted
from gtricks_plugins.tricks.degree_profile import DegreeProfile
from gtricks_plugins.tricks.fingerprints import DESCRIPTORS, Fingerprints
from gtricks_plugins.tricks.global_attention import GlobalAttention


def packed(*graphs):
    return Graphs.pack([len(graph) for graph in graphs], [np.array(graph.to_directed().edges).T for graph in graphs])


def first_batch(trainer):
    return next(trainer.feed.training(torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("dropout", [0, 1e-9])
def test_global_attention_with_ffn_is_pygs_gps_layer(dropout):
    settings = [
        "tricks.ffn.entry_norm=false",
        f"tricks.global_attention.attention_dropout={dropout:.1e}",
    ]
    recipe = toy_recipe("gin", ["batch_norm", "residual", "ffn", "global_attention"], settings)
    layer, batch = learner_for(recipe).model.network.body.layers[0], batch_of(prepared(recipe), range(20))

    class Local(nn.Module):
        def forward(self, x, _):
            return layer.conv(x, None, batch)[0].relu()

    theirs, branch, body = GPSConv(12, Local(), heads=4), layer.node.after_global_attention, layer.node.after_ffn.body
    theirs.attn.in_proj_weight, theirs.attn.in_proj_bias = branch.inputs.weight, branch.inputs.bias
    theirs.attn.out_proj, theirs.mlp[0], theirs.mlp[3] = branch.output.linear, body.widen, body.narrow
    x = torch.randn(batch.num_nodes, 12)
    torch.testing.assert_close(layer(x, None, batch)[0], theirs(x, None, batch.members.target), atol=1e-4, rtol=1e-4)


def test_global_attention_states_its_limit():
    graphs = Graphs(torch.tensor([0, 1001]), torch.zeros(2, 0, dtype=torch.long))
    assert GlobalAttention().prepare(graphs) is None
    with pytest.raises(InputError, match="1,001 nodes, and the limit is 1,000 with attention_dropout"):
        GlobalAttention(attention_dropout=0.5).prepare(graphs)


@pytest.mark.parametrize("largest_exact", [3000, 30])
def test_lap_pe_holds_the_smallest_eigenpairs(largest_exact, monkeypatch):
    monkeypatch.setattr(lap_pe, "LARGEST_EXACT", largest_exact)
    graphs = [
        nx.path_graph(3),
        nx.gnm_random_graph(200, 500, seed=1),
        nx.disjoint_union(nx.cycle_graph(40), nx.star_graph(30)),
    ]
    fields = lap_pe.LaplacianEncoding(vectors=5).prepare(packed(*graphs)).node["lap_pe"].double().numpy()
    for graph, own in zip(graphs, np.split(fields, [3, 203]), strict=True):
        count, laplacian = min(len(graph), 5), nx.laplacian_matrix(graph).toarray()
        vectors, values = own[:, :count, 0], own[0, :count, 1]
        assert values == pytest.approx(np.linalg.eigvalsh(laplacian)[:count], abs=1e-4)
        assert laplacian @ vectors == pytest.approx(vectors * values, abs=1e-3)
        assert vectors.T @ vectors == pytest.approx(np.eye(count), abs=1e-4)
        assert own[0, :, 2].tolist() == [1] * count + [0] * (5 - count)


def test_the_degree_profile_is_pygs():
    graphs = packed(nx.gnm_random_graph(30, 50, seed=0, directed=True))
    theirs = LocalDegreeProfile()(Data(edge_index=graphs.edge_index, num_nodes=30)).x
    torch.testing.assert_close(DegreeProfile().prepare(graphs).node["degree_profile"], theirs, atol=4e-3, rtol=0)


def test_the_virtual_node_follows_its_equation():
    recipe = toy_recipe("gcn", ["virtual_node"], ["backbone.layers=3"])
    network, batch = learner_for(recipe).model.network, batch_of(prepared(recipe), range(9))
    exchanges, owners = [each.virtual_node for each in network.body.wrappers], batch.members.target
    nn.init.normal_(exchanges[0].start)
    x, q = network.encoder(batch)[0], exchanges[0].start.expand(9, -1)
    for layer, exchange in zip(network.body.layers, exchanges, strict=True):
        x = layer(x + q[owners], None, batch)[0]
        q = exchange.mlp and exchange.mlp.narrow(exchange.mlp.widen(q.index_add(0, owners, x)).relu()).relu()
    torch.testing.assert_close(network(batch)[1], x)


@pytest.mark.parametrize("radius", [None, 0.05])
def test_flag_climbs_the_loss_and_averages_its_gradients(radius):
    settings = ["tricks.flag.step_size=0.1", *[f"tricks.flag.radius={radius}"] * bool(radius)]
    attacked, plain = (
        trainer_for(toy_recipe("gcn", *given, data=Communities())) for given in ((["flag"], settings), ([],))
    )
    batch, seen = first_batch(plain), []
    attacked.learner.model.register_forward_pre_hook(lambda _, given: seen.append(given[0].node["values"].detach()))
    attacked.learner(batch)
    for now, following in zip(seen, [*seen[1:], None], strict=True):
        x = now.clone().requires_grad_()
        (plain.learner.loss(plain.learner.model(batch.replace(node={"values": x})), batch) / 3).backward()
        delta = now + 0.1 * x.grad.sign() - batch.node["values"]
        if following is not None:
            torch.testing.assert_close(
                following - batch.node["values"], delta.renorm(2, 0, radius) if radius else delta
            )
    assert len(seen) == 3
    torch.testing.assert_close(gradients(attacked.learner), gradients(plain.learner))


def test_class_weights_are_those_of_the_gnn_plus_losses():
    logits, y = torch.randn(50, 4), torch.randint(3, (50,))
    known, weights = (torch.arange(50) < 40)[:, None], 1 - y[:40].bincount(minlength=4) / 40
    losses = F.cross_entropy(logits, y, reduction="none")[:, None]
    ours = Weighted(4, "complement", True)(losses, y[:, None].float(), known).sum() / 40
    torch.testing.assert_close(ours, F.cross_entropy(logits[:40], y[:40], weights))
    yes = (y == 0).float()
    losses, weights = (
        F.binary_cross_entropy_with_logits(logits[:, 0], yes, reduction="none"),
        (yes - yes[:40].mean()).abs(),
    )
    ours = Weighted(2, "complement", False)(losses[:, None], yes[:, None], known).sum() / 40
    torch.testing.assert_close(ours, F.binary_cross_entropy_with_logits(logits[:40, 0], yes[:40], weights[:40]))
    assert Weighted(4, "complement", True)(losses[:, None], torch.ones(50, 1), known)[:40, 0].equal(losses[:40])
    assert Weighted(2, "inverse", False)(torch.ones(50, 1), yes[:, None], known)[yes > 0].sum() == pytest.approx(20)


@pytest.mark.parametrize("source", [Toy(), Communities()], ids=["graphs", "nodes"])
def test_standardize_is_fitted_on_training_rows_alone(source):
    recipe = toy_recipe("gcn", ["standardize"], data=source)
    data = prepared(recipe)
    train, values = data.splits[0].train, data.graphs.node["values"]
    rows = train if source.shapes().level == "node" else torch.isin(data.graphs.owners, train)
    fitted = trainer_for(recipe, data=data).learner.model.state_dict()["wrappers.standardize.node"]
    torch.testing.assert_close(fitted, torch.stack([values[rows].mean(0), values[rows].std(0, correction=0)]))


def test_muon_is_torchs_on_the_layers_and_adamw_elsewhere():
    recipe = toy_recipe("gatedgcn", ["ffn", "muon"], ["train.weight_decay=0.1", "train.clip=0"])
    trainer = trainer_for(recipe)
    copies = dict(copy.deepcopy(trainer.learner).named_parameters())
    matrices = {name for name, each in copies.items() if ".body.layers." in name and each.dim() == 2}
    oracles = (
        torch.optim.Muon([copies[name] for name in matrices], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([each for name, each in copies.items() if name not in matrices], 0.01, weight_decay=0.1),
    )
    for _ in range(3):
        for name, parameter in trainer.learner.named_parameters():
            copies[name].grad = parameter.grad.normal_().clone()
        trainer.optimizer.step(0.01)
        for oracle in oracles:
            oracle.step()
    for name, parameter in trainer.learner.named_parameters():  # torch's works in bfloat16
        torch.testing.assert_close(parameter, copies[name], rtol=0, atol=6e-4 if name in matrices else 1e-6)


def test_ema_keeps_the_average_and_leaves_training_alone(monkeypatch):
    monkeypatch.setattr("gtricks.train.runs.save_curves", lambda *_: None)
    recipe = toy_recipe("gcn", ["batch_norm", "ema"], ["train.epochs=1", "tricks.ema.decay=0.3", "train.batch_size=4"])
    plain = trainer_for(dataclasses.replace(recipe, tricks={"batch_norm": recipe.tricks["batch_norm"]}))
    average, generator = copy.deepcopy(plain.learner.model.state_dict()), torch.Generator()
    for step, batch in enumerate(plain.feed.training(generator.manual_seed(gtricks.ops.derive_key(0, "order", 0))), 1):
        plain.step(batch, step - 1)
        decay = min(0.3, (1 + step) / (10 + step))
        average = {
            name: decay * average[name] + (1 - decay) * now for name, now in plain.learner.model.state_dict().items()
        }
    gtricks.run(recipe, "run")
    torch.testing.assert_close(load_file("run/seed-0/best.safetensors"), average)
    with pytest.raises(InputError, match="--without ema"):
        gtricks.build(recipe)


def test_fingerprints_are_rdkits_for_the_original_molecules():
    texts = [
        "CC(=O)Oc1ccccc1C(=O)O",
        "c1cc[nH]c1",
        "C[N+](C)(C)CC[O-].[Na+]",
        "O=[N+]([O-])c1ccc2ncsc2c1",
        "C",
        "N->[Pt]",
        "C[C@H](N)C#N",
        "*C[CH2]",
    ]
    molecules = list(map(Chem.MolFromSmiles, texts))
    fields = Fingerprints(paths=True, descriptors=True).prepare(molecule_graphs(molecules)).graph
    morgan, paths = (
        rdFingerprintGenerator.GetMorganGenerator(2, fpSize=2048),
        rdFingerprintGenerator.GetRDKitFPGenerator(fpSize=2048),
    )
    for molecule, bits, values in zip(molecules, fields["fingerprints"], fields["descriptors"], strict=True):
        assert bits.tolist() == [
            *morgan.GetFingerprint(molecule),
            *MACCSkeys.GenMACCSKeys(molecule),
            *paths.GetFingerprint(molecule),
        ]
        assert values.sinh().tolist() == pytest.approx(
            [getattr(Descriptors, name)(molecule) for name in DESCRIPTORS], rel=1e-4, abs=1e-4
        )


def test_no_shipped_recipe_has_fingerprints_where_they_give_the_target_away():
    recipes = [recipe for recipe in map(load_recipe, registry.shipped_recipes()) if recipe.data_name in ("nci", "zinc")]
    assert {"fingerprints" in recipe.tricks for recipe in recipes} == {False}


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 19), (5, 70, 280)])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_orthogonalising_kernel_matches_its_definition(shape, threads):
    torch.set_num_threads(threads)
    matrices = torch.randn(shape)
    ours = gtricks.ops.orthogonalized(matrices, 5)
    torch.testing.assert_close(ours, gtricks.ops.orthogonalized(matrices.double(), 5).float(), atol=1e-4, rtol=1e-4)
    assert (torch.linalg.svdvals(ours) - 0.9).abs().max() < 0.35


@pytest.mark.parametrize("seed", range(4))
def test_ring_counts_are_networkxs(seed, monkeypatch):
    graph = nx.gnm_random_graph(14, 24, seed=seed)
    nodes, edges = np.zeros((14, 5)), np.zeros((14, 14, 5))
    for ring in nx.simple_cycles(graph, 7):
        nodes[ring, len(ring) - 3] += 1
        edges[ring, np.roll(ring, 1), len(ring) - 3] += 1
    graph.add_edge(3, 3)
    ours = ring_counts.RingCounts(longest=7).prepare(packed(graph))
    assert ours.node["ring_counts"].exp2().numpy() - 1 == pytest.approx(nodes, abs=1e-4)
    assert ours.edge["ring_counts"].exp2().numpy() - 1 == pytest.approx(
        (edges + edges.swapaxes(0, 1))[tuple(ours.edge_index)], abs=1e-4
    )
    monkeypatch.setattr("gtricks.ops.cycles.MOST_STEPS", 0)
    with pytest.raises(InputError, match="too dense"):
        ring_counts.RingCounts().prepare(packed(nx.complete_graph(12)))
