"""Run tests once on every side: side by side, or where they collide, one side after the other."""

import math
import random
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from pytest_autoresearch.measure import lanes
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import Pair, PairSetup, TestRun, open_pair
from pytest_autoresearch.measure.turns import ROUNDS, Effort, Pace
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import OutOfTime, Timing
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import short
from pytest_autoresearch.worker.protocol import Audit, Outcome, Start

_REASONS = {Outcome.WRONG: Reason.TESTS, Outcome.FAILED: Reason.ERROR}
# With no twin to share the machine's mood, a side is timed for longer.
_SECONDS_APART = 0.05
# One process hands out all turns, and could not keep more pairs busy.
MOST_LANES = 8
# A shard has to take this many times as long as its workers' start.
_WORTH_A_START = 2
# In a large suite the score averages the noise out, and what stays open is soon few.
_ROUNDS_IN_ALL, _FEWEST_ROUNDS = 400, 5
# In a small one, further rounds reduce the noise for less than further pairs would.
_ROUNDS_WORTH_A_START, _MOST_ROUNDS = 192, 64
# For a `min_effect` of 1%. A smaller one gets up to so many times the rounds.
_PRECISION, _MOST_FINENESS = 0.004, 4


class GateFailed(Exception):
    """The gate that ran beside the pairs is red, so they are given up."""


@dataclass
class Round:
    """Each list has an item for each side."""

    runs: dict[str, TestRun] = field(default_factory=dict)
    audits: list[Audit] = field(default_factory=list)
    setup_seconds: list[float] = field(default_factory=list)
    # Of that, what imports took. They count once, however many workers had to pay them.
    import_seconds: list[float] = field(default_factory=list)

    def add(self, other: "Round") -> None:
        self.runs |= other.runs
        if not self.audits:
            self.audits, self.setup_seconds = other.audits, other.setup_seconds
            self.import_seconds = other.import_seconds
        elif len(other.audits) == len(self.audits):
            audits = zip(self.audits, other.audits, strict=True)
            self.audits = [
                replace(own, loaded=own.loaded + more.loaded, packages=own.packages + more.packages)
                for own, more in audits
            ]
            seconds = zip(
                self.setup_seconds, other.setup_seconds, other.import_seconds, strict=True
            )
            self.setup_seconds = [own + more - imports for own, more, imports in seconds]


@dataclass(frozen=True)
class Order:
    """What one fresh pair is to run."""

    starts: Mapping[str, Start]
    pair_setup: PairSetup
    stretches: Mapping[str, float] = field(default_factory=dict)

    def only(self, tests: Collection[str]) -> "Order":
        return replace(self, starts={test: s for test, s in self.starts.items() if test in tests})


class Rounds:
    def __init__(self, launcher: Launcher, sides: Sequence[Tree], settings: Settings) -> None:
        self._launcher, self.sides = launcher, sides
        # Whether even collecting has to be done apart, and which tests have to.
        self.is_exclusive = settings.exclusive and len(sides) > 1
        self.exclusive: set[str] = set()
        # By test that several pairs may run at once, about what it takes in one.
        self.self_contained: dict[str, float] = {}
        self.lanes = min(len(launcher.leases.cpus) or 1, settings.cpus or MOST_LANES)
        self.start_seconds = 0.0
        least = settings.min_effect.value if settings.min_effect.relative else 0.01
        self._fineness = min(max(0.01 / (least or 0.001), 1), _MOST_FINENESS)
        # By test, the digest of its parameters.
        self.cases: dict[str, str] = {}
        self.paces: dict[str, Pace] = {}
        self.deadline = math.inf
        self.began = time.time_ns()

    def run(self, orders: Sequence[Order]) -> list[Round]:
        """A test that fails is a Failure."""
        found = [Round() for _ in orders]
        if self.lanes > 1 and not self.is_exclusive:
            try:
                found = self._in_lanes([order.only(self._side_by_side(order)) for order in orders])
            except Failure as failure:
                if failure.reason == Reason.TIMEOUT:
                    raise
                self.lanes = 1  # If that was not the cause, it will fail again.
        for order, so_far in zip(orders, found, strict=True):
            rest = order.only(order.starts.keys() - so_far.runs.keys())
            if rest.starts or not so_far.runs:
                with _with_seed(order):
                    so_far.add(self._alone(rest))
        return found

    def _side_by_side(self, order: Order) -> set[str]:
        waiting = {test for test, pace in self.paces.items() if pace.waits}
        return (order.starts.keys() & self.self_contained.keys()) - waiting - self.exclusive

    def shards(self, order: Order, count: int) -> list[Order]:
        """At most `count` of about equal length, as far as that is worth starting more workers."""
        costs = {
            test: self.self_contained[test] + 2 * (order.stretches.get(test, 0.0) + start.seconds)
            for test, start in order.starts.items()
        }
        worth = int(sum(costs.values()) / (_WORTH_A_START * self.start_seconds or math.inf))
        shards: list[set[str]] = [set() for _ in range(max(1, min(count, len(costs), worth)))]
        totals = [0.0] * len(shards)
        for test in sorted(costs, key=costs.__getitem__, reverse=True):
            lightest = totals.index(min(totals))
            shards[lightest].add(test)
            totals[lightest] += costs[test]
        return [order.only(tests) for tests in shards if tests]

    def _in_lanes(self, orders: Sequence[Order]) -> list[Round]:
        count = math.ceil(self.lanes / len(orders))
        parts = [
            (n, shard) for n, order in enumerate(orders) for shard in self.shards(order, count)
        ]
        found = [Round() for _ in orders]
        if len(parts) > 1:
            tasks = [partial(self.in_new_pair, shard, len(orders[n].starts)) for n, shard in parts]
            for (n, _), part in zip(parts, lanes.run(self._launcher, tasks), strict=True):
                found[n].add(part)
        return found

    def _alone(self, order: Order) -> Round:
        apart = order.only(order.starts if self.is_exclusive else self.exclusive)
        together, found = order.only(order.starts.keys() - apart.starts.keys()), Round()
        if together.starts or not (apart.starts or self.is_exclusive):
            with self._launcher.leases.take(1) as cpus:
                found = self.in_new_pair(together, len(order.starts), 0, next(iter(cpus), None))
        if apart.starts or self.is_exclusive:
            found.add(self.apart(apart))
        return found

    def in_new_pair(
        self, order: Order, size: int, lane: int, cpu: int | None, excused: Collection[str] = ()
    ) -> Round:
        selection, pair_setup = Selection.of(order.starts), replace(order.pair_setup, lane=lane)
        with open_pair(self._launcher, self.sides, selection, pair_setup) as pair:
            return self.in_pair(pair, order, size, cpu, excused)

    def in_pair(
        self, pair: Pair, order: Order, size: int, cpu: int | None, excused: Collection[str] = ()
    ) -> Round:
        """`size` is the number of benchmarks in the whole of which this order may be a shard."""
        pair.require({test: self.cases.get(test, "") for test in order.starts})
        rounds = max(_FEWEST_ROUNDS, min(ROUNDS, _ROUNDS_IN_ALL // (size or 1)))
        worthwhile = min(_ROUNDS_WORTH_A_START / (size or 1), _MOST_ROUNDS)
        rounds = round(max(rounds, worthwhile) * self._fineness)
        # The score averages the benchmarks' errors.
        precision = _PRECISION / self._fineness * min(math.sqrt(size or 1), 2)
        sides, runs = [worker.side for worker in pair.workers], dict[str, TestRun]()
        for test, following in zip(order.starts, [*order.starts, None][1:], strict=False):
            if runs and self._launcher.clock() > self.deadline:
                raise OutOfTime
            if (gate := self._launcher.neighbour) and gate.has_failed():
                raise GateFailed
            start = replace(order.starts[test], test=test, following=following)
            effort = Effort(cpu, rounds, order.stretches.get(test, 0.0), start.seconds, precision)
            runs[test] = pair.run(start, self.paces.get(test), effort)
            require_passed(test, runs[test], sides, excused)
        return Round(runs, pair.finish(), pair.setup_seconds, pair.import_seconds)

    def apart(self, order: Order, excused: Collection[str] = ()) -> Round:
        by_side, selection = {}, Selection.of(order.starts)
        longer = {t: max(order.stretches.get(t, 0.0), _SECONDS_APART) for t in order.starts}
        order = replace(order, stretches=longer)
        with self._launcher.leases.take(1) as cpus:
            for side in random.sample(self.sides, len(self.sides)):
                self._launcher.await_quiet()
                with open_pair(self._launcher, [side], selection, order.pair_setup) as alone:
                    by_side[side.name] = self.in_pair(
                        alone, order, 1, next(iter(cpus), None), excused
                    )
        parts = [by_side[side.name] for side in self.sides]
        return Round(
            {test: _joined([part.runs[test] for part in parts]) for test in order.starts},
            [audit for part in parts for audit in part.audits],
            [part.setup_seconds[0] for part in parts],
            [part.import_seconds[0] for part in parts],
        )


@contextmanager
def _with_seed(order: Order) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        failure.seed = order.pair_setup.seed
        raise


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
        by_wall=any(each.by_wall for each in timings),
    )
    return TestRun(replies, timing, first.pace.joined(last.pace), first.seconds + last.seconds)
