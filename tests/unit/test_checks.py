"""A check that was not done is not a pass: the policy, with fake sources."""

import itertools
import math
import random
import re
from collections import Counter

import pytest
from sources import FakeSource, judged, outcome

from pytest_autoresearch.measure.combined import CombinedSource
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Anchor, ComparisonJob, Policy, Rules
from pytest_autoresearch.model.outcomes import exit_code
from pytest_autoresearch.model.verdict import Figures, Verdict
from pytest_autoresearch.referee import drift, policy
from pytest_autoresearch.referee.decision import decide
from pytest_autoresearch.views import checked

RULES = Rules(settings.parse({}))


def in_turn(*candidates):
    values = itertools.cycle(candidates)
    return lambda _: (100, next(values))


def results(verdict):
    return {(each.check, each.outcome): each for each in verdict.checks}


@pytest.mark.parametrize("check", [each for each in Check if each not in (Check.GATE, Check.VETO)])
@pytest.mark.parametrize("found", [Outcome.FAILED, Outcome.NOT_DONE])
def test_nothing_but_a_pass_or_a_waiver_leaves_a_keep_standing(check, found):
    job, keep = ComparisonJob("", "", RULES), Verdict("keep", "improved", "Faster.")
    verdict = policy.apply(job, keep, [CheckResult(check, found, "Why.")])
    assert (verdict.status in ("discard", "checks_failed"), verdict.message) == (
        True,
        "Faster. Why.",
    )
    waived = policy.apply(job, keep, [CheckResult(check, found, "Why.", waived=True)])
    assert (waived.status, waived.notes) == ("keep", ["Why."])


def test_a_failure_outweighs_what_is_unknown_in_either_order():
    job = ComparisonJob("", "", RULES, policy=Policy.CI)
    both = [CheckResult(Check.LIMITS, Outcome.NOT_DONE), CheckResult(Check.GUARDS, Outcome.FAILED)]
    for order in (both, both[::-1]):
        assert policy.apply(job, Verdict("pass", None, ""), order).status == "regression"


def test_a_gain_is_not_kept_while_a_noisy_benchmark_may_have_got_slower():
    source = FakeSource(time={"fast": (1000, 10), "sleeps": in_turn(90, 250)})
    verdict = judged(source, max_pairs="6")
    assert outcome(verdict) == ("discard", "inconclusive")
    assert "whether sleeps (+49" in verdict.message
    assert "Raise autoresearch_max_pairs" in verdict.message
    assert results(verdict)["limits", "not_done"].subjects == ["sleeps"]


def test_nor_while_a_guard_may_be_broken():
    source = FakeSource(time={"b": (100, 20)}, size={"b": in_turn(80, 130)})
    verdict = judged(source, guards="size <= +10%", max_pairs="6")
    assert outcome(verdict) == ("discard", "inconclusive")
    assert "whether the guard `size <= +10%` holds" in verdict.message


def test_nor_where_the_baseline_cannot_be_measured_for_drift():
    job = ComparisonJob("", "", RULES, anchor=Anchor("c" * 40, Figures(), {}))
    result = drift.result_of(job, Verdict.of(Refusal("base_fails", "It does not build.")))
    verdict = policy.apply(job, Verdict("keep", "improved", ""), [result])
    assert outcome(verdict) == ("discard", "inconclusive")
    assert "It does not build. To accept the losses so far" in verdict.message


@pytest.mark.parametrize(
    ("candidates", "status", "code"),
    [((400, 1850), "undecided", 11), ((1, 800), "undecided", 11), ((96, 112), "pass", 0)],
    ids=["estimated at 8.6 times", "says nothing", "mere noise"],
)
def test_an_open_comparison_passes_only_where_no_serious_loss_is_likely(candidates, status, code):
    verdict = judged(FakeSource(time={"b": in_turn(*candidates)}), Policy.CI, max_pairs="2")
    assert (verdict.status, verdict.measurement.is_open) == (status, True)
    assert exit_code(verdict.status, verdict.reason, is_dry_run=False) == code
    assert checked.of_one(verdict.checks).startswith("Not checked: the limit on losses (b);")


@pytest.mark.parametrize(("total", "status"), [(900, "regression"), (103, "pass")])
def test_the_ci_gate_looks_for_rare_slow_calls(total, status):
    source = FakeSource(time={"a": (100, 100), "b": (100, 100)}, totals={"b": (100, total)})
    assert judged(source, Policy.CI).status == status


def test_a_thousandfold_change_takes_few_pairs():
    verdict = judged(FakeSource(time={"b": in_turn(90_000, 110_000)}))
    assert (outcome(verdict), verdict.measurement.pairs <= 9) == (("discard", "worse"), True)


def test_two_wild_pairs_give_no_percentage_of_twenty_digits():
    verdict = judged(FakeSource(time={"b": in_turn(1, 800)}), max_pairs="2")
    assert "too noisy so far" in verdict.message
    assert not re.search(r"\d{7}", verdict.message)


def test_a_keep_looks_for_them_in_the_benchmarks_that_did_not_gain():
    source = FakeSource(time={"a": (100, 2), "b": (100, 100)}, totals={"b": (100, 300)})
    assert outcome(judged(source)) == ("discard", "guard")


def test_a_guard_whose_metric_is_new_does_not_hide_a_slowdown():
    rules = Rules(settings.parse({"guards": "size <= 9"}))
    tests = FakeSource(time={"b": (100, 400)}, size={"b": (math.nan, 1)})
    source = CombinedSource(rules.settings, ["base", "candidate"], tests, excused=["base"])
    assert decide(ComparisonJob("", "", rules, policy=Policy.CI), source).status == "regression"


class Noisy(FakeSource):
    """Twenty benchmarks with 10% of noise a pair. Its clock counts the pairs of all twenty."""

    def __init__(self, chance, slowdown):
        def values(ratio):
            return lambda _: (100, 100 * ratio * math.exp(chance.gauss(0, 0.1)))

        super().__init__(time={f"b{n}": values(1 if n else slowdown) for n in range(20)})

    def clock(self):
        return 1 + sum(len(request.wanted.get("time", ())) for request in self.requests) / 20


def statuses(slowdown, trials, max_time):
    chance, rules = random.Random(1), Rules(settings.parse({"max_time": str(max_time)}))
    found = Counter()
    for seed in range(trials):
        source = Noisy(chance, slowdown)
        job = ComparisonJob("", "", rules, seed=seed, policy=Policy.CI)
        both = CombinedSource(rules.settings, ["base", "candidate"], source)
        found[decide(job, both, clock=source.clock).status] += 1
    return found


def test_the_ci_gate_does_not_cry_wolf_in_the_least_time_that_it_gets_by_default():
    assert statuses(1.0, 200, max_time=11)["pass"] >= 196
    assert statuses(1.25, 200, max_time=11)["pass"] <= 2


def test_further_pairs_go_to_the_open_benchmarks_before_any_gain_is_looked_for():
    source = FakeSource(time={"steady": (100, 97), "open": in_turn(80, 130)})
    judged(source, Policy.CI, max_pairs="13")
    assert [request.wanted["time"] for request in source.requests[4:12]] == [{"open"}] * 8


PASSED = [CheckResult(Check.GATE, Outcome.PASSED, subjects=["ruff check"], count=3)]
SAME = CheckResult(Check.ANSWERS, Outcome.PASSED)
UNREAD = CheckResult(Check.ANSWERS, Outcome.NOT_DONE, subjects=["t::a"], waived=True)
ALL_SAME = "the benchmarks' answers were the base's"


@pytest.mark.parametrize(
    ("verdicts", "told"),
    [
        ([[*PASSED, SAME]], f"Checked: 3 tests, `ruff check` passed; {ALL_SAME}."),
        ([[UNREAD]], "Not checked: the answers (t::a)."),
        (
            [[SAME], [SAME, UNREAD]],
            f"Checked: {ALL_SAME}, except as follows. Not checked: the answers (t::a).",
        ),
        ([[*PASSED, SAME], PASSED], "Checked: the tests passed."),
        (
            [[*PASSED, SAME], None],
            "Checked: the tests passed. What else was checked is not in the log.",
        ),
    ],
)
def test_a_view_claims_only_what_every_verdict_showed(verdicts, told):
    assert checked.of_each(verdicts) == told


@pytest.mark.parametrize(
    ("by_tests", "by_inputs", "told"),
    [
        ("", "", ""),
        ("a.py:5", "a.py:5", " None reached a.py:5."),
        ("a.py:5-9", "a.py:9", " No test ran a.py:5-9. No other input reached a.py:9."),
    ],
)
def test_a_keep_says_in_brief_what_agreed_and_what_nothing_reached(by_tests, by_inputs, told):
    tests = CheckResult(Check.COVERAGE, Outcome.PASSED, unreached=by_tests)
    inputs = CheckResult(Check.OTHER_INPUTS, Outcome.PASSED, count=40, unreached=by_inputs)
    assert checked.in_brief([*PASSED, UNREAD, tests, inputs]) == (
        f"Checked: 3 tests, 1 command, 40 other inputs.{told} Not checked: the answers."
    )
    assert checked.in_brief([SAME, UNREAD]) == "Checked: all answers but 1."
