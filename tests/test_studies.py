"""ablate, tune and compare, on real trainings."""

import csv
import json
import os
import shutil
import signal
import tomllib
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from helpers import ROOT, Communities, Toy, chemicals, command, quick, read_rows, toy_recipe, write_rows
from torch import nn

import gtricks
from gtricks.errors import InputError, TrainingError
from gtricks.hooks import Trick, hookimpl
from gtricks.study import StudyObserver
from gtricks.train import Observer, jobs, loop
from gtricks.train.groups import deal_groups
from gtricks.train.problem import Problem


class Reshuffle(Trick):
    """Changes the random numbers, and nothing else."""

    @hookimpl
    def wrap_step(self):
        return OtherDraws()


class OtherDraws(nn.Module):
    def forward(self, step, batch, weight):
        step(batch, 0.0)  # the second pass has other dropout masks
        return step(batch, weight)


class Blind(Trick):
    @hookimpl
    def transform_features(self):
        return nn.Threshold(1e9, 0)


class Diverge(Trick):
    @hookimpl
    def transform_loss(self):
        return nn.Threshold(1e9, torch.inf)


def small(tricks=("dropout", "residual"), settings=(), data=None, **extra):
    return toy_recipe("gcn", tricks, ["train.lr=0.02", *settings], data or Communities(nodes=300), extra)


def by_name(rows):
    return {row["name"]: row for row in rows}


@pytest.fixture
def trainings(monkeypatch):
    """Every job that is worked on."""
    seen = []
    monkeypatch.setattr(
        "gtricks.train.executors.base.work", lambda job, *rest: seen.append(job) or jobs.work(job, *rest)
    )
    return seen


def test_a_harmful_trick_hurts_and_one_that_only_reshuffles_is_unclear():
    recipe = small(["dropout"], ["train.epochs=20"], blind=Blind(), reshuffle=Reshuffle())
    result = gtricks.ablate(recipe, mode="add-one", keep="dropout")
    blind, reshuffle = result["tricks"]
    assert (blind["verdict"], reshuffle["verdict"]) == ("hurts", "unclear")
    assert blind["low"] < blind["effect"] < blind["high"] < -0.2
    assert reshuffle["low"] < 0 < reshuffle["high"]
    assert [each["seed"] for each in result["replicates"]] == [0, 1, 2, 3, 4]
    assert "test" not in json.dumps([result["tricks"], result["variants"]])


def test_a_lower_error_is_a_positive_effect_and_the_runs_are_those_of_run():
    recipe = small([], ["train.epochs=12", "train.seeds=[3,4,5]"], Toy(count=200), blind=Blind())
    result = gtricks.ablate(recipe, test=True)
    plain = gtricks.run(replace(recipe, tricks={}))
    variants, (trick,) = by_name(result["variants"]), result["tricks"]
    assert [variants["no tricks"][key] for key in ("best_val", "test")] == [
        plain[part]["mean"] for part in ("val", "test")
    ]
    assert trick["effect"] == pytest.approx(variants["no tricks"]["val"] - variants["the recipe"]["val"])
    assert max(trick["effect"], trick["test_effect"]) < 0


@pytest.mark.parametrize("pause_at", [3, 99])
def test_each_half_is_scored_at_the_epoch_that_the_other_picked(pause_at, monkeypatch):
    problem = Problem(small(settings=["train.epochs=12", "train.lr=0.3"], data=Communities(nodes=300, purity=0.4)))
    (groups,), right, logits_of = deal_groups(problem), [], loop.Feed.validation_logits

    def noting(feed, learner):
        logits = logits_of(feed, learner)
        right.append(logits.argmax(1) == problem.data.y[problem.data.splits[0].val, 0])
        return logits

    monkeypatch.setattr(loop.Feed, "validation_logits", noting)
    job = jobs.Job(problem.recipe, problem.replicates[0], Path("job"), groups=groups)
    for each in (replace(job, pause_at=pause_at), job)[: 1 + (pause_at < 12)]:
        progress = jobs.work(each, problem, torch.device("cpu"), Observer(), bool).progress
    even, odd = (torch.stack(right)[:, groups.members % 2 == half].double().mean(1) for half in range(2))
    assert even.argmax() != odd.argmax()
    assert sum(progress.samples) / groups.count == pytest.approx((even[odd.argmax()] + odd[even.argmax()]) / 2)


def test_widths_are_matched_and_sizes_stand_beside_effects():
    recipe = small(["ffn", "residual"], ["backbone.hidden=48", "train.epochs=1"])
    free, matched = (gtricks.ablate(recipe, seeds=2, match_parameters=match) for match in (False, True))
    assert by_name(free["tricks"])["ffn"]["parameters"] == 2 * (4 * 48**2 + 3 * 48)
    full, widened, _ = matched["variants"]
    assert widened["hidden"] > 90
    assert widened["parameters"] == pytest.approx(full["parameters"], rel=0.01)


def test_shapley_values_add_up_to_the_whole_gain():
    result = gtricks.ablate(small(["dropout", "label_input"]), mode="all-subsets", try_tricks="label_reuse", seeds=2)
    scores = {len(each["tricks"]): each["val"] for each in result["variants"]}
    assert (len(result["variants"]), len(result["interactions"])) == (6, 3)
    assert sum(each["effect"] for each in result["tricks"]) == pytest.approx(scores[3] - scores[0])


def test_a_failed_run_is_recorded_and_the_rest_go_on():
    result = gtricks.ablate(small(["residual"], diverge=Diverge()), mode="add-one", seeds=2)
    diverge, residual = result["tricks"]
    assert (diverge["effect"], diverge["verdict"], diverge["note"]) == (None, "unclear", "2 lost to failed runs")
    assert residual["pairs"] == 2
    assert ["the loss is inf" in each["error"] for each in result["failed"]] == [True, True]
    assert "the loss is inf" in Path(result["study"], "report.html").read_text()
    with pytest.raises(TrainingError, match="every run failed"):
        gtricks.ablate(small(["residual"], diverge=Diverge()), keep="diverge", seeds=2)


class InterruptAfter(StudyObserver):
    def __init__(self, epochs):
        self.left = epochs

    def validated(self, progress):
        self.left -= 1
        if not self.left:
            os.kill(os.getpid(), signal.SIGINT)


def findings(result):
    return [[row[key] for key in ("name", "effect", "low", "high")] for row in result["tricks"]]


def test_an_ablation_resumes_and_grows_without_repeating_a_run(trainings):
    with pytest.raises(KeyboardInterrupt):
        gtricks.ablate(small(), "study", seeds=2, observer=InterruptAfter(7))
    assert json.loads(Path("study/study.json").read_text())["status"] == "interrupted"
    gtricks.ablate(small(), "study", seeds=2, resume=True)
    grown = gtricks.ablate(small(), "study", seeds=3, try_tricks="loge", resume=True)
    assert len(trainings) == 4 * 3 + 1  # the one that was interrupted went on
    assert findings(grown) == findings(gtricks.ablate(small(), seeds=3, try_tricks="loge"))
    assert not list(Path("study").rglob("*.safetensors"))
    with pytest.raises(InputError, match=r"train\.epochs was 3 and is now 4"):
        gtricks.ablate(small(settings=["train.epochs=4"]), "study", resume=True)
    with pytest.raises(InputError, match="add --resume"):
        gtricks.ablate(small(), "study")


def test_an_edited_plugin_is_trained_again(trainings):
    source = gtricks.new_trick("mine", "loss")
    for _ in range(2):
        source.write_text(source.read_text() + "# edited\n")
        recipe = quick("tuned_gcn", "digits", without_tricks=["dropout", "layer_norm", "residual"])
        gtricks.ablate(recipe, "study", seeds=2, try_tricks="mine", plugins=[source], resume=True)
    assert [list(job.recipe.tricks) for job in trainings[4:]] == [["mine"], ["mine"]]


def scores(result):
    return [[trial[key] for key in ("state", "val", "changes")] for trial in result["trials"]]


def test_tuning_prunes_improves_and_never_depends_on_test_labels(trainings, monkeypatch):
    def tuned(**data):
        recipe = small(settings=["train.epochs=9", "train.lr=0.003"], data=Communities(nodes=300, **data))
        return gtricks.tune(recipe, trials=14, confirm=2, try_tricks="batch_norm")

    scored, score = [], loop.Feed.score
    monkeypatch.setattr(loop.Feed, "score", lambda feed, *rest: scored.append(feed._part("test")) or score(feed, *rest))
    result = tuned()
    assert {len(part.y) for part in scored} == {0}
    assert {trial["state"] for trial in result["trials"]} == {"done", "pruned"}
    assert result["trials"][0]["changes"] == {}
    assert result["val"] > result["trials"][0]["val"]
    assert {job.replicate.seed for job in trainings} == {0, *result["fresh_seeds"]}
    assert scores(tuned(scrambled=("test",))) == scores(result)


def test_a_search_resumes_where_it_stopped(trainings):
    with pytest.raises(KeyboardInterrupt):
        gtricks.tune(small(), "study", trials=10, observer=InterruptAfter(13))
    resumed = gtricks.tune(small(), "study", trials=10, resume=True)
    assert scores(resumed) == scores(gtricks.tune(small(), trials=10))
    trainings.clear()
    assert scores(gtricks.tune(small(), "study", trials=10, resume=True)) == scores(resumed)
    assert not trainings
    with pytest.raises(InputError, match="cannot resume"):
        gtricks.tune(small(), "study", trials=12, try_tricks="loge", resume=True)


def test_best_toml_runs_unedited_and_gives_the_score_again(capsys):
    Path("my.toml").write_text(
        'extends = "tuned_gcn"\n[train]\nepochs = 6\n[search]\nbackbone.layers = 2\n"tricks.loge" = true\n'
        '"train.weight_decay" = { low = 0.01, high = 1, log = true }\n"tricks.dropout.rate" = [0.1, 0.2]\n'
    )
    options = ["--trials", 5, "--max-parameters", 9000, "--seeds", 2, "--threads", 1, "--json"]
    status, out, _ = command(capsys, "tune", "my.toml", *options)
    result = json.loads(out)
    assert status == 0
    assert max(trial["parameters"] for trial in result["trials"]) <= 9000
    best = tomllib.loads(Path(result["best"]).read_text())
    assert (best["backbone"]["layers"], "loge" in best["tricks"], "search" in best) == (2, True, False)
    assert 0.01 <= best["train"]["weight_decay"] <= 1
    torch.set_num_threads(2)
    again = json.loads(command(capsys, "run", result["best"], "--json")[1])
    assert (again["val"]["mean"], again["hardware"]["threads"]) == (result["val"], 1)


def test_a_search_ends_with_its_time_or_its_space():
    assert len(gtricks.tune(small(), minutes=1e-9)["trials"]) == 1
    fixed = ["search.backbone.layers=2", "search.backbone.hidden=[8,12]", "search.train.lr=0.02"]
    assert len(gtricks.tune(small([], fixed), trials=50)["trials"]) == 2


def test_fresh_seeds_stay_on_the_splits_of_the_search(trainings):
    class Three(Communities):
        def read(self):
            data = super().read()
            (split,) = data.splits
            return replace(data, splits=[split, split._replace(val=split.test, test=split.val), split])

    gtricks.tune(small(data=Three()), trials=2, confirm=1)
    assert {job.replicate.split for job in trainings} == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ablate --seeds 1", "at least 2 seeds"),
        ("ablate --mode all", "choose from leave-one-out"),
        ("ablate --try lgoe", "did you mean loge"),
        ("ablate --try symmetric_attention", "has no attention. Leave out that --try"),
        ("ablate --try loge --set tricks.loge.epsilon=0", "tricks.loge.epsilon = 0"),
        ("ablate --try dropout --set tricks.dropout.rate=0.9", "has that trick already"),
        ("ablate --keep droput", "did you mean dropout"),
        ("ablate --without dropout --without layer_norm --without residual", "--try"),
        ("ablate --with edge_features --set backbone.edge_term=linear", "--keep edge_features"),
        ("ablate --jobs 0", "--jobs 0"),
        ("tune", "--trials N or --minutes M"),
        ("tune --minutes nan", "--minutes must"),
        ("tune --trials 1 --max-parameters 5", "at any width"),
        ("tune --trials 1 --try symmetric_attention", "cannot be tried"),
        ("tune --trials 1 --set search.train.lrr=[1]", "did you mean lr"),
        ("tune --trials 1 --set search.train.lr=[-1]", "train.lr = -1"),
        ("tune --trials 1 --set search.train.lr={low=2,high=1}", "low must be less"),
        ("tune --trials 1 --set search.tricks.dropout=[0.1]", "tricks.dropout.OPTION"),
        ("tune --trials 1 --set search.data.name=cora", "cannot be searched"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, capsys):
    name, *options = arguments.split()
    status, out, error = command(capsys, name, "tuned_gcn", *options)
    assert (status, out, list(Path().iterdir())) == (2, "", [])
    assert message in error


def molecules(name="logS", scale=1):
    return write_rows("data.csv", [["smiles", name], *((text, scale * len(text) / 7) for text in chemicals(120))])


def test_compare_pairs_seeds_and_warns_of_other_data_or_splits(capsys):
    first = gtricks.run(quick("gcn_plus", molecules(), seeds=3), "a")
    second = gtricks.run(quick("gcn_plus", "data.csv", seeds=2, without_tricks="ffn"), "b")
    gtricks.run(quick("gcn_plus", "data.csv", {"data.split": "random"}), "c")
    gtricks.run(quick("gcn_plus", molecules(scale=2)), "d")
    status, out, error = command(capsys, "compare", "a", "b", "c", "d", "--json")
    runs = by_name(json.loads(out)["runs"])
    gains = [one["test"] - other["test"] for one, other in zip(first["seeds"], second["seeds"], strict=False)]
    assert status == 0
    assert runs["b"]["test_gain"]["mean"] == pytest.approx(sum(gains) / 2)
    assert runs["a"]["val"]["std"] == pytest.approx(first["val"]["std"])
    assert runs["b"]["changes"] == {"tricks.ffn": False, "train.seeds": [0, 1]}
    assert runs["c"]["val_gain"] is runs["d"]["val_gain"] is None
    assert [line.partition(", so")[0] for line in error.splitlines()] == [
        "warning: c differs from a in split",
        "warning: d differs from a in data",
    ]
    assert "is not a run folder" in command(capsys, "compare", "a", "nowhere")[2]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("name", "markdown", "latex"),
    [
        ("<script>", "&lt;script&gt;", r"\textless{}script\textgreater{}"),
        ("=1+1", "=1+1", "=1+1"),
        (r"[red]$\x|_%&", r"\[red\]\$\\x\|\_%&amp;", r"{[}red]\$\textbackslash{}x\textbar{}\_\%\&"),
    ],
)
def test_a_hostile_name_stays_text_in_every_format(name, markdown, latex, capsys):
    Path("my.toml").write_text(quick("gcn_plus", molecules(name), {"train.epochs": 1}).toml())
    gtricks.run(gtricks.load_recipe("my.toml"), name)
    kept = [part for trick in ("batch_norm", "dropout", "edge_features", "ffn", "rwse") for part in ("--keep", trick)]
    for arguments in (
        ["compare", name],
        ["ablate", "my.toml", "--seeds", 2, *kept],
        ["tune", "my.toml", "--trials", 2],
    ):
        folder = Path(arguments[0])
        status, out, _ = command(capsys, *arguments, "--out", folder)
        page = Page((folder / "report.html").read_text())
        assert (status, name in out, name in page.text, "script" in page.tags) == (0, True, True, False)
        assert [source[:15] for source in page.sources] == ["data:image/png;"] * 2
        assert markdown in (folder / "report.md").read_text()
        assert latex in (folder / "report.tex").read_text()
        cells = [cell for row in csv.reader((folder / "report.csv").read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith("=")]
    assert read_rows("compare/report.csv")[0]["targets"] == "'" * name.startswith("=") + name


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored").glob("*/run")), ids=lambda path: path.parent.name)
def test_a_run_folder_of_every_released_format_can_be_compared(stored):
    (row,) = gtricks.compare([stored])["runs"]
    assert row["test"]["mean"] == pytest.approx(json.loads((stored / "result.json").read_text())["test"]["mean"])


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored_studies").glob("*/")), ids=lambda path: path.name)
def test_a_study_of_every_released_format_resumes_without_training(stored, trainings):
    shutil.copytree(stored, "study")
    before = json.loads(Path("study/study.json").read_text())
    recipe = quick("tuned_gcn", "digits", without_tricks="layer_norm")
    if before["kind"] == "ablate":
        assert findings(gtricks.ablate(recipe, "study", seeds=2, resume=True)) == list(
            map(pytest.approx, findings(before))
        )
    else:
        assert scores(gtricks.tune(recipe, "study", trials=2, resume=True)) == scores(before)
    assert not trainings


def test_a_search_is_not_resumed_with_other_plugin_code_or_options():
    source = gtricks.new_trick("mine", "loss")

    def search(strength):
        tried = {"mine": {"strength": 0.5}, "drop_edge": {"rate": strength}}
        return gtricks.tune(
            quick("tuned_gcn", "digits"), "study", trials=1, try_tricks=tried, plugins=[source], resume=True
        )

    assert "tricks.drop_edge.rate" not in search(0.8)["space"]
    with pytest.raises(InputError, match=r"drop_edge\.rate was 0\.8"):
        search(0.7)
    source.write_text(source.read_text() + "# edited\n")
    with pytest.raises(InputError, match="plugin_files was"):
        search(0.8)


def test_a_variant_that_would_not_fit_in_memory_is_not_trained(monkeypatch):
    monkeypatch.setenv("GTRICKS_MEMORY", "0.004")
    settings = {"backbone.hidden": 64, "backbone.layers": 6, "tricks.partition.parts": 16, "train.epochs": 1}
    result = gtricks.ablate(quick("tuned_gcn", "digits", settings), seeds=2, keep=["dropout", "layer_norm", "residual"])
    assert [(each["variant"], "GB of memory" in each["error"]) for each in result["failed"]] == [
        ("without partition", True)
    ] * 2


@pytest.mark.parametrize("arguments", ["run", "show", "ablate --seeds 2", "tune --trials 1"])
def test_what_a_plugin_prints_stays_off_stdout(arguments, capsys):
    source = gtricks.new_trick("mine", "loss")
    source.write_text(source.read_text() + "print('noise')\n")
    name, *options = [*arguments.split(), "--plugin", source, "--with", "mine", "--set", "train.epochs=1", "--json"]
    _, out, error = command(capsys, name, "tuned_gcn", *options)
    assert ("noise" in error, type(json.loads(out))) == (True, dict)
