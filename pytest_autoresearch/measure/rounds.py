"""Run tests once on every side: side by side, or where they collide, one side after the other."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import Occasion, Pair, TestRun, open_pair
from pytest_autoresearch.measure.turns import Pace, any_cpu
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import Timing
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import short
from pytest_autoresearch.worker.protocol import Audit, Outcome, Start

_REASONS = {Outcome.WRONG: Reason.TESTS, Outcome.FAILED: Reason.ERROR}
# With no twin to share the machine's mood, a side is timed for longer.
_SECONDS_APART = 0.05


@dataclass
class Round:
    """Each list has an item for each side."""

    runs: dict[str, TestRun] = field(default_factory=dict)
    audits: list[Audit] = field(default_factory=list)
    setup_seconds: list[float] = field(default_factory=list)

    def add(self, other: "Round") -> None:
        self.runs |= other.runs
        if not self.audits:
            self.audits, self.setup_seconds = other.audits, other.setup_seconds
        elif len(other.audits) == len(self.audits):
            audits = zip(self.audits, other.audits, strict=True)
            self.audits = [replace(own, loaded=own.loaded + more.loaded) for own, more in audits]
            self.setup_seconds = [
                sum(s) for s in zip(self.setup_seconds, other.setup_seconds, strict=True)
            ]


class Rounds:
    def __init__(self, launcher: Launcher, sides: Sequence[Tree], is_exclusive: bool) -> None:
        self._launcher, self.sides = launcher, sides
        # Whether even collecting has to be done apart, and which tests have to.
        self.is_exclusive = is_exclusive and len(sides) > 1
        self.exclusive: set[str] = set()
        # By test, the digest of its parameters.
        self.cases: dict[str, str] = {}
        self.paces: dict[str, Pace] = {}

    def run(
        self,
        starts: Mapping[str, Start],
        occasion: Occasion,
        stretches: Mapping[str, float] | None = None,
    ) -> Round:
        """A test that fails is a Failure."""
        apart = {t: s for t, s in starts.items() if self.is_exclusive or t in self.exclusive}
        together = {test: start for test, start in starts.items() if test not in apart}
        found = Round()
        if together or not (apart or self.is_exclusive):
            with open_pair(self._launcher, self.sides, Selection.of(together), occasion) as pair:
                found = self.in_pair(pair, together, stretches or {}, any_cpu())
        if apart or self.is_exclusive:
            found.add(self.apart(apart, occasion, stretches or {}))
        return found

    def in_pair(
        self,
        pair: Pair,
        starts: Mapping[str, Start],
        stretches: Mapping[str, float],
        cpu: int | None,
        excused: Collection[str] = (),
    ) -> Round:
        runs = dict(self._each(pair, starts, stretches, cpu, excused))
        return Round(runs, pair.finish(), pair.setup_seconds)

    def apart(
        self,
        starts: Mapping[str, Start],
        occasion: Occasion,
        stretches: Mapping[str, float],
        excused: Collection[str] = (),
    ) -> Round:
        by_side, cpu = {}, any_cpu()
        longer = {test: max(stretches.get(test, 0.0), _SECONDS_APART) for test in starts}
        for side in random.sample(self.sides, len(self.sides)):
            self._launcher.await_quiet()
            with open_pair(self._launcher, [side], Selection.of(starts), occasion) as alone:
                by_side[side.name] = self.in_pair(alone, starts, longer, cpu, excused)
        parts = [by_side[side.name] for side in self.sides]
        return Round(
            {test: _joined([part.runs[test] for part in parts]) for test in starts},
            [audit for part in parts for audit in part.audits],
            [part.setup_seconds[0] for part in parts],
        )

    def _each(
        self,
        pair: Pair,
        starts: Mapping[str, Start],
        stretches: Mapping[str, float],
        cpu: int | None,
        excused: Collection[str],
    ) -> Iterator[tuple[str, TestRun]]:
        pair.require({test: self.cases.get(test, "") for test in starts})
        for test, following in zip(starts, [*starts, None][1:], strict=False):
            start = replace(starts[test], test=test, following=following)
            run = pair.run(start, self.paces.get(test), stretches.get(test, 0.0), cpu)
            require_passed(test, run, [worker.side for worker in pair.workers], excused)
            yield test, run


def require_passed(
    test: str, run: TestRun, sides: Sequence[Tree], excused: Collection[str]
) -> None:
    for side, reply in zip(sides, run.replies, strict=True):
        if reply.outcome in _REASONS and side.name not in excused:
            message = f"The {side.name} failed in {short(test)}."
            raise Failure(_REASONS[reply.outcome], message, reply.output, side.name)


def _joined(runs: Sequence[TestRun]) -> TestRun:
    replies = [run.replies[0] for run in runs]
    first, last = runs[0], runs[-1]
    if not (first.timing and last.timing and first.pace and last.pace):
        return TestRun(replies)
    timings = [run.timing for run in runs if run.timing]
    timing = Timing(
        typical=tuple(each.typical[0] for each in timings),
        mean=tuple(each.mean[0] for each in timings),
        first=tuple(each.first[0] for each in timings),
        repeated=all(each.repeated for each in timings),
    )
    return TestRun(replies, timing, first.pace.joined(last.pace))
