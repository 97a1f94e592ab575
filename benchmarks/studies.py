"""The studies that docs/results.md reports.

python benchmarks/studies.py ablations   # half an hour on one core
python benchmarks/studies.py tuning      # about as long; or name some of lipophilicity, proteins, chameleon

They are kept in runs/studies, so a second call goes on where the first stopped.
"""

import sys
from pathlib import Path

from timing import heading, row

import gtricks
from gtricks.files import data_folder
from gtricks.study.report import ablation_report
from gtricks.study.report.formats import markdown_table

OUT = Path("runs/studies")
ABLATIONS = {
    "zinc": ("gnn_plus/zinc_gatedgcn", None, {"backbone.layers": 6, "backbone.hidden": 64, "train.epochs": 10}),
    "cora": ("bag_of_tricks", "cora", {}),
}
# The recipe to start from, the tricks to try as well, and the trials.
TUNINGS = {
    "lipophilicity": (
        ("gcn_plus", {"data": data_folder() / "moleculenet/lipo/raw/Lipophilicity.csv", "target": "exp"}),
        {"train.epochs": 20},
        ["ema", "fingerprints", "muon"],
        16,
    ),
    "proteins": (
        ("gcn_plus", {"data": "proteins"}),
        {"train.epochs": 20, "data.fractions": [0.6, 0.2, 0.2]},
        ["degree_profile", "ema", "jumping_knowledge"],
        24,
    ),
    "chameleon": (
        ("tuned_gcn", {"data": "chameleon"}),
        {"train.epochs": 100},
        ["drop_edge", "ema", "input_dropout"],
        40,
    ),
}
FINAL_SEEDS = [10, 20, 30, 40, 50]  # unused by the search; on Chameleon, all on its split


def ablations():
    for name, (recipe, data, settings) in ABLATIONS.items():
        loaded = gtricks.load_recipe(recipe, data=data, settings=settings)
        result = gtricks.ablate(loaded, OUT / f"ablate-{name}", seeds=5, threads=1, resume=True)
        print(markdown_table(ablation_report(result).tables[0]), end="\n\n")


def tuning(*names):
    heading("Data", "Metric", "Trials", "Pruned", "Start: validation", "test", "Tuned: validation", "test")
    for name in names or TUNINGS:
        (recipe, source), settings, tried, trials = TUNINGS[name]
        start, out = gtricks.load_recipe(recipe, settings=settings, **source), OUT / f"tune-{name}"
        study = gtricks.tune(start, out, trials=trials, confirm=2, try_tricks=tried, threads=1, resume=True)
        final = {
            "start": gtricks.load_recipe(recipe, settings=settings | {"train.seeds": FINAL_SEEDS}, **source),
            "tuned": gtricks.load_recipe(study["best"], settings={"train.seeds": FINAL_SEEDS}),
        }
        runs = [gtricks.run(each, OUT / f"{name}-{kind}", threads=1, resume=True) for kind, each in final.items()]
        scores = (f"{run[part]['mean']:.3f} ± {run[part]['std']:.3f}" for run in runs for part in ("val", "test"))
        row(name, study["metric"], trials, sum(trial["state"] == "pruned" for trial in study["trials"]), *scores)


if __name__ == "__main__":
    {"ablations": ablations, "tuning": tuning}[sys.argv[1]](*sys.argv[2:])
