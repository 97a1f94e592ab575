"""The statistics of an ablation, against textbook formulas and simulation."""

import itertools
import math

import numpy as np
import pytest
import torch
from calibration import Scenario, simulate
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gtricks.errors import InputError
from gtricks.study.designs import Design
from gtricks.study.inference import Estimate, verdicts
from gtricks.train.groups import Groups


def design(recipe, requires=None, kept="", builds=lambda _: True):
    return Design(frozenset(recipe), frozenset(kept), dict.fromkeys(recipe, ()) | (requires or {}), builds)


def value(contrast, scores):
    return sum(weight * scores(stack) for stack, weight in contrast.weights.items())


def test_intervals_cover_and_false_verdicts_are_rare_where_the_usual_method_fails():
    covered, false, usual_covered, usual_false = simulate(Scenario(rows=200, seeds=4), 1000)
    assert 0.935 < covered < 0.975
    assert 0.02 < false < 0.065
    assert usual_covered < 0.92
    assert usual_false == pytest.approx(0.39, abs=0.03)  # two standard errors of 1,000 studies


def test_a_large_effect_is_found():
    assert simulate(Scenario(), 20, effect=0.12)[1] >= 0.9


@given(st.integers(2, 12), st.integers(0, 999))
def test_with_one_kind_of_luck_it_is_a_t_test(count, seed):
    values = np.random.default_rng(seed).normal(0.5, 1, count)
    oracle = stats.ttest_1samp(values, 0)
    for table in (values[:, None], values[None], values[:, None].repeat(5, 1)):
        assert Estimate.of(table).interval() == pytest.approx(tuple(oracle.confidence_interval()))
    assert Estimate.of(values[:, None]).p_value() == pytest.approx(oracle.pvalue)


def test_more_seeds_do_not_remove_the_luck_of_the_rows():
    rows = np.random.default_rng(0).normal(0, 1, 40)
    few, many = (Estimate.of(np.tile(rows + 0.1 - rows.mean(), (seeds, 1))) for seeds in (2, 200))
    assert few.interval() == pytest.approx(many.interval())
    assert few.replicates_to_settle(1) is None


def test_the_advised_number_of_seeds_settles_it_about_half_of_the_time():
    needed = Estimate(0.5, 3, 1, 1.0, 0.0).replicates_to_settle(tests=5)
    draws = np.random.default_rng(0).normal(0.5, 1, (2000, needed))
    assert 0.4 < (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.01).mean() < 0.85


def test_verdicts_step_down_as_holm_says():
    def with_p(p, sign=1):
        return Estimate(sign * stats.t.isf(p / 2, 9), 10, 1, 10.0, 0.0)

    assert verdicts([with_p(0.04), with_p(0.016, -1), with_p(0.024)]) == ["helps", "hurts", "helps"]
    assert verdicts([with_p(0.04), with_p(0.016), with_p(0.026)]) == ["unclear", "helps", "unclear"]
    assert verdicts([with_p(0.03), None]) == ["unclear", "unclear"]
    assert verdicts([Estimate.of(np.zeros((3, 4)))]) == ["unclear"]


def test_for_a_mean_over_rows_the_samples_are_the_groups_own_means():
    scores, members = torch.randn(2, 24, dtype=torch.float64), torch.arange(24) % 6
    samples = Groups(members, 6).samples(lambda half, rows: float(scores[half, rows].mean()))
    crossed = torch.where(members % 2 == 0, scores[1], scores[0]).view(4, 6).mean(0)
    assert np.mean(samples) == pytest.approx(float(crossed.mean()))
    for half in range(2):
        assert np.diff(samples[half::2]) == pytest.approx(crossed[half::2].diff().tolist())


@given(st.integers(0, 999))
def test_shapley_values_are_the_mean_gain_over_every_order(seed):
    random = np.random.default_rng(seed)
    table = {frozenset(each): random.normal() for size in range(5) for each in itertools.combinations("abcd", size)}
    for contrast in design("abcd").effects("all-subsets"):
        before = [frozenset(order[: order.index(contrast.name)]) for order in itertools.permutations("abcd")]
        gains = [table[stack | {contrast.name}] - table[stack] for stack in before]
        assert value(contrast, table.get) == pytest.approx(sum(gains) / math.factorial(4))


def test_only_tricks_that_work_together_interact():
    found = {
        each.name: value(each, lambda stack: len(stack) + 3 * ({"a", "c"} <= stack))
        for each in design("abc").interactions("all-subsets")
    }
    assert found == pytest.approx({"a + b": 0, "a + c": 3, "b + c": 0})


def test_each_effect_compares_stacks_that_differ_in_that_trick_and_that_can_be_built():
    def compared(mode):
        plan = design("abn", {"b": ("a",), "m": ()}, builds=lambda stack: not {"m", "n"} <= stack)
        return {each.name: ["".join(sorted(stack)) for stack in each.weights] for each in plan.effects(mode)}

    assert compared("leave-one-out") == {"a": ["an", "n"], "b": ["abn", "an"], "m": ["abm", "abn"], "n": ["abn", "ab"]}
    assert compared("add-one") == {"a": ["a", ""], "b": ["ab", "a"], "m": ["m", ""], "n": ["n", ""]}
    assert [each.name for each in design("abc", {"b": ("a",)}, kept="b").effects("add-one")] == ["c"]
    with pytest.raises(InputError, match="--keep"):
        design("abcdefghi").effects("all-subsets")
