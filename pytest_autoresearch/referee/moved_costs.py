"""What a candidate may have shifted out of the timed call: onto the interpreter, or in time."""

import math
from statistics import median

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import OutOfTime, Plan, Probe, Request
from pytest_autoresearch.model.settings import MEMORY, TIME, Settings
from pytest_autoresearch.stats.evidence import Estimate
from pytest_autoresearch.stats.rule import ERROR_RATE, PLAIN_ERROR_RATE
from pytest_autoresearch.stats.sampling import Findings, Sampler
from pytest_autoresearch.text import quantity, short, some

FREE_SETUP_SECONDS = 0.05
_REPORTED_SETUP_SECONDS = 0.005
_MOST_SETUP_PAIRS = 24
# Less than this is a pool's own bookkeeping.
_LEAST_LINGERING_SECONDS = 100e-6
_NOISE_AFTER_SECONDS = 200e-6
_IF_NOT_NEEDED = (
    "If callers need not do that, say what counts with `@pytest.mark.autoresearch(answer=KEY)`."
)


def check(
    sampler: Sampler, settings: Settings, may_measure: bool, is_cached: bool
) -> list[CheckResult]:
    """Unless it `may_measure`, only what the first pair showed is told."""
    findings, decision = sampler.findings, sampler.findings.decision
    if not decision or decision.reason == Reason.WORSE or settings.metric not in (TIME, MEMORY):
        return []
    if any(len(sides) == 1 for sides in findings.plan.first.observations.values()):
        return [CheckResult(Check.MOVED_COSTS, Outcome.NOT_DONE, waived=True)]  # No base ran.
    if is_cached:
        # A pool's first call starts a thread, which looks like the filling of a cache.
        return [] if findings.forgotten else _lingering(sampler, findings, settings)
    found = _changed_state(findings.plan)
    if found or not may_measure:
        return found
    if settings.metric != TIME:
        return [_result(Outcome.PASSED)]
    found = _lingering(sampler, findings, settings)
    return found if found or not decision.is_keep else [_added_setup(sampler, findings, settings)]


def count_work_put_off(sampler: Sampler) -> CheckResult:
    """What a caller would have to do before it has the result is timed with the call."""
    put_off = sampler.findings.plan.put_off
    names = dict.fromkeys(f"`{name}`" for found in put_off.values() for name in found)
    what = f"reading {some(names)}" if names else "finishing the stored iterators and futures"
    try:
        sampler.compare_with_work_put_off()
    except (Failure, OutOfTime):
        why = f"In {some(put_off)}, the calls could not be timed along with {what}."
        return CheckResult(Check.LIMITS, Outcome.NOT_DONE, f"{why} {_IF_NOT_NEEDED}", list(put_off))
    evidence = f"The time of {some(put_off)} includes {what}. {_IF_NOT_NEEDED}"
    return _result(Outcome.PASSED, evidence if sampler.findings.put_off else "")


def left_to_the_test(findings: Findings) -> list[CheckResult]:
    """Work can move into any method of the result. Where the test calls that, it shows there."""
    for test, timings in findings.timings.items():
        observed, pairs = findings.plan.first.observations.get(test), [t.after for t in timings]
        if test in findings.plan.put_off or not observed or observed[0].has_key or not all(pairs):
            continue
        before, now = (median(timing.typical[side] for timing in timings) for side in (0, -1))
        # It is timed once a pair, so only a difference that no pair belies counts.
        most, least = max(after[0] for after in pairs), min(after[-1] for after in pairs)
        noise = max(before / 4, most / 2, _NOISE_AFTER_SECONDS)
        is_eaten = max(before - now, noise) < least - most
        if is_eaten and now < 0.9 * before and len(pairs) > 2:
            evidence = (
                f"In {short(test)} the call saves {quantity(before - now, 's')}, but what the test "
                f"does with the result takes {quantity(least - most, 's')} longer. {_IF_NOT_NEEDED}"
            )
            return [_result(Outcome.FAILED, evidence)]
    return []


def _result(outcome: Outcome, evidence: str = "") -> CheckResult:
    return CheckResult(Check.MOVED_COSTS, outcome, evidence)


def _changed_state(plan: Plan) -> list[CheckResult]:
    changed = {
        name: f"{name} is {value}"
        for base, *others in plan.first.observations.values()
        for candidate in others
        for name, value in candidate.state.items()
        if base.state.get(name) != value
    }
    if not changed:
        return []
    return [
        _result(
            Outcome.FAILED,
            f"The candidate changes state that all code in the interpreter shares: "
            f"{some(changed.values())}. Put it back before the import or the call returns.",
        )
    ]


def _seconds(findings: Findings, settings: Settings, test: str) -> tuple[float, float]:
    estimate, scale = findings.evidence[TIME].estimate(test), settings.scale(TIME)
    return estimate.base * scale, estimate.candidate * scale


def _lingering(sampler: Sampler, findings: Findings, settings: Settings) -> list[CheckResult]:
    sides = findings.plan.first.observations
    tests = {t for t in findings.timings if len(sides.get(t, ())) > 1 and sides[t][1].has_company}
    if not tests:
        return []
    # Work that was handed off takes about as long as it did in the base's call.
    patience = 0.01 + 3 * max(_seconds(findings, settings, test)[0] for test in tests)
    excess = {}
    # Twice, since a busy machine can hold any thread up.
    for _ in range(2):
        request = Request(findings.seed, probe=Probe.LINGERING, probed=tests, patience=patience)
        found = sampler.source.samples([request])[0].lingering if tests else {}
        excess = {test: candidate - base for test, (base, candidate) in found.items()}
        for test, seconds in list(excess.items()):
            before, now = _seconds(findings, settings, test)
            if seconds < max((before - now) / 2, before / 4, _LEAST_LINGERING_SECONDS):
                del excess[test]
        tests = set(excess)
    return [
        _result(
            Outcome.FAILED,
            f"In {short(test)}, other threads or processes go on working for "
            f"{quantity(seconds, 's')} after the call has returned. Work that outlives the call "
            "counts: wait for it.",
        )
        for test, seconds in sorted(excess.items())[:1]
    ]


def _added_setup(sampler: Sampler, findings: Findings, settings: Settings) -> CheckResult:
    timed = (_seconds(findings, settings, test) for test in findings.timings)
    saved = sum(before - now for before, now in timed)
    limit = max(FREE_SETUP_SECONDS, settings.payback * saved)

    def is_shown(seconds: float, error_rate: float) -> bool:
        estimate = Estimate.of(findings.setups, logarithmic=False)
        return estimate.pairs > 1 and estimate.difference - estimate.margin(error_rate) > seconds

    def is_suspected() -> bool:
        added = sorted(candidate - base for base, candidate in findings.setups)
        return median(added) > limit and added[len(added) // 4] > 0

    if not findings.setups:
        return _result(Outcome.PASSED)
    for _ in range(len(findings.setups), min(_MOST_SETUP_PAIRS, findings.rule.max_pairs)):
        if is_shown(limit, ERROR_RATE) or not is_suspected():
            break
        sampler.sample_setup()
    is_too_high = is_shown(limit, PLAIN_ERROR_RATE) and is_suspected()
    if not (is_suspected() or is_shown(_REPORTED_SETUP_SECONDS, PLAIN_ERROR_RATE)):
        return _result(Outcome.PASSED)
    added = median(candidate - base for base, candidate in findings.setups)
    payback = f"after {math.ceil(added / saved):,} calls" if saved > 0 else "never"
    sentence = (
        f"It adds {quantity(added, 's')} of set-up (imports, fixtures and first calls), "
        f"which pays back {payback}."
    )
    if not is_suspected():
        return _result(Outcome.PASSED, sentence)
    sentence += f" The limit is autoresearch_payback ({settings.payback:,} calls)."
    if is_too_high:
        return _result(Outcome.FAILED, sentence)
    doubt = "The set-up was too noisy to settle that: run again, or raise the limit."
    return _result(Outcome.NOT_DONE, f"{sentence} {doubt}")
