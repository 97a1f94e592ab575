"""The counts of `subtree_rarity`, against subtrees written out in full."""

from collections import Counter

import networkx as nx
import pytest
import torch
from helpers import Toy, batch_of, prepared, toy_recipe, trainer_for
from rdkit import Chem

from gtricks.data import Graphs, molecule_graphs
from gtricks.errors import InputError
from gtricks_plugins.tricks import subtree_rarity
from gtricks_plugins.tricks.subtree_rarity import SubtreeRarity


def written_out(graphs, depth):
    """For each node, its subtrees as nested tuples."""
    graph = nx.empty_graph(graphs.num_nodes)
    graph.add_edges_from(graphs.edge_index.T.tolist())
    bridges, entering = set(map(frozenset, nx.bridges(graph))), [[] for _ in graph]
    for (source, target), (code,) in zip(graphs.edge_index.T.tolist(), graphs.edge["codes"].tolist(), strict=True):
        entering[target].append((source, code, frozenset((source, target)) not in bridges))
    trees = [
        [
            (tuple(codes), tuple(sorted(code for _, code, _ in edges)), any(ring for *_, ring in edges))
            for codes, edges in zip(graphs.node["codes"].tolist(), entering, strict=True)
        ]
    ]
    for _ in range(depth):
        last = trees[-1]
        around = (sorted((last[source], -1 if ring else code) for source, code, ring in edges) for edges in entering)
        trees.append([(own, tuple(others)) for own, others in zip(last, around, strict=True)])
    return list(zip(*trees, strict=True))


@pytest.mark.parametrize("triangles", [False, True])
def test_counts_are_of_the_other_training_graphs(triangles, monkeypatch):
    monkeypatch.setattr(subtree_rarity, "PLACES", 2**24)  # so that no two of these share one
    recipe = toy_recipe(tricks=["subtree_rarity"], data=Toy(triangles=triangles, count=40))
    data = prepared(recipe)
    module = trainer_for(recipe, data=data).learner.model.network.encoder.added["subtree_rarity"]
    trees, owners, train = written_out(data.graphs, 3), data.graphs.owners.tolist(), data.splits[0].train.tolist()
    seen = Counter((owner, tree) for owner, own in zip(owners, trees, strict=True) for tree in own)
    for training, ids in ((True, train), (False, data.splits[0].test.tolist())):
        due = torch.tensor(
            [
                [sum(seen[other, tree] for other in train if other != owner) for tree in own]
                for owner, own in zip(owners, trees, strict=True)
                if owner in ids
            ]
        )
        node = batch_of(data, ids).node
        found = module.train(training).features(node["subtrees"], node["own_subtrees"])
        torch.testing.assert_close(found, torch.cat([due.log1p() / 3 - 1, due == 0], dim=1))
        assert (due == 0).any()
        assert (due > 1).any()


def subtrees(smiles):
    molecule = Chem.MolFromSmiles(smiles, sanitize=False)
    molecule.UpdatePropertyCache()
    Chem.FastFindRings(molecule)
    return SubtreeRarity().prepare(molecule_graphs([molecule])).node["subtrees"]


def test_kekule_forms_are_alike_and_isomers_are_not():
    assert subtrees("CC1=C(O)C=CC=C1").equal(subtrees("CC1C(O)=CC=CC=1"))
    assert not subtrees("CC1=C(O)C=CC=C1")[0].equal(subtrees("CC1=CC(O)=CC=C1")[0])


def test_stored_models_keep_their_places():
    path = Graphs.pack([3], [[[0, 1, 1, 2], [1, 0, 2, 1]]], {"codes": torch.tensor([[0], [1], [0]])})
    assert SubtreeRarity(depth=1).prepare(path).node["subtrees"].tolist() == [
        [785748, 665871],
        [258648, 1039805],
        [785748, 665871],
    ]


def test_a_dense_graph_is_refused(monkeypatch):
    monkeypatch.setattr("gtricks.ops.cycles.MOST_STEPS", 0)
    dense = Graphs.pack([12], [torch.ones(12, 12).nonzero().T])
    with pytest.raises(InputError, match="too dense"):
        SubtreeRarity().prepare(dense)
