"""How often an ablation's intervals cover the truth, and how often it gives a false verdict, in simulated studies.

python benchmarks/calibration.py [STUDIES]

A simulated run has an answer for each validation row at each epoch. Rows differ in difficulty, each variant has rows
that suit it, each seed has its luck, and half of the variants are noisier from epoch to epoch. Their scores then go
through the code that `gtricks ablate` uses. Beside it stands the usual method: a paired t-test on best-epoch scores.
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from gtricks.study.designs import Design
from gtricks.study.inference import Estimate, verdicts
from gtricks.train.groups import MOST_GROUPS, Groups

EPOCHS = 8


class Scenario(NamedTuple):
    metric: str = "accuracy"
    rows: int = 300
    seeds: int = 5
    seed_luck: float = 0.05  # in units of a row's noise
    mode: str = "leave-one-out"
    tricks: int = 6


SCENARIOS = [
    Scenario(),
    Scenario(seeds=3),
    Scenario(seeds=10),
    Scenario(rows=100),
    Scenario(rows=1000, seed_luck=0.1),
    Scenario(rows=1000, seed_luck=0.1, seeds=3),
    Scenario("mae"),
    Scenario("mae", rows=1000, seed_luck=0.1, seeds=2),
    Scenario("mae", mode="all-subsets", tricks=3),
]


def row_scores(scenario, truths, random):
    """[variants, seeds, epochs, rows], more being better, whose expectation is each variant's truth."""
    variants, seeds, rows = len(truths), scenario.seeds, scenario.rows
    jitter = np.where(np.arange(variants) % 2, 0.6, 0.2)[:, None, None, None]
    parts = [(1, (rows,)), (0.3, (variants, 1, 1, rows)), (0.4, (variants, seeds, 1, rows))]
    parts.append((jitter, (variants, seeds, EPOCHS, rows)))
    luck = scenario.seed_luck * random.standard_normal((variants, seeds, 1, 1))
    noise = sum(size * random.standard_normal(shape, np.float32) for size, shape in parts)
    noise, truths = noise / np.sqrt(sum(size**2 for size, _ in parts)), truths[:, None, None, None]
    if scenario.metric == "accuracy":
        return noise + luck < special.ndtri(truths) * np.hypot(1, scenario.seed_luck)
    return (truths - 1) * np.abs(noise) * np.sqrt(np.pi / 2) * (1 + luck) * random.exponential(size=rows) + 1


def samples(scores, groups):
    """Of one run's [epochs, rows]."""
    picked = [scores[scores[:, half].mean(1).argmax()] for half in groups.halves()]
    return groups.samples(lambda half, rows: picked[half] @ rows / np.count_nonzero(rows))


def simulate(scenario, studies, effect=0.0):
    """The share of intervals that cover the truth, and of studies with a verdict: ours, and the usual method's."""
    random, names = np.random.default_rng(0), [f"trick{index}" for index in range(scenario.tricks)]
    design = Design(frozenset(names), frozenset(), dict.fromkeys(names, ()), lambda _: True)
    contrasts = design.effects(scenario.mode)
    stacks = sorted({stack for contrast in contrasts for stack in contrast.weights}, key=sorted)
    weights = np.array([[contrast.weights.get(stack, 0) for stack in stacks] for contrast in contrasts])
    truths = np.array(
        [0.7 + effect * sum(index % 3 - 1 for index, name in enumerate(names) if name in stack) for stack in stacks]
    )
    groups, counts = Groups(np.arange(scenario.rows) % MOST_GROUPS, MOST_GROUPS), np.zeros(4)
    for _ in range(studies):
        scores = row_scores(scenario, truths, random).astype(np.float32)
        table = np.array([[samples(run, groups) for run in variant] for variant in scores])
        estimates = list(map(Estimate.of, np.tensordot(weights, table, 1)))
        low, high = np.array([estimate.interval() for estimate in estimates]).T
        gains = weights @ scores.mean(3).max(2)
        margin = stats.t.ppf(0.975, scenario.seeds - 1) * gains.std(1, ddof=1) / scenario.seeds**0.5
        counts += [
            np.mean((low <= weights @ truths) & (weights @ truths <= high)),
            set(verdicts(estimates)) != {"unclear"},
            np.mean(np.abs(gains.mean(1) - weights @ truths) <= margin),
            (np.abs(gains.mean(1)) > margin).any(),
        ]
    return counts / studies


def main():
    from timing import heading, row

    studies = int(sys.argv[1]) if sys.argv[1:] else 1000
    heading(
        "Metric",
        "Rows",
        "Seeds",
        "Seed luck",
        "Design",
        "Coverage",
        "False verdicts",
        "Usual: coverage",
        "false verdicts",
    )
    for scenario in SCENARIOS:
        null, real = simulate(scenario, studies), simulate(scenario, studies, effect=0.03)
        shares = (f"{100 * share:.1f}%" for share in (real[0], null[1], real[2], null[3]))
        row(*scenario[:4], f"{scenario.mode}, {scenario.tricks} tricks", *shares)


if __name__ == "__main__":
    main()
