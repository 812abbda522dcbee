"""From a source of samples to a verdict. No process, file or commit is touched here."""

import math
import time
from collections.abc import Callable
from typing import Any

from msgspec import structs

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import ComparisonJob, Job, Policy
from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason, Status
from pytest_autoresearch.model.samples import OutOfTime, Plan, Source
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import Measurement, Verdict
from pytest_autoresearch.referee import (
    answers,
    caching,
    figures,
    limits,
    moved_costs,
    pinning,
    policy,
)
from pytest_autoresearch.referee.explanation import carried_over, headline, value_alone
from pytest_autoresearch.stats.rule import DEFAULT_MAX_PAIRS, Rule
from pytest_autoresearch.stats.sampling import Findings, Sampler
from pytest_autoresearch.stats.stopping import ExpectedRule, GainRule, LossRule, MoveRule, QuoteRule

Progress = Callable[[str], None]
Clock = Callable[[], float]
# Showing that nothing changed takes more pairs than showing a gain.
_MAX_PAIRS_FOR_NEUTRAL = 135
# A commit that has half of the expected change would never be placed.
_MAX_PAIRS_FOR_EXPECTED = 9
_OUT_OF_TIME = CheckResult(
    Check.LIMITS,
    Outcome.NOT_DONE,
    "Nothing was compared, as autoresearch_max_time ran out before every benchmark had two pairs. "
    "If no call has become much slower, raise it or select fewer benchmarks.",
)


def needs_base(job: ComparisonJob) -> bool:
    """A single sample is held against the base's recorded one."""
    return not (policy.seeks_gain(job) and job.rules.settings.max_pairs == 1 and job.recorded)


def may_discard_early(job: ComparisonJob) -> bool:
    """Whether the calls are watched, and their answers read, only once the candidate may win."""
    rules, settings = job.rules, job.rules.settings
    is_timed = settings.needed_metrics == [TIME] and not rules.measure_script
    is_plain = settings.max_pairs != 1 and not (settings.exclusive or rules.accept_neutral)
    return policy.seeks_gain(job) and bool(rules.pinned) and is_timed and is_plain


def measure_alone(
    job: Job, source: Source, progress: Progress = lambda _: None, least: int = 2
) -> Verdict:
    """A value that repeats is measured on `least` seeds."""
    settings = job.rules.settings
    rule = GainRule(**thresholds(job))
    sampler = Sampler(source, settings, rule, job.seed, time.monotonic, progress, {}, math.inf)
    findings = sampler.measure(least)
    return Verdict(
        Status.KEEP,
        Reason.BASELINE,
        value_alone(findings, settings),
        notes=findings.plan.told,
        measurement=_measurement(findings),
    )


def decide(
    job: ComparisonJob,
    source: Source,
    progress: Progress = lambda _: None,
    clock: Clock = time.monotonic,
    both_sides: Callable[[], Source] | None = None,
    rule: Rule | None = None,
) -> Verdict:
    """Where `source` lacks the base, `both_sides` gives one for a winner's answers."""
    try:
        sampler = _discover(job, source, progress, clock, rule or _rule(job))
        return _decide(job, sampler, progress, both_sides or (lambda: source))
    except OutOfTime:
        found = Measurement(metric=0, pairs=0, is_open=True)
        return policy.apply(job, Verdict(Status.PASS, None, "", measurement=found), [_OUT_OF_TIME])


def _decide(
    job: ComparisonJob,
    sampler: Sampler,
    progress: Progress,
    both_sides: Callable[[], Source],
) -> Verdict:
    source, settings = sampler.source, job.rules.settings
    _require_same_benchmarks(job, sampler.findings.plan)
    if may_discard_early(job) and sampler.discards_early():
        findings = sampler.findings
        results = [*limits.check(findings, settings), *findings.plan.checks]
        return policy.apply(job, _unchecked(job, findings), results)
    _require_same_benchmarks(job, plan := sampler.findings.plan)
    compared = answers.compare_first(job, plan, source, progress)
    unmeasured = Verdict(Status.PASS, None, "", notes=plan.notes)
    failed = [each for each in plan.checks if each.outcome == Outcome.FAILED]
    wrong = policy.apply(job, unmeasured, _decided([*failed, *compared]))
    if wrong.reason == Reason.ANSWERS:
        return wrong

    if job.recorded and not needs_base(job):
        findings = sampler.compare_with(job.recorded.values)
    else:
        findings = sampler.compare()
    # These may measure again, so the figures come after them.
    cached = caching.check(sampler, settings, policy.counts(job, Check.CACHING))
    is_cached = any(each.outcome == Outcome.FAILED for each in cached)
    moved = moved_costs.check(sampler, settings, policy.counts(job, Check.MOVED_COSTS), is_cached)
    results = [*limits.check(findings, settings), *plan.checks, *moved, *cached]
    verdict = policy.apply(job, _unchecked(job, findings), results)
    if policy.counts(job, Check.ANSWERS):
        if not policy.stands(verdict):
            compared = _decided(compared)
        elif answers.left_to_compare(compared):
            compared = answers.compare_whole(job, plan, both_sides(), progress, compared)
    verdict = policy.apply(job, verdict, compared)
    if verdict.status == Status.KEEP and settings.metric == TIME:
        verdict = policy.apply(job, verdict, moved_costs.left_to_the_test(findings))
    if not (plan.put_off and findings.decision and policy.stands(verdict) and not job.search):
        return verdict
    moved.append(moved_costs.count_work_put_off(sampler))
    results = [*limits.check(findings, settings), *plan.checks, *moved, *cached, *compared]
    return policy.apply(job, _unchecked(job, findings), results)


def _require_same_benchmarks(job: ComparisonJob, plan: Plan) -> None:
    if job.rules.pinned:
        pinning.require_same_benchmarks(job.rules.pinned, {each.id for each in plan.benchmarks})


def _unchecked(job: ComparisonJob, findings: Findings) -> Verdict:
    return Verdict(
        *_gain(job, findings),
        headline(findings, job),
        notes=[*findings.plan.notes, *(carried_over(findings) if policy.seeks_gain(job) else ())],
        measurement=_measurement(findings, job.recorded.metric if job.recorded else None),
    )


def _decided(compared: list[CheckResult]) -> list[CheckResult]:
    """What is left to read of a loser's answers does not matter."""
    return [each for each in compared if each.outcome != Outcome.NOT_DONE]


def _measurement(findings: Findings, recorded: float | None = None) -> Measurement:
    found = figures.measurement(findings, recorded)
    return structs.replace(found, unanswered=answers.unanswered(findings.plan))


def _gain(job: ComparisonJob, findings: Findings) -> policy.Ending:
    """The ending before any check. A broken limit is for the checks to tell."""
    reason = findings.decision.reason if findings.decision else Reason.INCONCLUSIVE
    if not policy.seeks_gain(job):
        return Status.PASS, None
    if reason in KEPT_FOR:
        return Status.KEEP, reason
    return Status.DISCARD, Reason.NO_EFFECT if reason == Reason.GUARD else reason


def _discover(
    job: ComparisonJob, source: Source, progress: Progress, clock: Clock, rule: Rule
) -> Sampler:
    settings, pinned, seed = job.rules.settings, job.rules.pinned, job.seed
    recorded = None if needs_base(job) else job.recorded
    if recorded and recorded.seed:
        seed = recorded.seed
    seconds = settings.max_time if settings.max_time and needs_base(job) else math.inf
    try:
        watches = not may_discard_early(job)
        return Sampler(source, settings, rule, seed, clock, progress, job.spreads, seconds, watches)
    except Refusal as refusal:
        if refusal.reason == Reason.NO_BENCHMARKS and pinned:
            if settings.metric == TIME:
                pinning.require_same_benchmarks(pinned, ())
            raise Failure(Reason.ERROR, str(refusal)) from None  # The baseline had this metric.
        raise


def thresholds(job: Job, max_pairs: int = DEFAULT_MAX_PAIRS) -> dict[str, Any]:
    settings = job.rules.settings
    return {
        "metric": settings.metric,
        "higher_is_better": settings.direction == "higher",
        "min_effect": settings.min_effect,
        "max_regression": settings.max_regression,
        "guards": settings.guards,
        "max_pairs": settings.max_pairs or max_pairs,
        "goes_on": settings.metric == TIME or (isinstance(job, ComparisonJob) and bool(job.noise)),
    }


def _rule(job: ComparisonJob) -> Rule:
    if policy.seeks_gain(job):
        neutral = job.rules.accept_neutral
        most = _MAX_PAIRS_FOR_NEUTRAL if neutral else DEFAULT_MAX_PAIRS
        return GainRule(**thresholds(job, most), accept_neutral=neutral)
    shared = thresholds(job)
    if not job.search:
        return (QuoteRule if job.policy == Policy.FINALIZE else LossRule)(**shared)
    if not (rows := job.search.expected):
        return MoveRule(**shared)
    expected = {test: (math.log(row.ratio or 1), row.spread or 0.0) for test, row in rows.items()}
    shared["max_pairs"] = min(shared["max_pairs"], _MAX_PAIRS_FOR_EXPECTED)
    return ExpectedRule(**shared, expected=expected)
