"""The policy from samples to a verdict: fake sources, through the real sampling loop."""

import itertools
import math
import random

import pytest
from logs import run_record
from sources import FakeSource, judged, outcome

from pytest_autoresearch.journal.records import fields_of
from pytest_autoresearch.measure.values import merge
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import Policy
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.views import run_report


def report(verdict, metric="time"):
    return run_report.render(run_record(**fields_of(verdict)), run_report.Context(metric, "µs", []))


def test_one_clear_gain_among_fifty_is_kept_and_the_report_stays_short():
    name = "tests/test_lib.py::test_speed[a_rather_long_name_for_case_{}]".format
    times = {name(n): (80, 20 if n == 7 else 80) for n in range(50)}
    # With this threshold the mean, which moves by 3%, cannot be what keeps it.
    verdict = judged(FakeSource(time=times), min_effect="20%", max_regression="20%")
    assert outcome(verdict) == ("keep", "improved")
    assert "case_7] is clearly better" in verdict.message
    lines = report(verdict)
    assert "case_7]" in lines[4]
    assert len(lines) < 35
    # The verdict stays on one line, so only the name that it quotes may run past the margin.
    quoted = " in test_lib.py::test_speed[a_rather_long_name_for_case_7]"
    assert quoted in lines[-1]
    assert max(map(len, [*lines[:-1], lines[-1].replace(quoted, "")])) <= 80


def test_a_gain_in_the_mean_that_slows_one_benchmark_is_discarded():
    verdict = judged(FakeSource(time={"five": (80, 2), "six": (80, 320)}))
    assert outcome(verdict) == ("discard", "guard")
    assert "six got worse" in verdict.message


@pytest.mark.parametrize(
    ("candidate", "neutral", "expected"),
    [
        (320, True, ("discard", "worse")),
        (80, False, ("discard", "no_effect")),
        (80, True, ("keep", "neutral")),
    ],
)
def test_accept_neutral_keeps_a_clean_up_but_not_a_slowdown(candidate, neutral, expected):
    assert outcome(judged(FakeSource(time={"b": (80, candidate)}), neutral=neutral)) == expected


def erratic():
    """Each pair says the opposite of the last."""
    values = itertools.cycle([(80, 1), (80, 800)])
    return FakeSource(time={"b": lambda _: next(values)})


def test_running_out_of_time_is_inconclusive_and_names_the_setting():
    verdict = judged(erratic(), max_time="0.01")
    assert (outcome(verdict), verdict.measurement.pairs) == (("discard", "inconclusive"), 2)
    assert "too noisy so far" in verdict.message
    assert "Raise autoresearch_max_time" in verdict.message


@pytest.mark.parametrize(("total", "reason"), [(1400, "worse"), (60, "improved")])
def test_a_rare_slow_call_counts_in_the_total(total, reason):
    verdict = judged(FakeSource(time={"b": (400, 20)}, totals={"b": (400, total)}))
    assert verdict.reason == reason


@pytest.mark.parametrize(
    ("held_out", "said"), [(20, "all of the gain"), (60, "50% of the gain"), (80, "no gain is")]
)
def test_a_keep_says_how_much_of_its_gain_the_guards_have(held_out, said):
    sizes = {"scored": (80, 40), "held_out": (80, held_out)}
    verdict = judged(FakeSource(["held_out"], size=sizes), metric="size")
    assert verdict.status == "keep"
    assert said in verdict.notes[0]


def test_a_guard_benchmark_catches_a_gain_fitted_to_the_scored_input():
    verdict = judged(FakeSource(["held_out"], time={"scored": (80, 20), "held_out": (80, 83)}))
    assert outcome(verdict) == ("discard", "guard")
    assert "held_out got worse, which a guard benchmark must not" in verdict.message
    assert verdict.measurement.ratio == pytest.approx(0.25, rel=0.02)


@pytest.mark.parametrize(("allowed", "reason"), [("no", "cached"), ("True", "improved")])
def test_caching_can_be_allowed(allowed, reason):
    source = FakeSource(time={"b": (8000, 1)}, first={"b": (8000, 8000)})
    assert judged(source, allow_caching=allowed).reason == reason


@pytest.mark.parametrize(
    ("candidate", "reason", "pairs"),
    [(0, "improved", 4), (-1.75, "no_effect", 2), (-3, "worse", 2)],
)
def test_an_exact_metric_is_decided_in_few_pairs_in_either_sign(candidate, reason, pairs):
    source = FakeSource(score={"t": (-2, candidate)})
    verdict = judged(source, metric="score", direction="Higher", min_effect="0.5")
    found = verdict.measurement
    assert (verdict.reason, found.pairs) == (reason, pairs)
    assert (found.metric, found.delta, found.ratio) == (candidate, candidate + 2, None)


def test_noise_that_both_sides_share_cancels_out():
    def noisy(gain):
        def values(seed):
            noise = random.Random(seed).randrange(1000)
            return noise, noise - gain

        return judged(FakeSource(score={"t": values}), metric="score", min_effect="0.5")

    found = noisy(1).measurement
    assert (noisy(1).reason, found.pairs, found.delta) == ("improved", 4, -1)
    assert noisy(0).reason == "no_effect"


@pytest.mark.parametrize("broken", [math.nan, math.inf])
def test_a_metric_that_is_no_number_on_the_candidate_is_its_crash(broken):
    with pytest.raises(Failure, match=r"score .* on the candidate") as raised:
        judged(FakeSource(score={"t": (1, broken)}), metric="score")
    assert (raised.value.status, raised.value.side) == ("crash", "candidate")


@pytest.mark.parametrize(("accuracy", "reason"), [(0.89, "guard"), (0.9, "improved")])
def test_a_guard_can_be_an_absolute_limit(accuracy, reason):
    source = FakeSource(time={"b": (80, 20)}, accuracy={"b": (0.95, accuracy)})
    verdict = judged(source, guards="accuracy >= 0.9")
    assert (verdict.reason, verdict.measurement.metrics) == (reason, {"accuracy": accuracy})


@pytest.mark.parametrize("times", [{}, {"a": (80, 20)}], ids=["all", "one"])
def test_a_pinned_benchmark_that_is_gone_is_refused(times):
    with pytest.raises(Refusal, match="b, which is now skipped or gone") as raised:
        judged(FakeSource(time=times), pinned=Pins(benchmarks=["a", "b"]))
    assert raised.value.reason == "referee_changed"


def test_where_nothing_is_timed_the_reported_metrics_are_offered():
    with pytest.raises(Refusal, match=r"To improve size instead.*--metric NAME") as raised:
        judged(FakeSource(size={"t": (1, 1)}))
    assert raised.value.reason == "no_benchmarks"


def test_a_value_whose_square_would_overflow_counts_as_infinite():
    values = {}
    merge(values, "t", [{"score": 1.0}, {"score": 1e308}])
    assert values == {"score": {"t": (1.0, math.inf)}}


@pytest.mark.parametrize(
    ("policy", "wrong"), [(Policy.EXPERIMENT, "keep"), (Policy.CI, "regression")]
)
def test_a_metric_that_is_one_of_two_values_at_random_fools_at_most_one_run_in_100(policy, wrong):
    chance = random.Random(1)
    source = FakeSource(score={"t": lambda _: chance.choices([10, 11], k=2)})
    statuses = [judged(source, policy, metric="score", max_pairs="9").status for _ in range(1000)]
    assert statuses.count(wrong) <= 10


def test_a_branch_is_measured_until_its_gain_is_worth_quoting():
    def interval(policy):
        ratios = itertools.cycle([0.42, 0.5, 0.6])
        source = FakeSource(time={"a": lambda _: (100, 100 * next(ratios))})
        return judged(source, policy).measurement.interval

    (low, high), (rough_low, rough_high) = interval(Policy.FINALIZE), interval(Policy.CI)
    assert high / low < 1.1**2 < rough_high / rough_low


def in_a_session(source, seed=1, **typed):
    return judged(source, pinned=Pins(benchmarks=["b"]), seed=seed, **typed)


def test_a_loser_is_never_watched_and_a_winner_always():
    looks = []

    def source(candidate):
        return FakeSource(
            time={"b": (100, candidate)}, observations=lambda _: looks.append(1) or {}
        )

    lost = in_a_session(source(200))
    assert (lost.reason, lost.measurement.pairs, looks) == ("worse", 1, [])
    assert (in_a_session(source(80)).status, looks) == ("keep", [1])


def test_early_discards_lose_few_small_gains_and_keep_no_more_no_ops():
    def kept(candidate):
        verdicts = (
            in_a_session(FakeSource(time={"b": (100, candidate)}), n) for n in range(1, 201)
        )
        return sum(each.status == "keep" for each in verdicts)

    assert kept(98) >= 195
    assert kept(100) <= 1


def test_an_interval_that_says_nothing_is_not_given():
    ratios = itertools.cycle([2.0, 6.0])
    source = FakeSource(time={"b": lambda _: (100, 100 * next(ratios))})
    assert judged(source, max_pairs="2").measurement.interval is None
