"""Sampled training and layer-by-layer inference, against the whole graph at once."""

import dataclasses
import re
from collections import Counter
from pathlib import Path

import networkx as nx
import pytest
import torch
from helpers import Communities, Toy, command, gradients, prepared, quick, toy_recipe, trainer_for
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gtricks
from gtricks import ops
from gtricks.data import Graphs
from gtricks.data.loading import load_dataset
from gtricks.errors import InputError
from gtricks.model import layerwise
from gtricks.recipe import Training
from gtricks.train.optimizer import plateau_factor

BACKBONES = ["gcn", "gin", "gatedgcn", "gat", "sage", "mlp"]


class Tangled(Communities):
    """Directed and weighted, with loops, repeated edges and edge features."""

    def shapes(self):
        return super().shapes().model_copy(update={"edge": gtricks.data.Inputs(values=2), "weighted": True})

    def read(self):
        data, count = super().read(), 260
        ends = torch.randint(self.nodes - 1, (2, count))
        ends[:, :9], ends[:, 9:12] = ends[0, :9], ends[:, 12:15]
        edge = {"values": torch.randn(count, 2), "weight": torch.rand(count) + 0.5}
        return dataclasses.replace(data, graphs=data.graphs.with_edges(ends, edge))


def random_edges(seed, nodes=40, edges=150):
    graph = nx.gnm_random_graph(nodes, edges, seed=seed, directed=True)
    return graph, Graphs.pack([nodes], [torch.tensor(list(graph.edges)).T]).edges


@given(st.integers(0, 999), st.lists(st.integers(-1, 4), min_size=1, max_size=3), st.integers(1, 6))
def test_a_sample_has_distinct_real_edges_up_to_the_fanout(seed, fanouts, count):
    graph, edges = random_edges(seed)
    around, seeds = ops.Neighborhoods(edges), torch.randperm(40, generator=torch.Generator().manual_seed(seed))[:count]
    around.sample(seeds.flip(0), [2, 2], 1)  # it leaves nothing behind
    sample = around.sample(seeds, fanouts, seed)
    among, _ = around.edges_of(sample)
    assert sample.nodes[:count].equal(seeds)
    assert (len(sample.nodes.unique()), len(sample.edges.unique())) == (len(sample.nodes), len(sample.edges))
    assert sample.nodes[among.source].equal(edges.source[sample.edges])
    assert sample.nodes[among.target].equal(edges.target[sample.edges])
    degrees = torch.tensor([graph.in_degree(node) for node in sample.nodes.tolist()])
    for fanout, low, high in zip(fanouts, [0, *sample.node_ends], sample.node_ends, strict=False):
        assert sample.counts[low:high].equal(degrees[low:high].clamp(max=99 if fanout < 0 else fanout))
    if 0 not in fanouts:
        torch.testing.assert_close(among.total(among.weights(torch.float32)) + among.unseen[0], degrees.float())


def test_every_set_of_neighbours_is_equally_likely():
    around = ops.Neighborhoods(ops.Edges(torch.arange(1, 7), torch.zeros(6, dtype=torch.long), 7))
    drawn = Counter(
        frozenset(around.sample(torch.tensor([0]), [3], ops.derive_key(key)).edges.tolist()) for key in range(2000)
    )
    assert len(drawn) == 20
    assert stats.chisquare(list(drawn.values())).pvalue > 0.01


def test_the_sample_does_not_depend_on_the_threads():
    around, samples = ops.Neighborhoods(random_edges(0, 3000, 90000)[1]), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        samples.append(around.sample(torch.arange(2000), [10, 5], 7).edges)
    assert samples[0].equal(samples[1])


def test_an_induced_part_is_networkxs(monkeypatch):
    monkeypatch.setattr("gtricks.ops.sampling._EDGES_AT_ONCE", 16)
    (graph, edges), nodes = random_edges(0), torch.arange(1, 40, 2)
    part, numbers = ops.Neighborhoods(edges).induced(nodes)
    ours = torch.stack([nodes[part.source], nodes[part.target]], dim=1)
    assert sorted(map(tuple, ours.tolist())) == sorted(graph.subgraph(nodes.tolist()).edges)
    assert ours[:, 0].equal(edges.source[numbers])


STACKS = {
    "bare": ([], ["encoder.kind=none", "head.kind=none"]),
    "gnn_plus": (
        ["edge_features", "ffn", "jumping_knowledge", "layer_norm", "loge", "residual", "rwse"],
        ["tricks.rwse.form=paper"],
    ),
    "previous": (
        ["residual", "symmetric_attention"],
        ["tricks.residual.kind=linear+previous", "backbone.order=pre_activation"],
    ),
    "ncontrast": (["ncontrast"], ["tricks.ncontrast.weight=1e-12"]),
}


def stacked(backbone, stack, more=(), settings=()):
    tricks, own = STACKS[stack]
    unfit = {"edge_features"} if backbone in ("sage", "mlp") else set()
    unfit |= {"symmetric_attention"} if backbone != "gat" else set()
    return toy_recipe(backbone, [*set(tricks) - unfit, *more], [*own, "backbone.layers=3", *settings], Tangled())


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_with_unlimited_fanout_the_steps_add_up_to_the_full_batch(backbone, stack):
    settings = ["tricks.neighbor_sampling.fanout=-1", "tricks.neighbor_sampling.batch_size=5"]
    full, sampled = (
        trainer_for(stacked(backbone, stack)),
        trainer_for(stacked(backbone, stack, ["neighbor_sampling"], settings)),
    )
    whole = next(full.feed.training(torch.Generator()))
    logits, counted = full.learner.model(whole).logits.detach(), 0
    full.learner(next(iter(full.learner.batches([whole], torch.Generator()))))
    numbered = whole.replace(node={**whole.node, "number": torch.arange(whole.num_nodes)})
    for batch in sampled.learner.batches([numbered], torch.Generator().manual_seed(0)):
        rows = (~batch.y.isnan()).nonzero()[:, 0]
        assert bool(batch.hops) == (stack != "ncontrast")
        torch.testing.assert_close(
            sampled.learner.model(batch).logits[rows], logits[batch.node["number"][rows]], atol=1e-4, rtol=1e-4
        )
        sampled.learner._pass(batch, len(rows) / full.feed.labelled)
        counted += len(rows)
    assert counted == full.feed.labelled
    torch.testing.assert_close(gradients(sampled.learner), gradients(full.learner), atol=1e-4, rtol=1e-3)


def test_sampled_sums_are_right_on_average():
    edges, x = Tangled().read().graphs.edges, torch.rand(90, 1)
    around, seeds = ops.Neighborhoods(edges), torch.arange(90)
    samples = (around.edges_of(around.sample(seeds, [2], ops.derive_key(key)))[1][0] for key in range(600))
    mean = torch.stack([ops.aggregate(x, hop) for hop in samples]).mean(0)
    torch.testing.assert_close(mean, ops.aggregate(x, edges), rtol=0.08, atol=0)


@pytest.mark.parametrize("stack", ["bare", "gnn_plus", "previous"])
@pytest.mark.parametrize("backbone", BACKBONES)
def test_layer_by_layer_equals_the_whole_graph(backbone, stack, monkeypatch):
    labels = ["correct_and_smooth", "standardize", *["label_input", "label_reuse"] * (backbone != "mlp")]
    trainer = trainer_for(stacked(backbone, stack, labels))
    whole, blocks = trainer.feed.predictions(trainer.learner, "val"), []
    monkeypatch.setattr(layerwise, "FLOATS_AT_ONCE", 0)
    monkeypatch.setattr(layerwise, "FLOATS_IN_A_BLOCK", 500)
    monkeypatch.setattr(layerwise, "wrapped", lambda *given, inner=layerwise.wrapped: blocks.append(0) or inner(*given))
    torch.testing.assert_close(trainer.feed.predictions(trainer.learner, "val"), whole, atol=1e-4, rtol=1e-4)
    assert len(blocks) > 3 * 8


def test_a_trick_that_is_not_local_is_evaluated_whole():
    assert not trainer_for(toy_recipe("gcn", ["virtual_node", "partition"], data=Communities())).learner.model.by_layers


@pytest.mark.parametrize("sampler", ["neighbor_sampling", "partition"])
def test_samplers_stack_with_label_tricks_and_leak_nothing(sampler):
    tricks = [sampler, "label_input", "label_reuse", "loge", "ncontrast", "correct_and_smooth", "residual"]
    settings = [
        "train.epochs=12",
        "train.lr=0.02",
        *["tricks.neighbor_sampling.batch_size=64"] * (sampler != "partition"),
    ]
    honest, scrambled = (
        gtricks.run(toy_recipe("sage", tricks, settings, Communities(nodes=300, scrambled=parts)))
        for parts in ((), ("test",))
    )
    assert honest["test"]["mean"] > 0.9
    assert honest["val"] == scrambled["val"]


@pytest.mark.parametrize("tricks", [["neighbor_sampling"], ["neighbor_sampling", "label_reuse"], ["partition"]])
def test_no_label_is_both_shown_and_scored(tricks):
    settings = ["tricks.neighbor_sampling.batch_size=10"] * ("partition" not in tricks)
    trainer, generator = (
        trainer_for(toy_recipe("gcn", [*tricks, "label_input"], settings, Communities())),
        torch.Generator(),
    )
    batches = list(trainer.learner.batches(trainer.feed.training(generator), generator))
    shown = [~batch.node["revealed_labels"].isnan() for batch in batches]
    assert len(batches) == trainer.steps_per_epoch > 1
    assert not any((own[: len(batch.y)] & ~batch.y.isnan()).any() for own, batch in zip(shown, batches, strict=True))
    assert "partition" in tricks or shown[0][10:].any()


def test_nodes_of_many_graphs_can_be_sampled():
    recipe = toy_recipe("gcn", ["neighbor_sampling"], ["tricks.neighbor_sampling.batch_size=50"], Toy(level="node"))
    steps = []

    class Counting(gtricks.train.Observer):
        def stepped(self, progress, steps_per_epoch):
            steps.append((progress.steps_in_epoch, steps_per_epoch))

    gtricks.run(recipe, observer=Counting())
    assert set(steps) == {(-(-len(prepared(recipe).splits[0].train) // 50),) * 2}


def test_predictions_come_in_blocks_from_a_mapped_cache(monkeypatch):
    recipe = quick("sampled_sage", "digits")
    gtricks.run(recipe, "run")
    whole = gtricks.predict("run", "digits")
    monkeypatch.setattr("gtricks.prediction.blocks._CELLS_AT_ONCE", 1000)
    assert gtricks.predict("run", "digits").equals(whole)
    if not (maps := Path("/proc/self/maps")).exists():
        pytest.skip("needs /proc")
    monkeypatch.setenv("GTRICKS_CACHE", "cold")
    graphs = load_dataset(recipe.data).graphs
    spans = [
        [int(end, 16) for end in line.split()[0].split("-")]
        for line in maps.read_text().splitlines()
        if "/cold/" in line
    ]
    assert all(
        any(low <= each.data_ptr() < high for low, high in spans) for each in (graphs.edge_index, graphs.node["values"])
    )


@pytest.mark.parametrize(
    ("arguments", "gigabytes", "advice"),
    [
        ("tuned_gcn --set backbone.layers=8", 0.02, "neighbor_sampling"),
        (
            "sampled_sage --set tricks.neighbor_sampling.batch_size=2000 --set backbone.layers=8",
            0.02,
            "neighbor_sampling",
        ),
        ("gcn_plus --data graphs --set train.batch_size=4096", 0.03, "train.batch_size"),
        ("tuned_gcn --set backbone.hidden=1024", 0.02, "backbone.hidden"),
        ("tuned_gcn --seeds 2 --jobs 2", 0.02, "--jobs 1"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_a_setting_that_does(arguments, gigabytes, advice, capsys, monkeypatch):
    monkeypatch.setenv("GTRICKS_MEMORY", str(gigabytes))
    Path("graphs.csv").write_text("smiles,y\n" + "".join(f"{'C' * (20 + row % 30)},{row / 7}\n" for row in range(300)))
    arguments = ["run", *arguments.replace("graphs", "graphs.csv").split(), "--set", "train.epochs=1"]
    status, _, error = command(capsys, *arguments)
    cure = re.search(r"It would fit with (.*)\. To try", error)[1]
    assert (status, advice in cure, Path("runs").exists()) == (2, True, False)
    assert command(capsys, *arguments, *cure.split())[0] == 0


def test_the_plateau_schedule_is_torchs():
    train, losses = Training(lr=1.0, schedule="plateau", plateau=[0.5, 2, 0.1]), torch.rand(40).tolist()
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(
        torch.optim.SGD([torch.zeros(1)], 1.0), "min", 0.5, 2, 0, min_lr=0.1
    )
    for epoch, loss in enumerate(losses, 1):
        theirs.step(loss)
        assert plateau_factor(train, losses[:epoch]) == theirs.get_last_lr()[0]
    with pytest.raises(InputError, match="goes with plateau"):
        gtricks.load_recipe("tuned_gcn", settings={"train.schedule": "plateau"})


def test_gathered_rows_keep_their_memory_while_any_view_of_them_lives():
    x, rows = torch.randn(100, 64), torch.randint(100, (20000,))
    view = ops.take_rows(x, rows)[5:9]
    other = ops.take_rows(-x, rows)
    address = other.data_ptr()
    del other
    assert ops.take_rows(2 * x, rows).data_ptr() == address
    assert view.equal(x[rows[5:9]])


class FewLabels(Communities):
    def read(self):
        data = super().read()
        return dataclasses.replace(data, splits=[gtricks.data.Split(*(rows[:6] for rows in data.splits[0]))])


@pytest.mark.parametrize(
    "tricks", [["residual"], ["label_input", "layer_norm"], ["batch_norm"], ["label_input", "label_reuse"]]
)
@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage"])
def test_leaving_out_what_no_label_reaches_changes_nothing(backbone, tricks, monkeypatch):
    settings = ["tricks.label_input.reveal=1e-9"] * ("label_input" in tricks)  # which are drawn goes by row number
    recipe = toy_recipe(backbone, tricks, settings, FewLabels(nodes=900))
    near = trainer_for(recipe)
    monkeypatch.setattr("gtricks.train.reach._WORTH_IT", 0)
    whole, used = trainer_for(recipe), []
    for trainer in (near, whole):
        (batch,) = trainer.learner.batches(trainer.feed.training(torch.Generator()), torch.Generator())
        trainer.learner(batch)
        used += [bool(batch.hops), trainer.feed._near_validation is not None]
    assert used == [not {"batch_norm", "label_reuse"} & set(tricks), "label_reuse" not in tricks, False, False]
    torch.testing.assert_close(gradients(near.learner), gradients(whole.learner))
    torch.testing.assert_close(*(each.feed.validation_logits(each.learner) for each in (near, whole)))
