"""Small losses add up over a chain of keeps, so the limits also hold against the baseline."""

from msgspec import structs

from pytest_autoresearch.model.job import Anchor, Job, Purpose
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.settings import TIME, Amount, Answers, Settings
from pytest_autoresearch.model.verdict import Measurement, Row, Verdict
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
    if settings.metric == TIME:
        at_baseline = row.base and row.base / anchor.ratios.get(test, 1.0)
    else:
        at_baseline = anchor.figures.benchmarks.get(test, Row()).candidate
    if at_baseline is None or row.base is None or row.candidate is None:
        return 0.0, 0.0
    limit = _limit(test, found, settings)
    return _share_of_limit(at_baseline, row.base, *limit), _share_of_limit(
        at_baseline, row.candidate, *limit
    )


def near_the_limit(job: Job, found: Measurement) -> list[str]:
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


def direct_job(job: Job) -> Job:
    assert job.anchor
    settings = structs.replace(job.rules.settings, answers=Answers.OFF)
    rules = structs.replace(job.rules, settings=settings, pinned=None)
    return Job(Purpose.COMPARISON, job.anchor.commit, job.candidate, rules, seed=job.seed)


def with_drift(job: Job, verdict: Verdict, direct: Verdict) -> Verdict:
    """The verdict on a keep, given its comparison with the baseline."""
    assert job.anchor
    settings, rows = job.rules.settings, direct.measurement.benchmarks
    ratios = {test: row.ratio for test, row in rows.items() if row.ratio}
    verdict = structs.replace(
        verdict, measurement=structs.replace(verdict.measurement, drift=ratios)
    )
    beyond = [
        f"{test} ({change(row.ratio)})" if row.ratio else test
        for test, row in rows.items()
        if _share_of_limit(
            row.base or 0, row.candidate or 0, *_limit(test, direct.measurement, settings)
        )
        > 1
    ]
    # With no more evidence to come, a limit that looks broken is not waved through.
    if not rows:
        return structs.replace(
            verdict, notes=[*verdict.notes, f"Against the baseline: {direct.message}"]
        )
    if direct.status != Status.REGRESSION and not (direct.measurement.is_open and beyond):
        return verdict
    cause = direct.message
    if beyond:
        setting = f"autoresearch_max_regression ({settings.max_regression})"
        if any(each.max_regression for each in direct.measurement.measured):
            setting = "its max_regression"
        cause = f"{some(beyond)} is worse by more than {setting}."
    message = (
        f"{verdict.message} But the keeps add up. Against the baseline, "
        f"{job.anchor.commit[:7]}: {cause} To accept the losses so far, record a baseline with "
        "--autoresearch-new-segment."
    )
    return structs.replace(verdict, status=Status.DISCARD, reason=Reason.GUARD, message=message)
