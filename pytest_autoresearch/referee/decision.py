"""From a source of samples to a verdict. No process, file or commit is touched here."""

import math
import time
from collections.abc import Callable

from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import is_command
from pytest_autoresearch.model.job import Job, Purpose
from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason, Status
from pytest_autoresearch.model.samples import OutOfTime, Source
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import Measurement, Verdict
from pytest_autoresearch.referee import answers, figures, hidden_costs, pinning
from pytest_autoresearch.referee.explanation import explain, limit_notes, memo_notes
from pytest_autoresearch.stats.rule import DEFAULT_MAX_PAIRS, Rule
from pytest_autoresearch.stats.sampling import Findings, Sampler
from pytest_autoresearch.text import count, some

# Showing that nothing changed takes more pairs than showing a gain.
_MAX_PAIRS_FOR_NEUTRAL = 135
# A commit that has half of the expected change would never be placed.
_MAX_PAIRS_FOR_EXPECTED = 9
_COMMAND_REMEDY = "If that is no fault, set autoresearch_answers."
_ANSWERS_REMEDY = (
    "If that is no fault, give the benchmark `@pytest.mark.autoresearch(answer=KEY)` or "
    "`answer=False`, or set autoresearch_tolerance or autoresearch_answers."
)


def needs_base(job: Job) -> bool:
    """Whether the base is measured too."""
    is_single_sample = job.purpose == Purpose.EXPERIMENT and job.rules.settings.max_pairs == 1
    return job.purpose != Purpose.BASELINE and not (is_single_sample and job.recorded)


def decide(
    job: Job,
    source: Source,
    progress: Callable[[str], None] = lambda _: None,
    clock: Callable[[], float] = time.monotonic,
) -> Verdict:
    try:
        return _decide(job, source, progress, clock)
    except OutOfTime:
        message = (
            "Warning: nothing was compared, as autoresearch_max_time ran out before every "
            "benchmark had two pairs. Raise it, or select fewer benchmarks."
        )
        found = Measurement(metric=0, pairs=0, is_open=True)
        if job.purpose == Purpose.COMPARISON:
            return Verdict(Status.PASS, None, message, measurement=found)
        return Verdict(Status.DISCARD, Reason.INCONCLUSIVE, message, measurement=found)


def _decide(
    job: Job, source: Source, progress: Callable[[str], None], clock: Callable[[], float]
) -> Verdict:
    sampler, settings = _discover(job, source, progress, clock), job.rules.settings
    plan = sampler.findings.plan
    if job.rules.pinned and job.purpose == Purpose.EXPERIMENT:
        pinning.require_same_benchmarks(job.rules.pinned, {each.id for each in plan.benchmarks})
    checked = answers.check(job, plan, source, progress)
    notes = [*plan.notes, *checked.notes]
    if checked.wrong:
        is_of_a_command = is_command(checked.wrong[0])
        message = f"{checked.wrong[0]} {_COMMAND_REMEDY if is_of_a_command else _ANSWERS_REMEDY}"
        return Verdict(
            Status.CHECKS_FAILED, Reason.ANSWERS, message, notes=checked.wrong[1:4] + notes
        )

    if job.purpose == Purpose.BASELINE:
        findings = sampler.measure()
    elif job.recorded and not needs_base(job):
        findings = sampler.compare_with(job.recorded.values)
    else:
        findings = sampler.compare()
    status, reason = _outcome(job, findings)
    message = explain(findings, job)
    for cost in hidden_costs.find(sampler, findings, settings):
        if cost.is_too_high and job.purpose == Purpose.EXPERIMENT:
            status, reason = Status.DISCARD, Reason.GUARD
            message = f"{explain(findings, job, with_cause=False)} {cost.sentence}"
        else:
            notes.append(cost.sentence)
    if reason != Reason.CACHED:
        notes += memo_notes(findings)
    notes += limit_notes(findings, settings)
    if plan.new:
        notes.append(f"{_listed(plan.new, 'new, which the base cannot run')}.")
    if plan.removed:
        notes.append(f"{_listed(plan.removed, 'removed, which the candidate cannot run')}.")
    return Verdict(
        status, reason, message, notes=notes, measurement=figures.measurement(findings, job)
    )


def _listed(tests: list[str], what: str) -> str:
    return f"{count(len(tests), 'benchmark')} {what}: {some(tests, 10)}"


def _discover(
    job: Job, source: Source, progress: Callable[[str], None], clock: Callable[[], float]
) -> Sampler:
    settings, pinned, seed = job.rules.settings, job.rules.pinned, job.seed
    recorded = None if needs_base(job) else job.recorded
    if recorded and recorded.seed:
        seed = recorded.seed
    seconds = settings.max_time if settings.max_time and needs_base(job) else math.inf
    try:
        return Sampler(source, settings, _rule(job), seed, clock, progress, job.spreads, seconds)
    except Refusal as refusal:
        if refusal.reason == Reason.NO_BENCHMARKS and pinned and job.purpose == Purpose.EXPERIMENT:
            if settings.metric == TIME:
                pinning.require_same_benchmarks(pinned, ())
            raise Failure(Reason.ERROR, str(refusal)) from None  # The baseline had this metric.
        raise


def _rule(job: Job) -> Rule:
    settings, is_comparison = job.rules.settings, job.purpose == Purpose.COMPARISON
    neutral = job.rules.accept_neutral and not is_comparison
    expected = {
        test: (math.log(row.ratio or 1), row.spread or 0.0)
        for test, row in (job.search.expected if job.search else {}).items()
    }
    most = settings.max_pairs or (_MAX_PAIRS_FOR_NEUTRAL if neutral else DEFAULT_MAX_PAIRS)
    return Rule(
        metric=settings.metric,
        higher_is_better=settings.direction == "higher",
        min_effect=settings.min_effect,
        max_regression=settings.max_regression,
        guards=settings.guards,
        max_pairs=min(most, _MAX_PAIRS_FOR_EXPECTED) if expected else most,
        accept_neutral=neutral,
        is_comparison=is_comparison,
        is_search=job.search is not None,
        expected=expected,
    )


def _outcome(job: Job, findings: Findings) -> tuple[Status, Reason | None]:
    reason = findings.decision.reason if findings.decision else Reason.INCONCLUSIVE
    if job.purpose == Purpose.BASELINE:
        return Status.KEEP, Reason.BASELINE
    if job.purpose == Purpose.COMPARISON:
        return Status.REGRESSION if reason == Reason.GUARD else Status.PASS, None
    return Status.KEEP if reason in KEPT_FOR else Status.DISCARD, reason
