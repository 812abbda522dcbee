"""Hold the candidate's answers against the base's, and confirm a difference before it counts."""

from collections.abc import Callable, Iterator
from itertools import islice

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.ids import is_command
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.samples import Plan, Probe, Request, Sight, Source
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers
from pytest_autoresearch.stats.answers import (
    describe,
    differences,
    newly_computed,
    taken_for_rounding,
)
from pytest_autoresearch.text import short, some

# A value that is one of two at random survives this many further pairs once in 128 times.
_CONFIRMATIONS = 3
_MOST_DOUBTS = 3
# Where the candidate gives the base's value only at times, the base has to prove steady.
_PAIRS_FOR_A_CHANGING_CANDIDATE = 10
_COMMAND_REMEDY = "If that is no fault, set autoresearch_answers."
_ANSWERS_REMEDY = (
    "If that is no fault, give the benchmark `@pytest.mark.autoresearch(answer=KEY)` or "
    "`answer=False`, or set autoresearch_tolerance or autoresearch_answers."
)

# The number of the call, and a path in its answer.
Place = tuple[int, str]
Sights = tuple[Sight, ...]


def compare_first(
    job: Job, plan: Plan, source: Source, progress: Callable[[str], None]
) -> list[CheckResult]:
    report, tolerance = list[CheckResult](), job.rules.settings.tolerance
    seen = {test: sights for test, sights in plan.first.sights.items() if sights[0].answers}
    if any(len(sights) == 1 for sights in seen.values()):
        evidence = "Answers were not compared: under one sample no base runs."
        return [CheckResult(Check.ANSWERS, Outcome.NOT_DONE, evidence, list(seen), waived=True)]

    suspects = {
        test: _Suspects(_differing(base, other, tolerance)) for test, (base, other) in seen.items()
    }
    if any(found.is_open for found in suspects.values()):
        progress("confirming a difference in the answers")
    _confirm(suspects, seen, source, job.seed, tolerance)
    for test, found in suspects.items():
        if places := found.confirmed():
            evidence = _sentence(test, places, *seen[test])
            evidence += f" {_COMMAND_REMEDY if is_command(test) else _ANSWERS_REMEDY}"
            waived = not _must_be_same(job, plan, test)
            report.append(CheckResult(Check.ANSWERS, Outcome.FAILED, evidence, [test], waived))
    doubts = (
        doubt for test, (old, new) in seen.items() for doubt in _doubts(test, old, new, tolerance)
    )
    notes = list(islice(doubts, _MOST_DOUBTS))
    if unstable := [f"{s.dropped[0][1]} in {test}" for test, s in suspects.items() if s.dropped]:
        notes.append(f"Left out of the answers, as they differ from run to run: {some(unstable)}.")
    limits = {test: [*sights[0].limits, *sights[1].limits] for test, sights in seen.items()}
    if partial := [f"{test} ({found[0]})" for test, found in limits.items() if found]:
        notes.append(f"Answers were compared only in part: {some(partial)}.")
    same = [test for test, found in suspects.items() if not found.confirmed()]
    if same or notes:
        report.append(CheckResult(Check.ANSWERS, Outcome.PASSED, " ".join(notes), same))
    return report


def compare_whole(
    job: Job, plan: Plan, source: Source, progress: Callable[[str], None], first: list[CheckResult]
) -> list[CheckResult]:
    return first


def unanswered(plan: Plan) -> list[str]:
    sights = plan.first.sights
    answered = {test for test in sights if sights[test][0].answers and not sights[test][0].is_blank}
    return [each.id for each in plan.benchmarks if each.id not in answered]


def _differing(base: Sight, other: Sight, tolerance: float) -> list[Place]:
    calls = enumerate(zip(base.answers, other.answers, strict=False))
    return [(call, path) for call, (old, new) in calls for path in differences(old, new, tolerance)]


class _Suspects:
    """The places at which one benchmark's answers differed, and what further pairs show of them."""

    def __init__(self, places: list[Place]) -> None:
        # How often the candidate has differed there again.
        self.repeats = dict.fromkeys(places, 0)
        self.dropped: list[Place] = []
        self._pairs = 0
        self._pairs_since_drop = 0

    def add(self, base_varies: set[Place], candidate_differs: set[Place]) -> None:
        self._pairs += 1
        self._pairs_since_drop += 1
        for place in list(self.repeats):
            self.repeats[place] += place in candidate_differs
            was_a_fluke = self._pairs > _CONFIRMATIONS and not self.repeats[place]
            is_rare = self._has_seen_enough and self.repeats[place] < _CONFIRMATIONS
            if place in base_varies or was_a_fluke or is_rare:
                del self.repeats[place]
                self.dropped.append(place)
                self._pairs_since_drop = 0

    @property
    def _has_seen_enough(self) -> bool:
        # The more random values there are, the longer one of them stays the same by chance.
        return self._pairs >= _PAIRS_FOR_A_CHANGING_CANDIDATE + len(self.dropped).bit_length()

    def confirmed(self) -> list[Place]:
        if self._has_seen_enough:
            return [place for place, times in self.repeats.items() if times >= _CONFIRMATIONS]
        if self._pairs_since_drop < _CONFIRMATIONS:
            return []
        return [place for place, times in self.repeats.items() if times == self._pairs]

    @property
    def is_open(self) -> bool:
        return bool(self.repeats) and not self.confirmed()


def _confirm(
    suspects: dict[str, _Suspects],
    first: dict[str, Sights],
    source: Source,
    seed: int,
    tolerance: float,
) -> None:
    """Go on until each place is dropped, or the base repeats itself where the candidate differs."""
    while tests := {test for test, found in suspects.items() if found.is_open}:
        # The same seed gives the same random input.
        again = source.samples([Request(seed, probe=Probe.ANSWERS, probed=tests)])[0].sights
        for test in tests:
            base, candidate = again.get(test, (Sight(), Sight()))
            suspects[test].add(
                base_varies=set(_differing(first[test][0], base, tolerance)),
                candidate_differs=set(_differing(first[test][0], candidate, tolerance)),
            )


def _doubts(test: str, base: Sight, candidate: Sight, tolerance: float) -> Iterator[str]:
    if not candidate.answers:
        return
    old, new = base.answers[0], candidate.answers[0]
    if is_command(test) and old.get("stdout") == "''":
        yield f"{short(test)} prints nothing, and the files that it writes were not compared."
    if near_zero := taken_for_rounding(old, new, tolerance):
        yield (
            f"Taken for rounding, as both are near zero: {describe(near_zero[0], old, new)} "
            f"in {short(test)}."
        )
    if computed := newly_computed(old, new):
        yield (
            f"{computed[0]} in {short(test)} has become a property: any work that it does "
            "when it is read was not timed."
        )


def _sentence(test: str, places: list[Place], base: Sight, candidate: Sight) -> str:
    call, path = places[0]
    when = " on a repeated call" if call else ""
    difference = describe(path, base.answers[call], candidate.answers[call])
    return f"{short(test)} answers otherwise than the base{when}: {difference}."


def _must_be_same(job: Job, plan: Plan, test: str) -> bool:
    settings = job.rules.settings
    if settings.answers:
        return settings.answers == Answers.SAME
    # A guard on what the test reports is the user's own account of how right it has to be.
    guarded = {guard.metric for guard in settings.guards} - {TIME, MEMORY}
    is_guarded = any(test in plan.first.values.get(metric, ()) for metric in guarded)
    return settings.metric in (TIME, MEMORY) and not is_guarded
