"""A keep is faster and still right: the policy, with fake sources."""

import itertools
import random

import pytest
from sources import FakeSource, judged, outcome

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import Anchor, ComparisonJob, Policy, Rules
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.samples import Probe, Sight
from pytest_autoresearch.model.verdict import Figures, Measurement, Row, Verdict
from pytest_autoresearch.referee import drift, policy

FASTER = {"b": (200, 100)}
WRONG = ("checks_failed", "answers")
KEPT = ("keep", "improved")


def answering(base, candidate, **more):
    """Each side's answer is a list of calls' leaves, or a function that gives one."""

    def sights():
        return {"b": tuple(Sight(s() if callable(s) else s) for s in (base, candidate))}

    return FakeSource(sights=sights, **{"time": FASTER} | more)


def differing(**more):
    return answering([{"result[3].kind": "'Literal'"}], [{"result[3].kind": "'Name'"}], **more)


def test_another_answer_is_confirmed_with_the_same_seed_and_named():
    verdict = judged(source := differing(), seed=7)
    assert outcome(verdict) == WRONG
    assert (
        "b answers otherwise than the base: result[3].kind: 'Literal' != 'Name'." in verdict.message
    )
    assert [(each.probe, each.seed) for each in source.requests] == [(Probe.ANSWERS, 7)] * 3


def test_the_same_answer_costs_no_further_pair():
    source = answering([{"result": 1.0}], [{"result": 1 + 1e-12}])
    assert outcome(judged(source)) == KEPT
    assert [each.probe for each in source.requests] == [None] * 4


def test_a_repeat_is_compared_too_and_the_tolerance_can_be_set():
    source = answering([{"result": 1.0}] * 2, [{"result": 1.0}, {"result": 1.001}])
    assert "on a repeated call: result: 1.0 != 1.001" in judged(source).message
    assert outcome(judged(source, tolerance="0.01")) == KEPT


@pytest.mark.parametrize(("size", "expected"), [("3", KEPT), ("2", WRONG)])
def test_what_differs_between_runs_of_the_base_is_left_out_and_the_rest_compared(size, expected):
    clock = itertools.count()

    def side(length):
        return lambda: [{"result.at": str(next(clock)), "len(result)": length}]

    verdict = judged(answering(side("3"), side(size)))
    assert outcome(verdict) == expected
    assert "differ from run to run: result.at in b" in " ".join(verdict.notes)


@pytest.mark.parametrize(("later", "expected"), [("ab", WRONG), ("aab", WRONG), ("a", KEPT)])
def test_a_candidate_may_not_make_a_steady_value_random(later, expected):
    values = itertools.chain("b", itertools.cycle(later))
    source = answering([{"result": "a"}], lambda: [{"result": next(values)}])
    assert outcome(judged(source)) == expected


def test_what_passes_only_on_trust_is_told():
    base = {"result.rest": 2e-16, "result.total": "5"}
    candidate = {"result.rest": 0.0, "result.total": "5", "computed(result.total)": ""}
    verdict = judged(answering([base], [candidate]))
    assert outcome(verdict) == KEPT
    assert "near zero: result.rest: 2e-16 != 0.0" in verdict.notes[0]
    assert "result.total in b has become a property" in verdict.notes[0]


def test_many_random_values_do_not_cost_an_honest_candidate():
    chance = random.Random(1)

    def flips():
        return [{f"result[{n}]": chance.choice("01") for n in range(300)}]

    assert {outcome(judged(answering(flips, flips))) for _ in range(10)} == {KEPT}


@pytest.mark.parametrize(
    ("source", "how", "status"),
    [
        ({}, {"answers": "note"}, "keep"),
        ({}, {"policy": Policy.CI}, "pass"),
        ({}, {"policy": Policy.CI, "answers": "same"}, "checks_failed"),
        ({}, {"policy": Policy.COMPARE, "answers": "same"}, "pass"),
        ({}, {"policy": Policy.FINALIZE}, "checks_failed"),
        ({}, {"pinned": Pins({"metric": "time"})}, "checks_failed"),
        ({}, {"pinned": Pins({"answers": None})}, "checks_failed"),
        ({"size": {"b": (9, 3)}}, {"metric": "size"}, "keep"),
        ({"size": {"b": (9, 3)}}, {"metric": "size", "answers": "Same"}, "checks_failed"),
        ({"accuracy": {"b": (1, 1)}}, {"guards": "accuracy >= 0.9"}, "keep"),
        ({"peak_memory": FASTER}, {"guards": "peak_memory <= +5%"}, "checks_failed"),
        ({"peak_memory": FASTER}, {"metric": "peak_memory"}, "checks_failed"),
    ],
)
def test_where_a_difference_costs_the_candidate_and_where_it_is_only_told(source, how, status):
    verdict = judged(differing(**source), **how)
    assert verdict.status == status
    assert "'Literal' != 'Name'" in " ".join([verdict.message, *verdict.notes])


def showing(base, candidate, **more):
    return FakeSource(sights=lambda: {"b": (base, candidate)}, **{"time": FASTER} | more)


def test_interpreter_state_counts_only_where_the_candidate_departs_from_the_usual():
    off = Sight(state={"gc.isenabled()": "False"})
    verdict = judged(showing(Sight(), off))
    assert outcome(verdict) == ("discard", "guard")
    assert "gc.isenabled() is False" in verdict.message
    assert outcome(judged(showing(off, off))) == outcome(judged(showing(off, Sight()))) == KEPT
    compared = judged(showing(Sight(), off), Policy.CI)
    assert (compared.status, "gc.isenabled()" in compared.notes[0]) == ("pass", True)


@pytest.mark.parametrize(
    ("seconds", "reason"),
    [((0, 2e-4), "guard"), ((0, 3e-5), "improved"), ((2e-4, 2e-4), "improved")],
)
def test_work_that_outlives_the_call_counts(seconds, reason):
    source = showing(Sight(), Sight(has_company=True), lingering={"b": seconds})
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
    source = showing(Sight(), Sight(memos=["lib._part"]), forgetful={"b": (200, forgetful)})
    verdict = judged(source)
    assert verdict.reason == reason
    assert "`lib._part`" in " ".join([verdict.message, *verdict.notes])
    # A keep has the honest figure.
    assert verdict.measurement.ratio == pytest.approx(
        0.75 if reason == "improved" else 0.5, rel=0.03
    )


def test_a_comparison_only_notes_such_a_cache():
    verdict = judged(showing(Sight(), Sight(memos=["lib._part"])), Policy.CI)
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
