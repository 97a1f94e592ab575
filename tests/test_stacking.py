"""What holds for every stack of tricks."""

import copy
import itertools
import pickle

import pytest
import torch
from helpers import GNN_PLUS, SIX, batch_of, gradients, learner_for, prepared, toy_recipe, trainer_for

from gtricks import ops
from gtricks.model import BatchNorm

SUBSETS = [subset for size in range(7) for subset in itertools.combinations(SIX, size)]
VARIANTS = [
    ("gcn", []),
    ("gin", ["head.pooling=max", "head.kind=l2_mlp", "backbone.edge_term=linear"]),
    ("gatedgcn", ["head.pooling=mean", "head.kind=mlp", "backbone.activation=gelu", "tricks.rwse.edge_walk=true"]),
    (
        "gcn",
        [
            "backbone.propagation=first_order",
            "backbone.edge_term=linear",
            "tricks.rwse.form=paper",
            "tricks.ffn.form=paper",
        ],
    ),
]


def assert_same(one, other):
    torch.testing.assert_close(one, other, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("backbone", GNN_PLUS)
def test_every_subset_takes_a_step_and_every_trick_matters(backbone):
    data, outputs = prepared(toy_recipe()), set()
    for subset in SUBSETS:
        trainer = trainer_for(toy_recipe(backbone, subset), data=data)
        before = trainer.optimizer.weights.clone()
        loss = trainer.step(batch_of(data, range(16)), 0)
        assert loss.isfinite(), subset
        assert trainer.optimizer.weights.isfinite().all(), subset
        assert not trainer.optimizer.weights.equal(before), subset
        outputs.add(trainer.learner.model(batch_of(data, range(16))).logits.detach().numpy().tobytes())
    assert len(outputs) == 64


@pytest.mark.parametrize("backbone", GNN_PLUS)
@pytest.mark.parametrize("dropped", SIX)
def test_a_trick_leaves_all_other_initial_weights_alone(backbone, dropped):
    full = learner_for(toy_recipe(backbone)).state_dict()
    rest = learner_for(toy_recipe(backbone, set(SIX) - {dropped})).state_dict()
    common = [name for name in rest if name in full and rest[name].shape == full[name].shape]
    assert len(common) > len(rest) / 2
    assert [name for name in common if not rest[name].equal(full[name])] == []


@pytest.mark.parametrize("backbone", GNN_PLUS)
def test_without_batch_norm_no_layer_has_one(backbone):
    layers = learner_for(toy_recipe(backbone, set(SIX) - {"batch_norm"})).model.network.body
    assert not any(isinstance(module, BatchNorm) for module in layers.modules())


@pytest.mark.parametrize(("backbone", "settings"), VARIANTS)
def test_replayed_kernels_equal_plain_torch_batch_after_batch(backbone, settings):
    recipe = toy_recipe(backbone, settings=settings)
    data, fast, plain = prepared(recipe), learner_for(recipe), learner_for(recipe)
    lone = data.graphs.node_ptr.diff().eq(1).nonzero()[:, 0].tolist()
    for step, ids in enumerate([range(16), range(20, 60), lone[:1], range(5, 12), lone]):
        for learner in (fast, plain):
            learner.train(step != 3).clock.start(step)
        loss = fast(batch_of(data, ids))
        with ops.plain_torch():
            assert_same(loss, plain(batch_of(data, ids)))
        assert_same(gradients(fast), gradients(plain))
        assert_same(fast.state_dict(), plain.state_dict())


def test_the_model_is_recorded_once(monkeypatch):
    recipe = toy_recipe()
    data, learner, calls = prepared(recipe), learner_for(recipe), []
    conv = learner.model.network.body.layers[0].conv
    forward = type(conv).forward
    monkeypatch.setattr(type(conv), "forward", lambda *args: calls.append(1) or forward(*args))
    for size in (5, 9, 30):
        learner(batch_of(data, range(size)))
    assert len(calls) == recipe.backbone.layers


@pytest.mark.parametrize(
    "change",
    [
        lambda net: setattr(net.head, "linear_2", torch.nn.Linear(3, 1)),
        lambda net: setattr(net.body.layers[0].node, "activation", torch.nn.Tanh()),
        lambda net: setattr(net.body.layers[0].node, "activation", torch.nn.GELU(approximate="tanh")),
        lambda net: setattr(net.body.layers[0].node.dropout, "rate", 0.5),
        lambda net: setattr(net.head.linear_0.weight, "data", torch.ones(6, 12)),
        lambda net: net.body.layers[1].node.norm.register_forward_hook(lambda module, args, out: out * 2),
        lambda net: net.body.layers[0].node.norm.eval(),
        lambda net: net.body.layers[0].requires_grad_(False),
    ],
)
def test_changes_to_a_model_that_has_run_take_effect(change):
    recipe = toy_recipe()
    batch, fast = batch_of(prepared(recipe), range(16)), learner_for(recipe)
    fast(batch)
    fast.zero_grad()
    change(fast.model.network)
    plain = copy.deepcopy(fast)
    loss = fast(batch)
    with ops.plain_torch():
        assert_same(loss, plain(batch))
    assert_same(gradients(fast), gradients(plain))


def test_the_model_is_an_ordinary_module():
    recipe = toy_recipe()
    batch, model = batch_of(prepared(recipe), range(16)), learner_for(recipe).model.eval()
    one, two = model(batch).logits, model(batch).logits  # two passes alive at once
    grads = [torch.autograd.grad(out.sum(), model.network.encoder.inputs.embedding.table)[0] for out in (one, two)]
    assert grads[0].equal(grads[1])
    assert all(parameter.grad is None for parameter in model.parameters())
    with torch.inference_mode():
        assert pickle.loads(pickle.dumps(model))(batch).logits.equal(one)
    assert model(batch).logits.equal(one)


@pytest.mark.parametrize(("backbone", "settings"), VARIANTS)
@pytest.mark.parametrize("count", [1, 13])
def test_padding_changes_nothing(backbone, settings, count):
    recipe = toy_recipe(backbone, settings=settings)
    data, tight, padded = prepared(recipe), learner_for(recipe), learner_for(recipe)
    ids = data.graphs.node_ptr.diff().argsort()[:count]  # the first is a lone node
    assert_same(tight(batch_of(data, ids)), padded(batch_of(data, ids, size=16, padded=True)))
    assert_same(gradients(tight), gradients(padded))
    assert_same(tight.state_dict(), padded.state_dict())


@pytest.mark.parametrize(("backbone", "settings"), VARIANTS)
def test_a_graph_is_predicted_the_same_alone_or_among_others(backbone, settings):
    recipe = toy_recipe(backbone, settings=settings)
    data, model = prepared(recipe), learner_for(recipe).model.eval()
    assert_same(
        torch.cat([model(batch_of(data, [row])).logits for row in range(33)]), model(batch_of(data, range(33))).logits
    )


@pytest.mark.parametrize(("backbone", "settings"), VARIANTS)
def test_a_step_never_leaves_the_device(backbone, settings):
    """On the meta device, a stray CPU tensor or a look at a value is an error."""
    trainer = trainer_for(toy_recipe(backbone, settings=settings), "meta")
    assert trainer.padded
    for number, batch in enumerate(trainer.feed.training(torch.Generator(), padded=True)):
        assert trainer.step(batch, number).is_meta
