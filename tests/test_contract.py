"""Every installed trick, on every installed backbone and task level: it trains, or is refused beforehand."""

import dataclasses

import pytest
import torch
from helpers import Communities, Toy, batch_of, gradients, prepared, toy_recipe, trainer_for

from gtricks import ops, registry
from gtricks.data import Batch
from gtricks.errors import InputError
from gtricks.testing import assert_sound

TRICKS, BACKBONES = (
    [each.name for each in registry.installed(group) if each.package == "gtricks"] for group in ("tricks", "backbones")
)


class WithRings(Toy):
    triangles: bool = True


class Unbalanced(Communities):
    nodes: int = 92


SOURCES = {"graph": WithRings, "node": Unbalanced}
LABEL_TRICKS = {"label_input", "label_reuse", "label_propagation", "correct_and_smooth"}
SAMPLERS = {"neighbor_sampling", "partition"}
LINK_TRICKS = {"adamic_adar", "anchor_distance", "common_neighbors", "resource_allocation"}


def refusal_is_due(trick, backbone, level, task):
    return (
        (trick in LABEL_TRICKS | SAMPLERS and level == "graph")
        or (trick == "subtree_rarity" and level == "node")
        or (trick in {"loge", "robust_loss", "correct_and_smooth", "class_weights"} and task == "regression")
        or (trick in {"label_input", "label_reuse", "drop_edge", "self_loops", "edge_features"} and backbone == "mlp")
        or (trick, backbone) in {("edge_features", "sage"), ("self_loops", "gcn"), ("self_loops", "gat")}
        or trick in {*LINK_TRICKS, "fingerprints"}
        or (trick == "symmetric_attention" and backbone != "gat")
    )


def first_batch(trainer, padded=False):
    generator = torch.Generator().manual_seed(0)
    return next(iter(trainer.learner.batches(trainer.feed.training(generator, padded=padded), generator)))


def moved(batch, device):
    def edges(old):
        weight = None if old.weight is None else old.weight.to(device)
        new = ops.Edges(
            old.source.to(device), old.target.to(device), old.num_nodes, num_sources=old.num_sources, weight=weight
        )
        new.unseen = None if old.unseen is None else old.unseen.to(device)
        return new

    def fields(old):
        return old and {name: rows.to(device) for name, rows in old.items()}

    return Batch(
        edges(batch.edges),
        edges(batch.members),
        *map(fields, (batch.node, batch.edge, batch.graph)),
        batch.y.to(device),
        fields(batch.real),
        largest=batch.largest,
        hops=tuple(map(edges, batch.hops)),
    )


def after_two_steps(recipe, data):
    trainer = trainer_for(recipe, data=data)
    for number in range(2):
        assert trainer.step(first_batch(trainer), number).isfinite()
    whole = batch_of(data, range(len(data.graphs))).replace(y=trainer.feed._visible)
    with torch.no_grad(), trainer.learner.evaluating():
        predictions = trainer.learner.eval().model.predict(whole)
    assert predictions.isfinite().all()
    return predictions


def check(trick, backbone, level, task):
    others = registry.Registry().load("trick", trick)[0].requires
    fanout = ["tricks.neighbor_sampling.batch_size=9"] * (trick == "neighbor_sampling")
    recipe = toy_recipe(
        backbone, [trick, *others], ["train.lr=0.05", "backbone.activation=gelu", *fanout], SOURCES[level](task=task)
    )
    if refusal_is_due(trick, backbone, level, task):
        with pytest.raises(InputError, match=f"cannot be used here: .* --without ({'|'.join([trick, *others])})"):
            trainer_for(recipe)
        return None
    data = prepared(recipe)
    without = dataclasses.replace(recipe, tricks={name: recipe.tricks[name] for name in others})
    predictions = after_two_steps(recipe, data)
    assert not predictions.equal(after_two_steps(without, prepared(without))), "the trick changes nothing"
    return recipe, data


@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_passes_the_checks_that_outside_ones_get(trick):
    assert_sound(trick)


@pytest.mark.parametrize("level", SOURCES)
@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_on_a_backbone(trick, backbone, level):
    if (checked := check(trick, backbone, level, "multiclass")) is None:
        return
    recipe, data = checked
    fast, plain = (trainer_for(recipe, data=data) for _ in range(2))
    loss = fast.learner(first_batch(fast))
    with ops.plain_torch():  # and padded, where that is possible
        batch = first_batch(plain, padded=trainer_for(recipe, "meta", data).padded)
        torch.testing.assert_close(loss, plain.learner(batch))
    torch.testing.assert_close(gradients(fast.learner), gradients(plain.learner), rtol=1e-3, atol=1e-4)
    # On the meta device, a stray CPU tensor or a look at a value is an error.
    assert trainer_for(recipe, "meta", data).step(moved(batch, "meta"), 0).is_meta


@pytest.mark.parametrize("task", ["regression", "binary", "multilabel"])
@pytest.mark.parametrize("level", SOURCES)
@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_on_a_task(trick, level, task):
    check(trick, "sage" if trick == "self_loops" else "gat", level, task)


def stack_for(backbone, level):
    clashing = {"layer_norm", "robust_loss", "partition"}
    return [
        trick for trick in TRICKS if trick not in clashing and not refusal_is_due(trick, backbone, level, "multiclass")
    ]


@pytest.mark.parametrize("level", SOURCES)
@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["encoder.kind=none", "head.kind=none"],
        ["backbone.order=pre_activation", "encoder.dropout=true"],
        ["backbone.order=activation_first", "backbone.bare_last=true"],
    ],
    ids=["plain", "bare", "pre_activation", "activation_first"],
)
def test_all_tricks_at_once_in_every_arrangement(backbone, level, settings):
    tricks = set(stack_for(backbone, level)) - (
        {"jumping_knowledge", "ring_counts", "subtree_rarity"} if "head.kind=none" in settings else set()
    )
    recipe = toy_recipe(backbone, tricks, [*settings, "backbone.layers=3"], SOURCES[level](task="multiclass"))
    after_two_steps(recipe, prepared(recipe))


@pytest.mark.parametrize("level", SOURCES)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_graphs_without_edges(backbone, level):
    class Edgeless(SOURCES[level]):
        def read(self):
            data = super().read()
            none = {name: rows[:0] for name, rows in data.graphs.edge.items()}
            return dataclasses.replace(data, graphs=data.graphs.with_edges(data.graphs.edge_index[:, :0], none))

    recipe = toy_recipe(backbone, stack_for(backbone, level), data=Edgeless(task="multiclass"))
    after_two_steps(recipe, prepared(recipe))


@pytest.mark.parametrize(
    "pair",
    [("batch_norm", "layer_norm"), ("loge", "robust_loss"), ("neighbor_sampling", "partition"), ("label_reuse",)],
)
def test_tricks_that_do_not_go_together_are_refused(pair):
    with pytest.raises(InputError, match=f"--without {pair[-1]}"):
        trainer_for(toy_recipe("gcn", pair, data=Communities()))
