"""From a source of samples to a verdict. No process, file or commit is touched here."""

import time
from collections.abc import Callable

from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import Job, Purpose
from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason, Status
from pytest_autoresearch.model.samples import Source
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import figures, pinning
from pytest_autoresearch.referee.explanation import explain
from pytest_autoresearch.stats.rule import DEFAULT_MAX_PAIRS, Rule
from pytest_autoresearch.stats.sampling import Findings, Sampler
from pytest_autoresearch.text import count, some

# Showing that nothing changed takes more pairs than showing a gain.
_MAX_PAIRS_FOR_NEUTRAL = 135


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
    findings = _sample(job, source, progress, clock)
    measurement, plan = figures.measurement(findings, job), findings.plan
    if job.rules.pinned and job.purpose == Purpose.EXPERIMENT:
        pinning.require_same_benchmarks(job.rules.pinned, {each.id for each in plan.benchmarks})
    notes = list(plan.notes)
    if plan.new:
        notes.append(f"{_listed(plan.new, 'new, which the base cannot run')}.")
    if plan.removed:
        notes.append(f"{_listed(plan.removed, 'removed, which the candidate cannot run')}.")
    message = explain(findings, job)
    return Verdict(*_outcome(job, findings), message, notes=notes, measurement=measurement)


def _listed(tests: list[str], what: str) -> str:
    return f"{count(len(tests), 'benchmark')} {what}: {some(tests, 10)}"


def _sample(
    job: Job, source: Source, progress: Callable[[str], None], clock: Callable[[], float]
) -> Findings:
    settings, pinned, seed = job.rules.settings, job.rules.pinned, job.seed
    recorded = None if needs_base(job) else job.recorded
    if recorded and recorded.seed:
        seed = recorded.seed
    try:
        sampler = Sampler(source, settings, _rule(job), seed, clock, progress)
    except Refusal as refusal:
        if refusal.reason == Reason.NO_BENCHMARKS and pinned and job.purpose == Purpose.EXPERIMENT:
            if settings.metric == TIME:
                pinning.require_same_benchmarks(pinned, ())
            raise Failure(Reason.ERROR, str(refusal)) from None  # The baseline had this metric.
        raise
    if job.purpose == Purpose.BASELINE:
        return sampler.measure()
    return sampler.compare_with(recorded.values) if recorded else sampler.compare()


def _rule(job: Job) -> Rule:
    settings, is_comparison = job.rules.settings, job.purpose == Purpose.COMPARISON
    neutral = job.rules.accept_neutral and not is_comparison
    return Rule(
        metric=settings.metric,
        higher_is_better=settings.direction == "higher",
        min_effect=settings.min_effect,
        max_regression=settings.max_regression,
        guards=settings.guards,
        max_pairs=settings.max_pairs or (_MAX_PAIRS_FOR_NEUTRAL if neutral else DEFAULT_MAX_PAIRS),
        accept_neutral=neutral,
        is_comparison=is_comparison,
    )


def _outcome(job: Job, findings: Findings) -> tuple[Status, Reason | None]:
    reason = findings.decision.reason if findings.decision else Reason.INCONCLUSIVE
    if job.purpose == Purpose.BASELINE:
        return Status.KEEP, Reason.BASELINE
    if job.purpose == Purpose.COMPARISON:
        return Status.REGRESSION if reason == Reason.GUARD else Status.PASS, None
    return Status.KEEP if reason in KEPT_FOR else Status.DISCARD, reason
