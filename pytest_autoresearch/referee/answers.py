"""Hold the candidate's answers against the base's, and confirm a difference before it counts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.model.answers import RESULT, Answer, Node, Observation
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.ids import is_command
from pytest_autoresearch.model.job import ComparisonJob, Job
from pytest_autoresearch.model.samples import BASE, Plan, Probe, Request, Sample, Source, Timing
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers
from pytest_autoresearch.referee import policy
from pytest_autoresearch.stats.answers import Comparison, Difference, compare
from pytest_autoresearch.stats.floats import as_setting
from pytest_autoresearch.text import short, some

Progress = Callable[[str], None]
Pair = tuple[Observation, ...]

# A value that is one of two at random survives this many further pairs once in 128 times.
_CONFIRMATIONS = 3
# Where the candidate gives the base's value only at times, the base has to prove steady.
_PAIRS_FOR_A_CHANGING_CANDIDATE = 10
_NOISE_OF_A_LOOK = 50e-6
_MARKER = "`@pytest.mark.autoresearch(answer=KEY)`"


def compare_first(job: Job, plan: Plan, source: Source, progress: Progress) -> list[CheckResult]:
    """From the first pair, which reads only so much of each answer."""
    pairs = {test: pair for test, pair in plan.first.observations.items() if pair[0].answers}
    if any(len(pair) == 1 for pair in pairs.values()):
        found = dict.fromkeys(pairs, _Finding(Outcome.NOT_DONE, _NO_BASE))
    else:
        found = _findings(job, plan, pairs, _Prober(job, source, progress, Probe.ANSWERS))
    results = _results(job, plan, found)
    if switched_off := [each.id for each in plan.benchmarks if each.id not in pairs]:
        results.append(CheckResult(Check.ANSWERS, Outcome.NOT_DONE, "", switched_off, waived=True))
    return results


def left_to_compare(results: list[CheckResult]) -> list[CheckResult]:
    return [each for each in results if each.outcome == Outcome.NOT_DONE and not each.waived]


def compare_whole(
    job: Job, plan: Plan, source: Source, progress: Progress, first: list[CheckResult]
) -> list[CheckResult]:
    """`source` has both sides, even where the plan was made without the base."""
    left = left_to_compare(first)
    if not (tests := {test for each in left for test in each.subjects}):
        return first
    progress("comparing the answers whole")
    prober = _Prober(job, source, progress, Probe.WHOLE_ANSWERS)
    try:
        if any(len(pair) == 1 for pair in plan.first.observations.values()):
            source.discover(job.seed)
        found = _findings(job, plan, prober.pairs(tests), prober)
    except Failure as failure:
        if failure.side != BASE:
            raise
        found = dict.fromkeys(tests, _Finding(Outcome.NOT_DONE, _BASE_FAILS, str(failure)))
    return [each for each in first if each not in left] + _results(job, plan, found)


def unanswered(plan: Plan) -> list[str]:
    """The benchmarks whose call has no answer, or whose answer is switched off."""
    firsts = {test: pair[0] for test, pair in plan.first.observations.items()}
    answered = {test for test, first in firsts.items() if first.answers and not first.is_blank}
    return [each.id for each in plan.benchmarks if each.id not in answered]


class _Prober(NamedTuple):
    job: Job
    source: Source
    progress: Progress
    probe: Probe

    def pairs(self, tests: Collection[str]) -> dict[str, Pair]:
        # The same seed gives the same random input.
        request = Request(self.job.seed, probe=self.probe, probed=set(tests))
        found = self.source.samples([request])[0].observations
        return {test: found.get(test, (Observation(), Observation())) for test in sorted(tests)}


@dataclass
class _Inquiry:
    """One benchmark's answers in a first pair, and in the further ones that test a difference."""

    pairs: list[Pair]
    # One for each call.
    comparisons: list[Comparison] = field(default_factory=list)

    def update(self, tolerance: float) -> None:
        self.comparisons, seen = [], set[tuple[str, ...]]()
        for call in range(max(1, len(self.pairs[0][0].answers))):
            files = tuple("".join(side.answers[call : call + 1]) for p in self.pairs for side in p)
            if files in seen:
                continue
            seen.add(files)
            loaded = {file: _load(file) for file in set(files)}
            base, candidate, *further = (loaded[file] for file in files)
            if base is candidate and base.is_whole:
                self.comparisons.append(Comparison())
            else:
                pairs = zip(further[::2], further[1::2], strict=True)
                self.comparisons.append(compare(base, candidate, tolerance, pairs))

    def suspects(self) -> Iterator[tuple[int, Difference, bool]]:
        """Each difference that still stands, with its call and whether it is confirmed."""
        further = len(self.pairs) - 1
        unstable = sum(each.unstable_count for each in self.comparisons)
        # The more random values there are, the longer one of them stays the same by chance.
        has_seen_enough = further >= _PAIRS_FOR_A_CHANGING_CANDIDATE + unstable.bit_length()
        is_steady = further - max(c.pairs_to_vary for c in self.comparisons) >= _CONFIRMATIONS
        for call, comparison in enumerate(self.comparisons):
            for found in comparison.differences:
                if has_seen_enough:
                    if found.repeats >= _CONFIRMATIONS:
                        yield call, found, True
                elif found.repeats or further <= _CONFIRMATIONS:
                    yield call, found, is_steady and found.repeats == further

    @property
    def is_open(self) -> bool:
        suspects = [(found.is_private, is_confirmed) for _, found, is_confirmed in self.suspects()]
        # A difference in private state matters only where there is no other.
        weightiest = [is_confirmed for private, is_confirmed in suspects if not private]
        return bool(suspects) and not any(weightiest or [each for _, each in suspects])


def _load(file: str) -> Answer:
    if file:
        return Answer.from_bytes(Path(file).read_bytes())
    return Answer([Node(attributes={RESULT: Node(unread="no call was made")}, unread="no call")])


class _Finding(NamedTuple):
    outcome: Outcome
    # Benchmarks with the same sentence are told together, with the first one's detail.
    sentence: str = ""
    detail: str = ""
    is_excused: bool = False


_NO_BASE = "The answers of {tests} were not compared, as no base runs under one sample."
_BASE_FAILS = "The answers of {tests} were not compared. {detail} Mend that, or set `answer=False`."
_BLANK = (
    "There is no answer to compare in {tests}: the call returns None, and prints, writes and "
    "changes nothing. Have it return its result."
)
_IN_PART = "The answers of {tests} were compared only in part ({detail})."
_UNREAD = (
    "The answers of {tests} could not be compared whole ({detail}). Give the benchmark "
    f"{_MARKER} with a function that picks what counts of the result, or `answer=False`."
)
_UNREAD_OF_COMMAND = (
    "The output of {tests} could not be compared whole ({detail}). Give it a smaller input, or set "
    "autoresearch_answers."
)
_INPUTS_UNREAD = "Not all the inputs of {tests} were compared ({detail})."
_PRIVATE = (
    "The result of {tests} holds an object that shows nothing of itself, and its private state "
    "differs from the base's ({detail}). If that is no fault, give the benchmark "
    f"{_MARKER} with a function that picks what counts."
)
_UNSTABLE = "Left out of the answers of {tests}: what differs from run to run, such as {detail}."


def _findings(
    job: Job, plan: Plan, pairs: Mapping[str, Pair], prober: _Prober
) -> dict[str, _Finding]:
    """Go on until each difference is dropped, or the base repeats itself where there is one."""
    inquiries, left = {test: _Inquiry([]) for test in pairs}, pairs
    while left:
        for test, pair in left.items():
            inquiries[test].pairs.append(pair)
            inquiries[test].update(job.rules.settings.tolerance)
        if not (tests := [test for test in left if inquiries[test].is_open]):
            break
        if left is pairs:
            prober.progress("confirming a difference in the answers")
        left = prober.pairs(tests)
    is_last = prober.probe == Probe.WHOLE_ANSWERS
    found = {test: _finding(test, each, plan.first, is_last) for test, each in inquiries.items()}
    seeks_gain = isinstance(job, ComparisonJob) and policy.seeks_gain(job)
    for test, timing in plan.first.timings.items():
        is_whole = test in found and found[test].outcome == Outcome.PASSED
        if is_whole and (names := _put_off(inquiries[test], timing, seeks_gain)):
            plan.put_off[test] = names
    return found


def _finding(test: str, inquiry: _Inquiry, first: Sample, is_last: bool) -> _Finding:
    base = first.observations[test][0]
    confirmed = [(call, found) for call, found, is_confirmed in inquiry.suspects() if is_confirmed]
    for call, found in confirmed:
        if not found.is_private:
            when = " on a repeated call" if call else ""
            sentence = f"{short(test)} answers otherwise than the base{when}: {found.text}."
            return _Finding(Outcome.FAILED, "{detail}", f"{sentence} {_remedy(test, found)}")
    unread = {root: why for each in inquiry.comparisons[::-1] for root, why in each.unread.items()}
    why = unread.get(RESULT) or next(iter(unread.values()), "")
    if confirmed:
        return _Finding(Outcome.NOT_DONE, _PRIVATE, confirmed[0][1].text)
    if why and not is_last:
        return _Finding(Outcome.NOT_DONE, _IN_PART, why)
    if why and base.has_key and RESULT not in unread:
        return _Finding(Outcome.NOT_DONE, _INPUTS_UNREAD, why, is_excused=True)
    if why:
        return _Finding(Outcome.NOT_DONE, _UNREAD_OF_COMMAND if is_command(test) else _UNREAD, why)
    if base.is_blank:
        return _Finding(Outcome.NOT_DONE, _BLANK, is_excused=True)
    for each in inquiry.comparisons:
        if each.unstable:
            return _Finding(Outcome.PASSED, _UNSTABLE, each.unstable)
    return _Finding(Outcome.PASSED)


def _put_off(inquiry: _Inquiry, timing: Timing, seeks_gain: bool) -> list[str]:
    """The properties that were attributes, or that one rough look shows to do more now."""
    old, new = (side.property_seconds for side in inquiry.pairs[0])
    moved = abs(timing.typical[0] - timing.typical[-1])

    def has_grown(name: str) -> bool:
        added = new.get(name, 0) - old[name] - moved / 10
        # Timing it for nothing does no harm, unless it is long enough to drown a gain.
        is_harmless = not seeks_gain or old[name] < 10 * moved
        return added > 2 * old[name] or (is_harmless and added > old[name] / 2 + _NOISE_OF_A_LOOK)

    grown = set(filter(has_grown, old))
    return sorted(grown.union(*(each.newly_computed for each in inquiry.comparisons)))


def _remedy(test: str, difference: Difference) -> str:
    if tolerance := as_setting(difference.tolerance):
        return f"If that is close enough, autoresearch_tolerance = {tolerance} allows it."
    if is_command(test):
        return "If that is no fault, set autoresearch_answers."
    return (
        f"If that is no fault, give the benchmark {_MARKER} or `answer=False`, or set "
        "autoresearch_answers."
    )


def _results(job: Job, plan: Plan, findings: Mapping[str, _Finding]) -> list[CheckResult]:
    groups: dict[tuple[Outcome, str, bool], list[str]] = defaultdict(list)
    for test, found in findings.items():
        may_differ = found.outcome != Outcome.PASSED and not _must_be_same(job, plan, test)
        groups[found.outcome, found.sentence, found.is_excused or may_differ].append(test)
    results = []
    for (outcome, sentence, waived), tests in groups.items():
        # A difference is told for each benchmark.
        for told in [[test] for test in tests] if outcome == Outcome.FAILED else [tests]:
            evidence = sentence.format(tests=some(told), detail=findings[told[0]].detail)
            results.append(CheckResult(Check.ANSWERS, outcome, evidence, told, waived))
    return results


def _must_be_same(job: Job, plan: Plan, test: str) -> bool:
    settings = job.rules.settings
    if settings.answers:
        return settings.answers == Answers.SAME
    # A guard on what the test reports is the user's own account of how right it has to be.
    guarded = {guard.metric for guard in settings.guards} - {TIME, MEMORY}
    is_guarded = any(test in plan.first.values.get(metric, ()) for metric in guarded)
    return settings.metric in (TIME, MEMORY) and not is_guarded
