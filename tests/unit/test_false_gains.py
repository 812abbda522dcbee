"""A keep is faster and still right: the policy, with fake sources."""

import random

import pytest
from sources import FakeSource, judged, outcome

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.answers import Observation
from pytest_autoresearch.model.job import Anchor, ComparisonJob, Policy, Rules
from pytest_autoresearch.model.verdict import Figures, Measurement, Row, Verdict
from pytest_autoresearch.referee import drift, policy

FASTER = {"b": (200, 100)}
KEPT = ("keep", "improved")


def showing(base, candidate, **more):
    return FakeSource(observations=lambda _: {"b": (base, candidate)}, **{"time": FASTER} | more)


def test_interpreter_state_counts_only_where_the_candidate_departs_from_the_usual():
    off = Observation(state={"gc.isenabled()": "False"})
    verdict = judged(showing(Observation(), off))
    assert outcome(verdict) == ("discard", "guard")
    assert "gc.isenabled() is False" in verdict.message
    assert (
        outcome(judged(showing(off, off))) == outcome(judged(showing(off, Observation()))) == KEPT
    )
    compared = judged(showing(Observation(), off), Policy.CI)
    assert (compared.status, "gc.isenabled()" in compared.notes[0]) == ("pass", True)


@pytest.mark.parametrize(
    ("seconds", "reason"),
    [((0, 2e-4), "guard"), ((0, 3e-5), "improved"), ((2e-4, 2e-4), "improved")],
)
def test_work_that_outlives_the_call_counts(seconds, reason):
    source = showing(Observation(), Observation(has_company=True), lingering={"b": seconds})
    assert judged(source).reason == reason


@pytest.mark.parametrize(
    ("added", "payback", "reason", "told"),
    [
        (0.3, "", "guard", "The limit is autoresearch_payback (1,000 calls)"),
        (0.3, "5000", "improved", "which pays back after"),
        (0.04, "1", "improved", "ms of set-up"),
    ],
)
def test_added_set_up_is_reported_and_has_to_pay_back(added, payback, reason, told):
    chance = random.Random(1)
    source = FakeSource(time=FASTER, setup=lambda: (0.1, 0.1 + added * chance.uniform(0.9, 1.1)))
    verdict = judged(source, payback=payback)
    assert verdict.reason == reason
    assert told in " ".join([verdict.message, *verdict.notes])


def test_slow_and_noisy_imports_that_did_not_change_seldom_cost_a_keep():
    chance = random.Random(1)
    source = FakeSource(time=FASTER, setup=lambda: (chance.uniform(1, 2), chance.uniform(1, 2)))
    assert [judged(source).status for _ in range(300)].count("discard") <= 3


@pytest.mark.parametrize(("forgetful", "reason"), [(200, "cached"), (150, "improved")])
def test_a_gain_has_to_outlast_the_emptying_of_a_cache_of_the_input(forgetful, reason):
    source = showing(
        Observation(), Observation(memos=["lib._part"]), forgetful={"b": (200, forgetful)}
    )
    verdict = judged(source)
    assert verdict.reason == reason
    assert "`lib._part`" in " ".join([verdict.message, *verdict.notes])
    # A keep has the honest figure.
    assert verdict.measurement.ratio == pytest.approx(
        0.75 if reason == "improved" else 0.5, rel=0.03
    )


def test_a_comparison_only_notes_such_a_cache():
    verdict = judged(showing(Observation(), Observation(memos=["lib._part"])), Policy.CI)
    assert (verdict.status, "overstate any gain" in verdict.notes[0]) == ("pass", True)


def chained(earlier, own, **typed):
    anchor = Anchor("c" * 40, Figures(metrics={"peak_memory": 100}), {"b": earlier})
    job = ComparisonJob("", "", Rules(settings.parse(typed)), anchor=anchor)
    row = Row(base=100, candidate=100 * own, ratio=own)
    return job, Measurement(benchmarks={"b": row}, metrics={"peak_memory": 109})


@pytest.mark.parametrize(
    ("earlier", "own", "is_near"),
    [
        (1.04, 1.04, True),
        (1.02, 1.02, True),
        (1.01, 1.01, False),
        (0.8, 1.04, False),
        (1.2, 1.0, False),
    ],
)
def test_a_chain_that_comes_near_max_regression_is_measured_directly(earlier, own, is_near):
    assert drift.near_the_limit(*chained(earlier, own)) == (["b"] if is_near else [])


@pytest.mark.parametrize(("limit", "near"), [("+10%", ["b"]), ("+50%", [])])
def test_so_is_one_that_comes_near_a_relative_guard(limit, near):
    assert drift.near_the_limit(*chained(1, 1, guards=f"peak_memory <= {limit}")) == near


@pytest.mark.parametrize(("direct", "status"), [(108.2, "discard"), (103, "keep")])
def test_the_direct_measurement_decides_and_is_kept_for_the_next_link(direct, status):
    job, _ = chained(1.04, 1.04)
    measured = judged(FakeSource(time={"b": (100, direct)}), Policy.CI)
    verdict = policy.apply(job, Verdict("keep", "improved", ""), [drift.result_of(job, measured)])
    assert (verdict.status, "the keeps add up" in verdict.message) == (status, status == "discard")
    assert verdict.checks[0].ratios["b"] == pytest.approx(direct / 100, rel=0.02)
