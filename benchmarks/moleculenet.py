"""gtricks beside a random forest and chemprop on MoleculeNet, on the same splits, with one thread each.

python benchmarks/moleculenet.py FOLDER --chemprop PATH

FOLDER holds the original files as NAME/raw/FILE. Install chemprop in an environment of its own, and pass its program.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from rdkit import Chem, rdBase
from rdkit.Chem import rdFingerprintGenerator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score
from timing import GTRICKS, heading, row

from gtricks.train import RunFolder

# File and targets.
SETS = {
    "FreeSolv": ("freesolv/raw/SAMPL.csv", "^expt$"),
    "ESOL": ("esol/raw/delaney-processed.csv", "^measured.*$"),
    "BACE": ("bace/raw/bace.csv", "^Class$"),
    "BBBP": ("bbbp/raw/BBBP.csv", "^p_np$"),
    "Lipophilicity": ("lipo/raw/Lipophilicity.csv", "^exp$"),
    "Tox21": ("tox21/raw/tox21.csv", "^[NS]R-.*$"),
}


def processor_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env={**os.environ, "OMP_NUM_THREADS": "1"}
    )
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def score(y, predictions, regression):
    metric, pairs = mean_absolute_error if regression else roc_auc_score, zip(y.T, predictions.T, strict=True)
    known = [(truth[~np.isnan(truth)], guess[~np.isnan(truth)]) for truth, guess in pairs]
    return np.mean([metric(truth, guess) for truth, guess in known if len(set(truth)) > 1])


def forest(table, targets, regression, seed):
    """100 trees on Morgan counts of radius 2."""
    fingerprint = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048).GetCountFingerprintAsNumPy
    with rdBase.BlockLogs():
        x = np.array([fingerprint(Chem.MolFromSmiles(text)) for text in table["smiles"]], np.float32)
    train, test, columns = (table["split"] == "train").to_numpy(), (table["split"] == "test").to_numpy(), []
    for y in table.select(targets).to_numpy().T:
        model = (
            RandomForestRegressor(max_features=0.3, random_state=seed)
            if regression
            else RandomForestClassifier(random_state=seed)
        )
        model.fit(x[train & ~np.isnan(y)], y[train & ~np.isnan(y)])
        columns.append(model.predict(x[test]) if regression else model.predict_proba(x[test])[:, 1])
    return np.stack(columns, axis=1)


def compare(name, folder, chemprop, seed, scratch):
    """The run's result, and each model's test score and seconds."""
    file, pattern = SETS[name]
    labels = pl.read_csv(folder / file, infer_schema_length=None).select(pl.col(pattern).cast(pl.Float64))
    targets, run = labels.columns, scratch / "gtricks"
    options = [part for target in targets for part in ("--target", target)]
    ours = processor_seconds(
        *GTRICKS,
        "run",
        "fast",
        "--data",
        folder / file,
        *options,
        "--device=cpu",
        f"--set=train.seeds=[{seed}]",
        "--out",
        run,
    )
    result = RunFolder(run).result()
    regression, split = result["task"] == "regression", pl.read_csv(run / "split.csv")
    table = split.select("smiles", "split").hstack(labels[split["line"] - 2]).filter(pl.col("split").is_not_null())
    y = table.filter(split="test").select(targets).to_numpy()

    start = time.process_time()
    trees = score(y, forest(table, targets, regression, seed), regression), time.process_time() - start

    table.write_csv(scratch / "table.csv")
    task, metric = ("regression", "mae") if regression else ("classification", "roc")
    flags = f"-s smiles --splits-column split -t {task} --metrics {metric} --tracking-metric {metric}"
    flags += f" --pytorch-seed {seed} --accelerator cpu"
    theirs = processor_seconds(
        chemprop,
        "train",
        "-i",
        scratch / "table.csv",
        "-o",
        scratch / "chemprop",
        *flags.split(),
        "--target-columns",
        *targets,
    )
    predictions = pl.read_csv(scratch / "chemprop" / "model_0" / "test_predictions.csv").select(targets).to_numpy()

    return result, [(result["test"]["mean"], ours), trees, (score(y, predictions, regression), theirs)]


def cell(runs):
    scores, seconds = np.transpose(runs)
    return f"{scores.mean():.3f}{f' ± {scores.std(ddof=1):.3f}' if len(runs) > 1 else ''} in {seconds.mean():.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(SETS))
    parser.add_argument("--chemprop", default="chemprop")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    heading("Data", "Metric", "Test rows", "Seeds", "A constant", "`fast`", "Random forest", "chemprop")
    for name in args.names or SETS:
        runs = []
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as scratch:
                result, models = compare(name, args.folder, args.chemprop, seed, Path(scratch))
            runs.append(models)
        constant = f"{result['trivial']['test']['mean']:.3f}"
        row(name, result["metric"], result["sizes"]["test"], args.seeds, constant, *map(cell, zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
