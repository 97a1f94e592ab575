"""Local processes and a real Ray cluster give what one process gives, also when workers die."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import command, quick, read_rows
from test_studies import findings, molecules

import gtricks
from gtricks.errors import TrainingError

# Kills the process that trains it, as often as there are files named fuse-*.
SABOTAGE = """
import os, pathlib, signal
from torch import nn
from gtricks.hooks import Trick, hookimpl

class Sabotage(Trick):
    folder: str
    @hookimpl
    def transform_loss(self):
        return Fuse(self.folder)

class Fuse(nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.folder = pathlib.Path(folder)
    def forward(self, losses):
        (self.folder / f"pid-{os.getpid()}").touch()
        for fuse in self.folder.glob("fuse-*"):
            try:
                fuse.unlink()
            except FileNotFoundError:
                continue
            os.kill(os.getpid(), signal.SIGKILL)
        return losses
"""


def sabotaged(fuses, data="digits", **changes):
    Path("sabotage.py").write_text(SABOTAGE)
    for number in range(fuses):
        Path(f"fuse-{number}").touch()
    settings = {"tricks.sabotage.folder": str(Path.cwd()), "train.epochs": 4}
    return quick("tuned_gcn", data, settings, plugins=["sabotage.py"], **changes)


def scores(result):
    return [[each[key] for key in ("seed", "split", "val", "test")] for each in result["seeds"]]


def test_folds_in_two_processes_give_the_same_run_folder():
    recipe = quick("gcn_plus", molecules(), {"data.folds": 3})
    alone, shared = gtricks.run(recipe, "alone", threads=1), gtricks.run(recipe, "shared", threads=2, jobs=2)
    assert (scores(shared), shared["hardware"]["threads"]) == (scores(alone), 1)
    assert read_rows("shared/out_of_fold.csv") == read_rows("alone/out_of_fold.csv")
    assert gtricks.predict("shared", ["CCO"]).equals(gtricks.predict("alone", ["CCO"]))


def test_a_killed_process_is_replaced_and_one_that_keeps_dying_is_a_failure():
    survived = gtricks.ablate(sabotaged(1), seeds=2, jobs=2)
    assert (list(Path().glob("fuse-*")), survived["failed"]) == ([], [])
    assert findings(survived) == findings(gtricks.ablate(sabotaged(0), seeds=2))
    with pytest.raises(TrainingError, match="its process died twice"):
        gtricks.run(sabotaged(4, seeds=2), jobs=2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(stop):
    Path("my.toml").write_text(sabotaged(0).toml())
    options = "my.toml --plugin sabotage.py --seeds 2 --jobs 2 --set train.epochs=100000 --out run"
    with subprocess.Popen([sys.executable, "-m", "gtricks", "run", *options.split()], stderr=subprocess.PIPE) as parent:
        while len(list(Path().glob("pid-*"))) < 2 and parent.poll() is None:
            time.sleep(0.1)
        parent.send_signal(stop)
        _, error = parent.communicate(timeout=60)  # the workers hold the pipe too
    if stop == signal.SIGINT:
        assert (parent.returncode, b"Traceback" in error) == (130, False)
        assert len(list(Path("run").glob("*/last.safetensors"))) == 2


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes of one core each."""
    # Keep Ray to this machine. Without that file, its head asks the clouds' metadata addresses where it is.
    Path("ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on every system, this means loopback only
    utilities = pytest.importorskip("ray.cluster_utils", reason="needs the extra ray")
    nodes = utilities.Cluster()
    for _ in range(2):
        nodes.add_node(
            num_cpus=1, object_store_memory=100 * 2**20, node_ip_address="127.0.0.1", include_dashboard=False
        )
    yield nodes.address
    nodes.shutdown()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_ablation_on_a_ray_cluster_survives_a_killed_worker(cluster):
    Path("my.toml").write_text(sabotaged(1).toml())
    options = f"my.toml --plugin sabotage.py --seeds 2 --ray {cluster} --json"
    done = subprocess.run(
        [sys.executable, "-m", "gtricks", "ablate", *options.split()], capture_output=True, check=False, timeout=200
    )
    assert done.returncode == 0, done.stderr.decode()
    assert not list(Path().glob("fuse-*"))
    assert len(list(Path().glob("pid-*"))) >= 3  # one on each node, and the one that was killed
    assert not Path(f"pid-{os.getpid()}").exists()
    assert findings(json.loads(done.stdout)) == findings(gtricks.ablate(sabotaged(0), seeds=2, threads=1))


@pytest.mark.parametrize("address", ["127.0.0.1:9", "local", "127.0.0.1:port"])
def test_a_wrong_address_is_refused_at_once(address):
    options = [sys.executable, "-m", "gtricks", "run", "tuned_gcn", "--ray", address]
    done = subprocess.run(options, capture_output=True, check=False, timeout=100)
    assert (done.returncode, b"no Ray cluster" in done.stderr, list(Path().iterdir())) == (2, True, [])


def test_a_missing_extra_is_named(capsys, monkeypatch):
    for name in ("gtricks.train.executors.cluster", "gtricks.study.search", "gtricks.study.sampler"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    for extra, arguments in (("ray", "run tuned_gcn --ray auto"), ("optuna", "tune tuned_gcn --trials 1")):
        monkeypatch.setitem(sys.modules, extra, None)
        status, _, error = command(capsys, *arguments.split())
        assert (status, f"pip install {extra}" in error) == (2, True)
