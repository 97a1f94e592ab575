"""Plugins from outside: in files, in packages, and broken."""

import json
import sys
from pathlib import Path

import pytest
from helpers import Communities, Toy, command, learner_for, quick, toy_recipe, trainer_for
from safetensors.torch import load_file, save_file

import gtricks
from gtricks import registry
from gtricks.authoring.bench import Bench, Trees
from gtricks.authoring.scaffold import templates
from gtricks.errors import InputError
from gtricks.recipe import load_trick
from gtricks.testing import assert_sound

TINY = ("--set", "train.epochs=1", "--set", "backbone.hidden=8", "--threads", "1")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """As pip would: a module, and the metadata with its entry point."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)

    def install(package, source, **points):
        (site / f"{package}.py").write_text(source)
        (info := site / f"{package}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        groups = (f"[gtricks.{group}]\n{name} = {package}:{attribute}\n" for group, (name, attribute) in points.items())
        (info / "entry_points.txt").write_text("".join(groups))
        sys.modules.pop(package, None)
        monkeypatch.syspath_prepend(site)  # again, to forget what the folder held
        registry._installed.cache_clear()
        return info

    yield install
    monkeypatch.undo()
    registry._installed.cache_clear()


def scaffold(name="mine"):
    return gtricks.new_trick(name, out=f"new_{name}").read_text()


def test_every_hook_has_a_template():
    assert set(templates()) == set(registry.hook_names()) - {"check"}


@pytest.mark.parametrize("hook", templates())
def test_a_new_trick_passes_the_checks_and_changes_every_task(hook):
    file = gtricks.new_trick("mine", hook)
    assert_sound("mine", plugins=[file])
    tricks, backbone = {"mine": load_trick(registry.Registry([file]), "mine", {})}, toy_recipe("gcn").backbone
    for level, task in [("graph", "regression"), ("graph", "binary"), ("node", "multilabel")][
        2 * (hook == "sample_batches") :
    ]:
        benches = (Bench(each, "gcn", backbone, Trees(level=level, task=task)) for each in (tricks, {}))
        changed, plain = (bench.predict(bench.train().learner) for bench in benches)
        assert not changed.equal(plain)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["My-Trick"], "cannot name a trick"),
        (["dropout"], "already"),
        (["mine", "--hook", "afterslot"], "did you mean after_slot?"),
        (["mine", "--out", "."], "not an empty folder"),
    ],
)
def test_new_overwrites_nothing(capsys, arguments, message):
    Path("mine.txt").touch()
    status, _, err = command(capsys, "new", *arguments)
    assert (status, message in err, list(Path().iterdir())) == (2, True, [Path("mine.txt")])


def test_a_run_says_which_file_to_pass(capsys):
    Path("mine.py").write_text(scaffold())
    assert command(capsys, "run", "tuned_gcn", "--plugin", "mine.py", "--with", "mine", *TINY, "--out", "run")[0] == 0
    for again in (
        ["predict", "run", "digits", "--out", "out.csv"],
        ["run", "run/recipe.toml", "--out", "run", "--resume"],
    ):
        status, _, err = command(capsys, *again)
        assert status == 2
        assert f"add --plugin {Path('mine.py').absolute()}" in err
        assert command(capsys, *again, "--plugin", "mine.py")[0] == 0
    assert "--with mine adds it" in command(capsys, "run", "tuned_gcn", "--plugin", "mine.py", *TINY)[2]


def test_an_installed_trick_is_like_a_built_in_and_a_run_says_what_to_install(capsys, install):
    info = install("their_package", scaffold(), tricks=("mine", "MineTrick"))
    listed = next(entry for entry in json.loads(command(capsys, "list", "--json")[1]) if entry["name"] == "mine")
    assert (listed["package"], listed["hooks"], listed["problem"]) == ("their_package", ["after_slot"], None)
    assert "strength = 2" in command(capsys, "run", "tuned_gcn", "--set", "tricks.mine.strength=2")[2]
    status, out, _ = command(capsys, "check", "mine", "--set", "strength=0.2", "--json")
    assert (status, json.loads(out)["passed"]) == (0, True)
    gtricks.run(quick("tuned_gcn", "digits", with_tricks="mine"), "run")
    (info / "entry_points.txt").unlink()
    registry._installed.cache_clear()
    with pytest.raises(InputError, match=r"install the package their_package, version 1\.2"):
        gtricks.predict("run", "digits")


def test_a_failed_check_is_status_1(capsys):
    Path("mine.py").write_text(scaffold().replace("x.tanh()", "x.mean(0)"))
    status, out, _ = command(capsys, "check", "mine", "--plugin", "mine.py")
    assert (status, out.count("failed"), "failed   independence" in out) == (1, 1, True)


@pytest.mark.parametrize(
    ("change", "message", "listed"),
    [
        (lambda source: f"import absent_library\n{source}", "absent_library", False),
        (lambda source: f"raise SystemExit\n{source}", "SystemExit", False),
        (lambda source: f"{source}(", "SyntaxError", True),
        (
            lambda source: source.replace("after_slot", "after_solt"),
            "after_solt is no hook; did you mean after_slot?",
            True,
        ),
        (lambda source: source.replace("@hookimpl", ""), "after_slot lacks @hookimpl", False),
        (lambda source: source.replace("(self, site)", "(self, place)"), "place", False),
        (lambda source: source.replace("MineTrick(Trick)", "MineTrick"), "no subclass of Trick", False),
    ],
)
def test_a_broken_plugin_is_reported_by_package_and_harms_no_other_recipe(capsys, install, change, message, listed):
    install("broken", change(scaffold()), tricks=("mine", "MineTrick"))
    status, _, err = command(capsys, "list")
    assert (status, "mine of broken cannot be used" in err) == (0, listed)
    assert command(capsys, "show", "gcn_plus")[0] == 0
    status, _, err = command(capsys, "run", "gcn_plus", "--with", "mine")
    assert (status, "the package broken" in err, message in err) == (2, True, True)


def test_a_name_that_is_taken(capsys, install):
    source = scaffold()
    for package, name in (("usurper", "dropout"), ("one", "mine"), ("other", "mine")):
        install(package, source, tricks=(name, "MineTrick"))
    assert "dropout of usurper cannot be used: its name is taken by the package gtricks" in command(capsys, "list")[2]
    assert gtricks.load_recipe("gcn_plus").tricks["dropout"].rate == 0.03
    with pytest.raises(InputError, match=r"the package (one|other) and the package (one|other) both"):
        gtricks.load_recipe("gcn_plus", with_tricks="mine")


OUTSIDE = """
import torch
from gtricks.data import Inputs, Shapes, Source, as_split, deal, one_graph
from gtricks.model import Backbone


class Conv(torch.nn.Linear):
    def forward(self, x, e, batch):
        return super().forward(batch.edges.total(x[batch.edges.source])), None


class NeighborSum(Backbone):
    def convolution(self, site):
        return Conv(site.in_width, site.width)


class Ring(Source):
    nodes: int = 30

    def shapes(self):
        return Shapes(level="node", task="binary", node=Inputs(values=1))

    def files(self):
        return []

    def read(self):
        ids = torch.arange(self.nodes)
        split = as_split(deal(ids, (0.6, 0.2, 0.2), ids % 2))
        return one_graph(ids[:, None] % 2, torch.stack([ids, ids.roll(2)]), ids % 2, [split])
"""


@pytest.mark.parametrize("packaged", [True, False])
def test_an_outside_backbone_and_data_set(install, packaged):
    if packaged:
        install("theirs", OUTSIDE, backbones=("neighbor_sum", "NeighborSum"), datasets=("ring", "Ring"))
    Path("file.py").write_text(OUTSIDE)
    settings = {"backbone.name": "neighbor_sum", "data.nodes": 50, "train.epochs": 20}
    result = gtricks.run(quick("tuned_gcn", "ring", settings, plugins=[] if packaged else ["file.py"]))
    assert (result["sizes"]["train"], result["test"]["mean"]) == (30, 1)


NEEDED = {
    "ChebConv": ["K=2"],
    "APPNP": ["K=2", "alpha=0.1"],
    "GCN2Conv": ["alpha=0.1"],
    "GatedGraphConv": ["num_layers=2"],
    "SSGConv": ["alpha=0.1"],
    "GMMConv": ["kernel_size=2"],
    "GATv2Conv": ["heads=3"],
    "transformer": ["heads=5"],
}
PLAIN = """GCNConv SAGEConv GraphConv GATConv GINConv GINEConv NNConv EdgeConv PNAConv ResGatedGraphConv TAGConv SGConv
ARMAConv AGNNConv CGConv GENConv RGCNConv FiLMConv EGConv LEConv MFConv SimpleConv MixHopConv GeneralConv"""


@pytest.mark.parametrize("name", [*NEEDED, *PLAIN.split()])
def test_a_pyg_convolution_trains_with_tricks_around_it(name):
    settings = [*(f"backbone.{each}" for each in NEEDED.get(name, [])), "backbone.hidden=16"]
    takes_edges = registry.Registry().load("backbone", name)[0].takes_edge_features
    tricks = ["batch_norm", "dropout", "residual", "ffn", "rwse", "drop_edge", *["edge_features"] * takes_edges]
    for data in (Toy(), Communities()):
        trainer = trainer_for(toy_recipe(name, tricks, settings, data))
        before = trainer.learner.model.network.encoder.inputs.linear.weight.clone()
        assert trainer.step(next(trainer.feed.training(None)), 0).isfinite()
        assert not trainer.learner.model.network.encoder.inputs.linear.weight.equal(before)


def test_pygs_gcn_gives_what_ours_does():
    ours, theirs = (trainer_for(toy_recipe(name, ["drop_edge"], data=Communities())) for name in ("gcn", "GCNConv"))
    weights = {
        name.replace("conv.linear", "conv.conv.lin").replace("conv.bias", "conv.conv.bias"): each
        for name, each in ours.learner.state_dict().items()
    }
    theirs.learner.load_state_dict(weights)
    batch = next(ours.feed.training(None))
    assert theirs.learner(batch).item() == pytest.approx(ours.learner(batch).item(), rel=1e-5)


def test_pna_is_given_the_training_degrees():
    recipe = quick("tuned_gcn", "digits", {"backbone.name": "PNA"})
    conv = gtricks.load_model(gtricks.run(recipe)["run"]).network.body.layers[0].conv.conv
    data = recipe.data.read()
    assert conv.aggr_module.avg_deg_lin.item() == pytest.approx(
        data.graphs.edge_index[1].bincount()[data.splits[0].train].float().mean().item()
    )


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("PointNetConv", [], "works on pos"),
        ("ChebConv", [], "backbone.K: Field required"),
        ("GATv2Conv", ["backbone.head=2"], "did you mean heads?"),
        ("GATv2Cnov", [], "did you mean GATv2Conv?"),
        ("GINEConv", [], "--with edge_features"),
    ],
)
def test_a_pyg_convolution_that_cannot_work_is_refused(name, settings, message):
    with pytest.raises(InputError) as caught:
        learner_for(toy_recipe(name, [], settings))
    assert message in str(caught.value)


def test_a_stored_run_keeps_its_plugin_when_a_later_built_in_takes_the_name():
    file = gtricks.new_trick("mine", "after_slot")
    gtricks.run(quick("tuned_gcn", "digits", with_tricks="mine", plugins=[file]), "run")
    before, recipe = gtricks.predict("run", "digits", plugins=[file]), Path("run/recipe.toml")
    recipe.write_text(recipe.read_text().replace(".mine]", ".ema]").replace("mine.py", "ema.py"))
    weights = {name.replace("mine", "ema"): each for name, each in load_file("run/seed-0/best.safetensors").items()}
    save_file(weights, "run/seed-0/best.safetensors")
    with pytest.raises(InputError, match="ema came from a file"):
        gtricks.predict("run", "digits")
    assert gtricks.predict("run", "digits", plugins=[file.rename(file.with_name("ema.py"))]).equals(before)
