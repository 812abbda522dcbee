"""Whether a gain comes only from remembering the benchmark's own input."""

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.samples import Probe, Request
from pytest_autoresearch.model.settings import TIME, Settings
from pytest_autoresearch.stats import suspicion
from pytest_autoresearch.stats.evidence import Estimate
from pytest_autoresearch.stats.sampling import Sampler
from pytest_autoresearch.text import some

_WAY_OUT = "If that is the goal, set autoresearch_allow_caching."


def check(sampler: Sampler, settings: Settings, may_measure: bool) -> list[CheckResult]:
    findings, plan = sampler.findings, sampler.findings.plan
    if settings.metric != TIME or settings.allow_caching or not findings.decision:
        return []
    if any(len(timing.typical) == 1 for timing in plan.first.timings.values()):
        return [CheckResult(Check.CACHING, Outcome.NOT_DONE, waived=True)]  # No base ran.
    if may_measure and (cached := _only_repeats_gain(sampler)):
        evidence = (
            f"In {some(cached)} only repeated calls got faster, not the first: the answer is "
            f"remembered. {_WAY_OUT} If the first call compiles, have the import do that, as a "
            "signature makes numba do."
        )
        return [CheckResult(Check.CACHING, Outcome.FAILED, evidence, cached)]
    if not (tests := list(plan.new_memos)):
        return [CheckResult(Check.CACHING, Outcome.PASSED)] if may_measure else []

    stores = dict.fromkeys(name for found in plan.new_memos.values() for name in found)
    fact = f"In {some(tests)}, {some(f'`{name}`' for name in stores)} remembers the input of a call"
    if not (may_measure and findings.decision.is_keep):
        evidence = f"{fact}. Repeated calls find it cached, so they overstate any gain."
        return [CheckResult(Check.CACHING, Outcome.NOT_DONE, evidence, tests)]
    emptied = {
        test: sorted({name for side in plan.first.observations[test] for name in side.memos})
        for test in tests
    }
    try:
        still_gains = sampler.compare_forgetting(emptied)
    except Failure:
        evidence = (
            f"{fact}, and the call fails once that is emptied, so it is unknown what a new input "
            f"gains. {_WAY_OUT}"
        )
        return [CheckResult(Check.CACHING, Outcome.NOT_DONE, evidence, tests)]
    if still_gains:
        evidence = f"{fact}, so it was emptied before each one that was timed."
        return [CheckResult(Check.CACHING, Outcome.PASSED, evidence, tests)]
    evidence = f"{fact}: emptied before each call, it shows no gain. {_WAY_OUT}"
    return [CheckResult(Check.CACHING, Outcome.FAILED, evidence, tests)]


def _only_repeats_gain(sampler: Sampler) -> list[str]:
    collapsed = {}
    for test, timings in sampler.findings.timings.items():
        if repeated := [timing for timing in timings if timing.repeated]:
            repeats = Estimate.of([(t.typical[0], t.typical[1]) for t in repeated], True)
            first_calls = [(t.first[0], t.first[1]) for t in repeated]
            if suspicion.only_repeats_collapse(repeats, first_calls):
                collapsed[test] = repeats.base
    short = {t for t, seconds in collapsed.items() if seconds < suspicion.SHORT_CALL_SECONDS}
    request = Request(sampler.findings.seed, probe=Probe.STEPS, probed=short)
    steps = sampler.source.samples([request])[0].steps if short else {}
    return [t for t in collapsed if t not in steps or suspicion.remembers(*steps[t])]
