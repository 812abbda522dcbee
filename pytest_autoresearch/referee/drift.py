"""Small losses add up over a chain of keeps, so the limits also hold against the baseline."""

from msgspec import structs

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import Anchor, ComparisonJob, Policy, Selection
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.settings import TIME, Amount, Answers, Settings
from pytest_autoresearch.model.verdict import Measurement, Row, Verdict
from pytest_autoresearch.referee.decision import decide
from pytest_autoresearch.referee.limits import TOLERATED
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.text import change, some

# The chain is a product of estimates. From this share of a limit on, it is measured directly.
_NEAR = 0.75


def _share_of_limit(before: float, now: float, limit: Amount, is_upper: bool) -> float:
    allowed = abs(limit.value) * abs(before) if limit.relative else limit.value
    loss = now - before if is_upper else before - now
    return loss / allowed if allowed else float("inf") if loss > 0 else 0.0


def _limit(test: str, found: Measurement, settings: Settings) -> tuple[Amount, bool]:
    own = next((each.max_regression for each in found.measured if each.id == test), None)
    return own or settings.max_regression, settings.direction == "lower"


def _shares(
    test: str, found: Measurement, anchor: Anchor, settings: Settings
) -> tuple[float, float]:
    """How much of `max_regression` the earlier keeps have used up, and how much with this one."""
    row = found.benchmarks[test]
    if settings.metric == TIME or (row.spread and row.ratio):  # Its level is not the baseline's.
        at_baseline = row.base and row.base / anchor.ratios.get(test, 1.0)
    else:
        at_baseline = anchor.figures.benchmarks.get(test, Row()).candidate
    if at_baseline is None or row.base is None or row.candidate is None:
        return 0.0, 0.0
    limit = _limit(test, found, settings)
    return _share_of_limit(at_baseline, row.base, *limit), _share_of_limit(
        at_baseline, row.candidate, *limit
    )


def near_the_limit(job: ComparisonJob, found: Measurement) -> list[str]:
    """The benchmarks to measure against the baseline."""
    anchor, settings = job.anchor, job.rules.settings
    if not anchor:
        return []
    for guard in settings.guards:
        then, now = anchor.figures.metrics.get(guard.metric), found.metrics.get(guard.metric)
        allows_loss = guard.limit.relative and (guard.limit.value >= 0) == guard.is_upper
        if (
            allows_loss
            and then is not None
            and now is not None
            and _share_of_limit(then, now, guard.limit, guard.is_upper) > _NEAR
        ):
            return list(found.benchmarks)
    shares = {test: _shares(test, found, anchor, settings) for test in found.benchmarks}
    # Where the chain is past the limit already, a candidate answers only for a loss of its own.
    return [
        test
        for test, (earlier, now) in shares.items()
        if now > _NEAR and (earlier <= 1 or now - earlier > 1 - _NEAR)
    ]


def check(
    job: ComparisonJob, prepared: PreparedJob, selection: Selection, keep: Verdict
) -> list[CheckResult]:
    if not job.anchor:
        return []
    if not (near := near_the_limit(job, keep.measurement)):
        return [CheckResult(Check.DRIFT, Outcome.PASSED)]
    settings = structs.replace(job.rules.settings, answers=Answers.OFF)
    rules, baseline = structs.replace(job.rules, settings=settings, pinned=None), job.anchor.commit
    direct = ComparisonJob(baseline, job.candidate, rules, seed=job.seed, policy=Policy.COMPARE)
    scored = [each.id for each in keep.measurement.measured if not each.is_guard]
    if settings.metric == TIME and not settings.guards:
        selection = Selection.of(near if set(near) & set(scored) else [*near, scored[0]])
    prepared.resources.progress("measuring against the baseline")
    try:
        prepared.sides.lay_out({BASE: baseline})
        source = prepared.source([BASE, CANDIDATE], selection, settings=settings)
        return [result_of(job, decide(direct, source, prepared.resources.progress))]
    except (Failure, Refusal) as error:
        if error.reason == Reason.INTERRUPTED:
            raise
        return [result_of(job, Verdict.of(error))]


def result_of(job: ComparisonJob, direct: Verdict) -> CheckResult:
    """For a keep, given its comparison with the baseline."""
    assert job.anchor
    settings, found = job.rules.settings, direct.measurement
    against = f"Against the baseline, {job.anchor.commit[:7]}:"
    way_out = "To accept the losses so far, record a baseline with --autoresearch-new-segment."
    ratios = {test: row.ratio for test, row in found.benchmarks.items() if row.ratio}
    if direct.status == Status.PASS and found.pairs and not (found.is_open or found.new):
        return CheckResult(Check.DRIFT, Outcome.PASSED, ratios=ratios)
    if direct.status != Status.REGRESSION:
        doubts = [each.evidence for each in direct.checks if each.outcome == Outcome.NOT_DONE]
        cause = doubts[0].removesuffix(TOLERATED) if doubts else direct.message
        evidence = f"But the keeps come near a limit. {against} {cause} {way_out}"
        return CheckResult(Check.DRIFT, Outcome.NOT_DONE, evidence)
    beyond = [
        f"{test} ({change(row.ratio)})" if row.ratio else test
        for test, row in found.benchmarks.items()
        if _share_of_limit(row.base or 0, row.candidate or 0, *_limit(test, found, settings)) > 1
    ]
    cause = direct.message
    if beyond:
        setting = f"autoresearch_max_regression ({settings.max_regression})"
        if any(each.max_regression for each in found.measured):
            setting = "its max_regression"
        cause = f"{some(beyond)} is worse by more than {setting}."
    evidence = f"But the keeps add up. {against} {cause} {way_out}"
    return CheckResult(Check.DRIFT, Outcome.FAILED, evidence, ratios=ratios)
