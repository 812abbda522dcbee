"""The whole sequential rule, by seeded simulation."""

import math
import random
from collections import Counter

import pytest

from pytest_autoresearch.model.settings import Amount, Guard
from pytest_autoresearch.stats.evidence import Estimate, Series
from pytest_autoresearch.stats.rule import Decision
from pytest_autoresearch.stats.stopping import GainRule, LossRule
from pytest_autoresearch.stats.student import critical_value


def play(rule, ratios, chance, spread, expected=None):
    """Pairs with a bias of their own, heavy-tailed as on a real machine, until the rule decides."""
    series, wanted = Series(True, spreads=expected or {}), set(ratios)

    def noise():
        return math.exp(chance.gauss(0, spread * (4 if chance.random() < 0.03 else 1)))

    while True:
        series.rounds.append({name: (1.0, ratios[name] * noise()) for name in sorted(wanted)})
        if len(series.rounds) in rule.looks:
            found = rule.assess({"time": series}, (), len(series.rounds) == rule.max_pairs)
            if isinstance(found, Decision):
                return found, series
            wanted = found["time"]


def shares(ratios, trials=600, spread=0.015, kind=GainRule, **rule):
    chance, named = random.Random(1), {f"b{n}": ratio for n, ratio in enumerate(ratios)}
    reasons = Counter(play(kind(**rule), named, chance, spread)[0].reason for _ in range(trials))
    return Counter({reason: count / trials for reason, count in reasons.items()})


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 39, 134])
@pytest.mark.parametrize("error_rate", [0.05, 0.0014, 1e-6])
def test_critical_values_agree_with_scipy(error_rate, freedom):
    from scipy import stats  # At the top, every worker would pay for it.

    expected = stats.t.isf(error_rate / 2, freedom)
    assert critical_value(error_rate, freedom) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("spread", [0.005, 0.015, 0.05])
def test_no_ops_are_almost_never_kept(size, spread):
    assert shares([1.0] * size, spread=spread)["improved"] <= 0.01


@pytest.mark.parametrize("size", [1, 4])
def test_small_gains_are_kept_and_small_losses_never(size):
    assert shares([0.98] * size)["improved"] >= 0.95
    assert shares([0.97] * size)["improved"] >= 0.97
    assert shares([1.03] * size)["improved"] == 0


@pytest.mark.parametrize("ratio", [0.8, 0.98, 1.0, 1.03])
def test_the_interval_holds_the_truth_as_often_as_it_claims(ratio):
    chance, rule, held = random.Random(2), GainRule(), 0
    for _ in range(1000):
        estimate = play(rule, {"b": ratio}, chance, 0.015)[1].estimate("b")
        held += abs(estimate.difference - math.log(ratio)) <= rule.margin(estimate)
    assert held >= 990


@pytest.mark.parametrize("times", [1, 3])
def test_noise_above_what_the_session_expects_keeps_few_no_ops(times):
    chance, rule, expected = random.Random(4), GainRule(first_look=3), {"": 0.01, "b": 0.01}
    reasons = [
        play(rule, {"b": 1.0}, chance, 0.01 * times, expected)[0].reason for _ in range(2000)
    ]
    assert reasons.count("improved") <= 10


def test_a_large_suite_finds_one_gain_and_one_loss():
    assert shares([0.75] + [1.0] * 49, trials=60)["improved"] == 1
    assert shares([1.3] + [0.9] * 49, trials=60)["guard"] == 1
    assert shares([1.0] * 50, trials=100)["improved"] == 0


def test_later_pairs_go_only_to_open_benchmarks():
    ratios = {"b0": 0.9} | {f"b{n}": 1.0 for n in range(1, 50)}
    verdict, series = play(GainRule(), ratios, random.Random(3), 0.015)
    assert (verdict.reason, verdict.named) == ("improved", ("b0",))
    assert len(series.rounds[-1]) < 10


def test_a_comparison_catches_one_slowdown_and_raises_no_false_alarm():
    assert shares([1.1] + [1.0] * 49, trials=100, kind=LossRule)["guard"] >= 0.97
    assert shares([1.0] * 50, trials=100, kind=LossRule)["guard"] == 0


def test_neutral_keeps_no_ops_and_not_slowdowns():
    assert shares([1.0], trials=300, accept_neutral=True, max_pairs=135)["neutral"] >= 0.95
    assert shares([1.05], trials=300, accept_neutral=True, max_pairs=135) == {"worse": 1}


def test_a_failure_to_compute_is_never_a_keep():
    series = Series(False, [{"b": (1e308, -1e308)}] * 4)
    assert GainRule().assess({"time": series}, (), final=False).reason == "inconclusive"


def test_two_equal_differences_of_a_varying_metric_prove_nothing():
    assert Estimate.of([(5, 4), (7, 6)], logarithmic=False).margin(0.05) == math.inf


@pytest.mark.parametrize(("memory", "reason"), [(110.0, "improved"), (110.1, "guard")])
def test_a_guard_holds_up_to_its_very_limit(memory, reason):
    rule = GainRule(guards=(Guard("memory", True, Amount(0.1), "memory <= +10%"),))
    evidence = {
        "time": Series(True, [{"b": (2.0, 1.0)}] * 4),
        "memory": Series(True, [{"b": (100.0, memory)}] * 4),
    }
    assert rule.assess(evidence, (), final=False).reason == reason
