import itertools
from pathlib import Path

import pytest
from helpers import ROOT, learner_for

from gtricks import registry
from gtricks.errors import InputError
from gtricks.recipe import Overrides, load_recipe

BASE = '[data]\nname = "nci"\n[backbone]\nname = "gcn"\n'


def written(text, name="my.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("name", registry.shipped_recipes())
def test_a_shipped_recipe_builds_and_survives_being_written_out(name):
    recipe = load_recipe(name)
    assert learner_for(recipe).count_parameters() > 0
    assert load_recipe(written(recipe.toml())).table() == recipe.table()


def test_every_recipe_file_is_shipped():
    assert len(registry.shipped_recipes()) == len(list((ROOT / "recipes").rglob("[!_]*.toml"))) > 0


def test_the_order_of_tricks_changes_nothing():
    lines = ["ffn = true", "rwse = { steps = 4 }", "batch_norm = true", "edge_features = true"]
    built = set()
    for order in itertools.permutations(lines):
        recipe = load_recipe(written(BASE + "[tricks]\n" + "\n".join(order)))
        built.add(
            (
                recipe.toml(),
                *((name, value.numpy().tobytes()) for name, value in learner_for(recipe).state_dict().items()),
            )
        )
    assert len(built) == 1


def test_extends_merges_key_by_key_and_is_relative_to_its_file():
    written(
        BASE + "hidden = 32\n[tricks]\nffn = true\nrwse = { steps = 4, edge_walk = true }\ndropout = { rate = 0.4 }",
        "sub/base.toml",
    )
    recipe = load_recipe(
        written('extends = "base.toml"\n[tricks]\nffn = false\nrwse = { steps = 8 }\ndropout = true', "sub/my.toml")
    )
    assert (recipe.backbone.hidden, list(recipe.tricks)) == (32, ["dropout", "rwse"])
    assert (recipe.tricks["rwse"].steps, recipe.tricks["rwse"].edge_walk, recipe.tricks["dropout"].rate) == (
        8,
        True,
        0.1,
    )


def test_the_command_line_has_the_last_word():
    settings = ["train.lr=3e-3", "backbone.epsilon=1", "backbone.name=gin", "tricks.ffn.expansion = 3"]
    recipe = load_recipe("gcn_plus", Overrides(settings, ["dropout"], ["rwse"], "zinc", 3))
    assert (recipe.train.lr, recipe.train.seeds, recipe.data_name) == (3e-3, [0, 1, 2], "zinc")
    assert (recipe.backbone_name, recipe.backbone.layers, recipe.backbone.epsilon) == ("gin", 6, 1)
    assert (recipe.tricks["dropout"].rate, recipe.tricks["ffn"].expansion, "rwse" in recipe.tricks) == (0.03, 3, False)


def test_a_file_from_windows_reads_the_same():
    Path("my.toml").write_bytes(b"\xef\xbb\xbf" + BASE.replace("\n", "\r\n").encode())
    assert load_recipe("my.toml").table() == load_recipe(written(BASE, "clean.toml")).table()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "[tricks]\ndropuot = true", "my.toml: tricks.dropuot is not an installed trick; did you mean dropout?"),
        (BASE + "[tricks]\ndropuot = false", "did you mean dropout?"),
        (BASE + "[tricks]\nffn = { expanson = 2 }", "my.toml: tricks.ffn.expanson is unknown; did you mean expansion?"),
        (
            BASE + "[tricks]\ndropout = 0.1",
            "tricks.dropout = 0.1: write true or false, or a table of options such as { rate",
        ),
        (BASE + "[tricks]\ndropout = { rate = 1.5 }", "tricks.dropout.rate = 1.5: it should be less than 1"),
        (BASE + "[trian]\nepochs = 3", "my.toml: trian is unknown; did you mean train?"),
        (BASE + "epochs = 3", "backbone.epochs is unknown; did you mean train.epochs?"),
        (BASE + 'extends = "gcn_plus"', "belongs at the top"),
        (BASE + "[train]\nepochs = true", "train.epochs = True: it should be a valid integer"),
        (BASE + "[train]\nlr = nan", "train.lr = nan"),
        (BASE + "[train]\nseeds = [1, 1]", "a seed is listed twice"),
        (BASE + "hidden = 1000000", "at most 134,217,728"),
        (BASE + "[train\n", "my.toml is not valid TOML: Expected ']' at the end of a table declaration (at line 5"),
        ("tricks = ['ffn']\n" + BASE, "tricks must be a table"),
        ('[backbone]\nname = "gcn"', "my.toml: data needs a name or a path"),
        (BASE.replace("gcn", "GCN"), "backbone.name: there is no backbone named GCN; did you mean gcn?"),
        ('extends = "my.toml"', "extends goes in a circle"),
        (
            'extends = "gcn_pluss"',
            "my.toml: extends: gcn_pluss is neither a file nor a shipped recipe; did you mean gcn_plus?",
        ),
        ('extends = "gcn_plus.toml"', "gcn_plus.toml is neither a file"),
    ],
)
def test_a_faulty_recipe_is_told_the_place_and_the_cure(text, message):
    with pytest.raises(InputError) as caught:
        load_recipe(written(text))
    assert message in str(caught.value)


def test_a_fault_is_laid_at_the_file_that_has_it():
    written(BASE + "layers = 0", "base.toml")
    with pytest.raises(InputError, match=r"^base.toml: backbone.layers = 0"):
        load_recipe(written('extends = "base.toml"\n[backbone]\nhidden = 8'))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (Overrides(["train.epoch=3"]), "--set: train.epoch is unknown; did you mean epochs?"),
        (Overrides(["train.epochs"]), "write KEY=VALUE"),
        (Overrides(["train.epochs=three"]), "--set: train.epochs = 'three'"),
        (Overrides(without_tricks=["fnn"]), "--without: tricks.fnn is not an installed trick; did you mean ffn?"),
        (Overrides(["tricks.ffn.expansion=3"], without_tricks=["ffn"]), "--without ffn contradicts --set"),
        (Overrides(data="zink"), "--data: data.name: there is no dataset named zink; did you mean zinc?"),
        (Overrides(seeds=0), "--seeds must be from 1"),
    ],
)
def test_a_faulty_option_is_named(overrides, message):
    with pytest.raises(InputError) as caught:
        load_recipe("gcn_plus", overrides)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["fast/zinc", "fast/zinc_long"])
def test_the_fast_zinc_recipes_keep_the_benchmarks_budget(name):
    assert learner_for(load_recipe(name)).count_parameters() <= 500_000


@pytest.mark.parametrize(
    ("changes", "due"),
    [
        ({}, (False, True, 0.5)),
        ({"with_tricks": ["fingerprints"]}, (False, True, 0.5)),
        ({"settings": ["tricks.fingerprints.dropout=0.1"]}, (False, True, 0.1)),
        ({"settings": ["tricks.fingerprints=true"]}, (True, False, 0.5)),
        ({"settings": ["table_tricks.fingerprints=false"]}, None),
        ({"without_tricks": ["fingerprints"]}, None),
        ({"data": "nci"}, None),
        ({"data": "zinc"}, None),
        ({"data": Path()}, None),
    ],
)
def test_table_tricks_are_inherited_on_a_molecule_table_alone(changes, due):
    recipe = load_recipe("fast", Overrides(**{"data": written("smiles,y", "table.csv"), **changes}))
    trick = recipe.tricks.get("fingerprints")
    assert (trick and (trick.morgan, trick.descriptors, trick.dropout)) == due
    assert load_recipe(written(recipe.toml())).tricks == recipe.tricks


def test_a_fault_in_table_tricks_is_named_on_any_data():
    with pytest.raises(InputError, match=r"my.toml: table_tricks.ffn.expanson is unknown; did you mean expansion"):
        load_recipe(written(BASE + "[table_tricks]\nffn = { expanson = 1 }"))
