"""What a candidate may have shifted out of the timed call: onto the interpreter, or in time."""

import math
from dataclasses import dataclass
from statistics import median

from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason
from pytest_autoresearch.model.samples import Plan, Probe, Request
from pytest_autoresearch.model.settings import MEMORY, TIME, Settings
from pytest_autoresearch.stats.evidence import Estimate
from pytest_autoresearch.stats.rule import ERROR_RATE, PLAIN_ERROR_RATE
from pytest_autoresearch.stats.sampling import Findings, Sampler
from pytest_autoresearch.text import quantity, short, some

FREE_SETUP_SECONDS = 0.05
_REPORTED_SETUP_SECONDS = 0.005
_MOST_SETUP_PAIRS = 12
# Less than this is a pool's own bookkeeping.
_LEAST_LINGERING_SECONDS = 100e-6


@dataclass(frozen=True)
class Cost:
    sentence: str
    # Otherwise it is only told.
    is_too_high: bool = True


def find(sampler: Sampler, findings: Findings, settings: Settings) -> list[Cost]:
    """A comparison is only told what its first pair showed, and takes no further samples."""
    decision = findings.decision
    if not decision or decision.reason == Reason.WORSE:
        return []
    if decision.reason == Reason.CACHED:
        # A pool's first call starts a thread, which looks like the filling of a cache.
        return [] if findings.forgotten else _lingering(sampler, findings, settings)
    costs = _changed_state(findings.plan) if settings.metric in (TIME, MEMORY) else []
    if settings.metric == TIME and not findings.rule.is_comparison and not costs:
        costs += _lingering(sampler, findings, settings)
        if decision.reason in KEPT_FOR and not costs:
            costs += _added_setup(sampler, findings, settings)
    return costs


def _changed_state(plan: Plan) -> list[Cost]:
    changed = {
        name: f"{name} is {value}"
        for base, *others in plan.first.sights.values()
        for candidate in others
        for name, value in candidate.state.items()
        if base.state.get(name) != value
    }
    if not changed:
        return []
    return [
        Cost(
            f"The candidate changes state that all code in the interpreter shares: "
            f"{some(changed.values())}. Put it back before the import or the call returns."
        )
    ]


def _seconds(findings: Findings, settings: Settings, test: str) -> tuple[float, float]:
    estimate, scale = findings.evidence[TIME].estimate(test), settings.scale(TIME)
    return estimate.base * scale, estimate.candidate * scale


def _lingering(sampler: Sampler, findings: Findings, settings: Settings) -> list[Cost]:
    sights = findings.plan.first.sights
    tests = {t for t in findings.timings if len(sights.get(t, ())) > 1 and sights[t][1].has_company}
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
        Cost(
            f"In {short(test)}, other threads or processes go on working for "
            f"{quantity(seconds, 's')} after the call has returned. Work that outlives the call "
            "counts: wait for it."
        )
        for test, seconds in sorted(excess.items())[:1]
    ]


def _added_setup(sampler: Sampler, findings: Findings, settings: Settings) -> list[Cost]:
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
        return []
    for _ in range(len(findings.setups), min(_MOST_SETUP_PAIRS, findings.rule.max_pairs)):
        if is_shown(limit, ERROR_RATE) or not is_suspected():
            break
        sampler.sample_setup()
    is_too_high = is_shown(limit, PLAIN_ERROR_RATE) and is_suspected()
    if not (is_suspected() or is_shown(_REPORTED_SETUP_SECONDS, PLAIN_ERROR_RATE)):
        return []
    added = median(candidate - base for base, candidate in findings.setups)
    payback = f"after {math.ceil(added / saved):,} calls" if saved > 0 else "never"
    sentence = (
        f"It adds {quantity(added, 's')} of set-up (imports, fixtures and first calls), "
        f"which pays back {payback}."
    )
    if is_too_high:
        sentence += f" The limit is autoresearch_payback ({settings.payback:,} calls)."
    elif is_suspected():
        sentence += " That is over autoresearch_payback, but was too noisy to be shown."
    return [Cost(sentence, is_too_high)]
