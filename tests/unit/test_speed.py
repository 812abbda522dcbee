"""What makes a verdict come sooner, as policy."""

import io
import time

import pytest
from sources import FakeSource, judged, outcome

from pytest_autoresearch.model.job import Pins, Policy
from pytest_autoresearch.model.samples import OutOfTime
from pytest_autoresearch.stats.evidence import SCORE, Estimate, Series
from pytest_autoresearch.stats.stopping import GainRule
from pytest_autoresearch.views import progress

CASES = {f"t::test_a[{n}]": (200 + n, 100) for n in range(9)} | {"t::test_b": (200, 100)}


def stretched(source):
    return {test for request in source.requests for test in request.stretches}


def test_two_cases_of_each_test_are_stretched_and_doubt_falls_on_the_others():
    source = FakeSource(time=CASES)
    assert outcome(judged(source)) == ("keep", "improved")
    assert sorted(test[3:9] for test in stretched(source)) == ["test_a", "test_a", "test_b"]

    source = FakeSource(time=CASES, totals={test: (200, 400) for test in CASES if "_a" in test})
    assert outcome(judged(source)) == ("discard", "worse")
    assert stretched(source) == set(CASES)


class Late(FakeSource):
    def __init__(self, pairs):
        super().__init__(time={"b": lambda seed: (100, 100 + seed % 2 * 30)})
        self._pairs = pairs

    def samples(self, requests, seconds):
        if len(self.requests) + 1 >= self._pairs:
            raise OutOfTime
        return super().samples(requests)


def test_a_pair_that_runs_out_of_time_is_dropped_and_the_verdict_says_so():
    verdict = judged(Late(3), max_time="5")
    assert (verdict.measurement.pairs, verdict.reason) == (3, "inconclusive")
    for policy, status in ((Policy.EXPERIMENT, "discard"), (Policy.CI, "undecided")):
        verdict = judged(Late(1), policy, max_time="5")
        assert (verdict.status, verdict.measurement.is_open) == (status, True)
        assert "Nothing was compared, as autoresearch_max_time" in verdict.message


def test_an_expected_spread_narrows_the_interval_unless_the_pairs_belie_it():
    own = Estimate.of([(100, value) for value in (90, 91, 89, 90.5)], logarithmic=True)
    assert own.expecting(own.spread).margin(0.003) < 0.6 * own.margin(0.003)
    assert own.expecting(own.spread / 3) == own
    assert own.expecting(own.spread / 1.5).standard_error == own.standard_error
    assert own.expecting(own.spread).difference == own.difference


@pytest.mark.parametrize(("quiet_seconds", "is_told"), [(0.01, True), (600, False)])
def test_without_a_terminal_progress_comes_at_intervals(monkeypatch, quiet_seconds, is_told):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    line = progress.ProgressLine(stream := io.StringIO())
    line.show("measuring")
    while is_told and not stream.getvalue():
        time.sleep(0.01)
    line.clear()
    assert stream.getvalue().startswith("autoresearch: measuring (") == is_told


@pytest.mark.parametrize(("candidate", "pairs"), [(80, 3), (96, 5)])
def test_a_plain_gain_needs_fewer_pairs_than_a_small_one(candidate, pairs):
    verdict = judged(FakeSource(time={"b": (100, candidate)}), spreads={SCORE: 0.007})
    assert (verdict.status, verdict.measurement.pairs) == ("keep", pairs)


@pytest.mark.parametrize(
    ("others", "long", "reason", "rests"),
    [(20, 100, "improved", True), (20, 130, "guard", False), (5, 100, "improved", False)],
)
def test_a_long_benchmark_that_is_safe_and_weighs_little_gets_two_pairs(
    others, long, reason, rests
):
    times = {f"t::test_{n}": (100, 80) for n in range(others)} | {"t::test_long": (100, long)}
    verdict = judged(FakeSource(time=times, seconds={"t::test_long": 2.0}), max_regression="20%")
    found = verdict.measurement
    assert (verdict.reason, found.benchmarks["t::test_long"].pairs == 2) == (reason, rests)
    assert found.pairs == 4
    assert found.interval[0] < (0.8**others * long / 100) ** (1 / (others + 1)) < found.interval[1]


@pytest.mark.parametrize(("by_wall", "pairs"), [(False, 1), (True, 2)])
def test_by_the_wall_clock_one_pair_discards_nothing(by_wall, pairs):
    pinned = Pins(benchmarks=["b"])
    verdict = judged(FakeSource(time={"b": (100, 200)}, by_wall=by_wall), pinned=pinned)
    assert (verdict.reason, verdict.measurement.pairs) == ("worse", pairs)


def test_a_lead_by_chance_beside_one_winner_is_no_claim():
    series = Series(True)
    for lucky in (90, 99, 93, 102):
        level = {f"level{n}": (100, 100) for n in range(20)}
        series.rounds.append(level | {"winner": (100, 75), "lucky": (100, lucky)})
    assert GainRule().claimed_gains(series, series.sources) == {"winner"}
    assert GainRule().claimed_gains(series, ["winner", "lucky"]) == {"winner", "lucky"}
