"""Hold the candidate's answers against the base's, and confirm a difference before it counts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_autoresearch.model.job import GatePlace, Job, Purpose
from pytest_autoresearch.model.samples import Plan, Probe, Request, Sight, Source
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers
from pytest_autoresearch.stats.answers import describe, differences
from pytest_autoresearch.text import count, some

# A value that is one of two at random survives this many further pairs once in 128 times.
_CONFIRMATIONS = 3
_MOST_CONFIRMATIONS = 16

# The number of the call, and a path in its answer.
Place = tuple[int, str]
Sights = tuple[Sight, ...]


@dataclass
class AnswerReport:
    # Each a sentence. The first kind costs the candidate, and the second is only told.
    wrong: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check(job: Job, plan: Plan, source: Source, progress: Callable[[str], None]) -> AnswerReport:
    report, tolerance = AnswerReport(), job.rules.settings.tolerance
    seen = {test: sights for test, sights in plan.first.sights.items() if sights[0].answers}
    if job.purpose == Purpose.BASELINE:
        return AnswerReport(notes=_blank(seen) if job.label.kind == "baseline" else [])
    if any(len(sights) == 1 for sights in seen.values()):
        return AnswerReport(notes=["Answers were not compared: under one sample no base runs."])

    suspects = {test: _differing(base, other, tolerance) for test, (base, other) in seen.items()}
    if any(suspects.values()):
        progress("confirming a difference in the answers")
    unstable = _confirm(suspects, seen, source, job.seed, tolerance)
    for test, places in suspects.items():
        if places:
            kind = report.wrong if _must_be_same(job, plan, test) else report.notes
            kind.append(_sentence(test, places, *seen[test]))
    if unstable:
        report.notes.append(
            f"Left out of the answers, as they differ from run to run: {some(unstable)}."
        )
    limits = {test: [*sights[0].limits, *sights[1].limits] for test, sights in seen.items()}
    if partial := [f"{test} ({found[0]})" for test, found in limits.items() if found]:
        report.notes.append(f"Answers were compared only in part: {some(partial)}.")
    return report


def _differing(base: Sight, other: Sight, tolerance: float) -> list[Place]:
    calls = enumerate(zip(base.answers, other.answers, strict=False))
    return [(call, path) for call, (old, new) in calls for path in differences(old, new, tolerance)]


def _confirm(
    suspects: dict[str, list[Place]],
    first: dict[str, Sights],
    source: Source,
    seed: int,
    tolerance: float,
) -> list[str]:
    """Keep the places at which the base repeats itself and the candidate always differs.

    Returns one that was dropped, for each benchmark that had any. With many random values a few
    survive each pair, so it goes on until nothing more is dropped.
    """
    unstable: dict[str, str] = {}
    steady = dict.fromkeys(suspects, 0)
    for _ in range(_MOST_CONFIRMATIONS):
        if not (
            tests := {t for t, found in suspects.items() if found and steady[t] < _CONFIRMATIONS}
        ):
            break
        # The same seed gives the same random input.
        again = source.sample(Request(seed, probe=Probe.ANSWERS, probed=tests)).sights
        for test in tests:
            base, candidate = again.get(test, (Sight(), Sight()))
            holding = set(_differing(first[test][0], candidate, tolerance))
            holding -= set(_differing(first[test][0], base, tolerance))
            dropped = [place for place in suspects[test] if place not in holding]
            suspects[test] = [place for place in suspects[test] if place in holding]
            steady[test] = 0 if dropped else steady[test] + 1
            if dropped:
                unstable.setdefault(test, f"{dropped[0][1]} in {test}")
    return list(unstable.values())


def _sentence(test: str, places: list[Place], base: Sight, candidate: Sight) -> str:
    call, path = places[0]
    when = " on a repeated call" if call else ""
    difference = describe(path, base.answers[call], candidate.answers[call])
    return f"{test} answers otherwise than the base{when}: {difference}."


def _must_be_same(job: Job, plan: Plan, test: str) -> bool:
    settings, pinned = job.rules.settings, job.rules.pinned
    if job.purpose == Purpose.COMPARISON and job.gate == GatePlace.NOWHERE:
        return False
    if settings.answers:
        return settings.answers == Answers.SAME
    # A guard on what the test reports is the user's own account of how right it has to be.
    guarded = {guard.metric for guard in settings.guards} - {TIME, MEMORY}
    is_guarded = any(test in plan.first.values.get(metric, ()) for metric in guarded)
    predates_answers = pinned is not None and "answers" not in pinned.settings
    is_experiment = job.purpose == Purpose.EXPERIMENT and settings.metric in (TIME, MEMORY)
    return is_experiment and not (is_guarded or predates_answers)


def _blank(seen: dict[str, Sights]) -> list[str]:
    if not (blank := [test for test, sights in seen.items() if sights[0].is_blank]):
        return []
    return [
        f"There is no answer to compare in {count(len(blank), 'benchmark')} ({some(blank)}): the "
        "call returns None, prints nothing and changes no argument. Have the benchmarked function "
        "return its result, so that a faster but wrong candidate is caught."
    ]
