"""Time one benchmark in workers that have stopped inside the same `benchmark(...)` call.

Every side makes the same calls in the same order. How they share the machine depends on the call:

- short and CPU-bound: in turns, on one CPU, so that both meet the same clock speed;
- long and CPU-bound: at once on one CPU, by CPU time, so that the kernel does the interleaving;
- waiting, or using several cores: in turns, on all CPUs, by the wall clock.
"""

import math
import os
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from pytest_autoresearch.measure.launcher import Worker
from pytest_autoresearch.model.samples import Timing
from pytest_autoresearch.worker.parent import can_pin
from pytest_autoresearch.worker.protocol import Batch, MakeCalls, Message, Pin, Ready

BATCH_SECONDS = 0.0004
ROUNDS = 16
LONG_CALL_SECONDS = 0.008
# What one side spends in the rounds of one pair, where 16 rounds would take longer.
SIDE_SECONDS = 0.016
# By the wall clock most noise is within a pair, where more rounds cost less than more pairs.
MORE_ROUNDS_IF_WAITING = 4
SINGLE_CALL_SECONDS = 0.05
WARMUP_SECONDS = 0.1
# A stretch is long enough to meet a cost that comes once in this many calls.
STRETCH_CALLS = 210
STRETCH_SECONDS = 0.05
_SHORTEST = 1e-9
_FEWEST_SHORT_ROUNDS = 5
_ROUNDS_BETWEEN_LOOKS = 6
# From the median deviation of normal noise to the standard error of a median.
_ERROR_PER_DEVIATION = 1.86
_SHARE_OF_A_CHANGE = 1 / 15
# For some rounds on end, where its threads happen to run can make a side twice as fast.
_BEYOND_LUCK_BY_WALL = math.log(3)


class LeftEarly(Exception):
    """A worker's test ended in the middle of its benchmark."""

    def __init__(self, replies: dict[Worker, Message]) -> None:
        self.replies = replies


@dataclass(frozen=True)
class Pace:
    """What the first pair found out about a benchmark, for the later ones."""

    seconds: float  # Of one call on the slower side.
    waits: bool
    # A long first call that takes as long as a repeat is itself the measurement.
    needs_repeats: bool = True
    # What pytest takes around each call.
    outside: float = 0.0

    def joined(self, other: "Pace") -> "Pace":
        """For two sides that were timed apart."""
        return Pace(
            max(self.seconds, other.seconds),
            self.waits or other.waits,
            self.needs_repeats or other.needs_repeats,
            max(self.outside, other.outside),
        )


@dataclass(frozen=True)
class Effort:
    """How one benchmark is to be timed in one pair."""

    cpu: int | None
    rounds: int = ROUNDS
    # Go on for up to this long a side, to meet rare slow calls.
    stretch_seconds: float = 0.0
    # Go on for about this long a side in any case, for a profile's samples.
    least_seconds: float = 0.0
    # Stop early once the ratio's standard error is below this.
    precision: float = 0.0


def _outside(batches: Sequence[Batch], calls: int) -> float:
    return max(batch.outside for batch in batches) / calls


class Turns:
    def __init__(
        self,
        workers: Sequence[Worker],
        offer: Ready,
        await_quiet: Callable[[], None],
        effort: Effort,
    ) -> None:
        self._workers, self._effort = workers, effort
        self._order = random.sample(workers, len(workers))
        self._await_quiet = await_quiet
        self._offer = offer
        self._calls_left: float = offer.most_calls or math.inf
        self._by_wall = not can_pin()
        is_free = can_pin() and sys.platform == "linux"
        self._cpus = sorted(os.sched_getaffinity(0)) if is_free else []

    def time(self, pace: Pace | None) -> tuple[Timing, Pace]:
        if pace is None:
            # With all CPUs to hand, as a call that could use them must have.
            first = self._round(1)
            pace, last = self._calibrate(first)
            with self._placed(pace):
                return self._measure(pace, first, last)
        with self._placed(pace):
            first = self._round(1, self._at_once(pace))
            return self._measure(pace, first, (1, first))

    def _calibrate(self, first: list[Batch]) -> tuple[Pace, tuple[int, list[Batch]]]:
        calls, batches = 1, first
        seconds = self._slowest(first)
        waits = any(batch.waited for batch in first)
        # A cold first call says little, unless it is long. Spare most of a pedantic's calls.
        while (waits or seconds < 10 * LONG_CALL_SECONDS) and self._calls_left > 4 * calls:
            batches = self._round(calls)
            seconds = self._slowest(batches) / calls
            waits = any(batch.waited for batch in batches)
            if (
                seconds + _outside(batches, calls)
            ) * calls >= BATCH_SECONDS / 4 or self._calls_left <= 32 * calls:
                break
            calls *= 8
        return Pace(seconds, waits, outside=_outside(batches, calls)), (calls, batches)

    def _measure(
        self, pace: Pace, first: list[Batch], last: tuple[int, list[Batch]]
    ) -> tuple[Timing, Pace]:
        at_once, stretch_seconds = self._at_once(pace), self._effort.stretch_seconds
        turn_seconds = pace.seconds + pace.outside
        calls = max(1, round(BATCH_SECONDS / turn_seconds))
        warmup = min(self._offer.wanted_warmup, WARMUP_SECONDS / pace.seconds)
        if turn_seconds < LONG_CALL_SECONDS:
            warmup = max(warmup, min(2 * calls, self._calls_left // 8))
        warmup = int(min(max(warmup, self._offer.exact_warmup - 1), self._calls_left - 1))
        if warmup > 0:
            self._round(warmup, at_once)

        calls = max(1, int(min(calls, self._calls_left / ROUNDS)))
        batch_seconds = calls * turn_seconds
        most = self._effort.rounds
        if pace.waits:
            most = max(most, min(most, ROUNDS) * MORE_ROUNDS_IF_WAITING)
        count = min(most, math.ceil(SIDE_SECONDS * most / ROUNDS / batch_seconds))
        if pace.outside:
            count = max(count, min(_FEWEST_SHORT_ROUNDS, math.ceil(SIDE_SECONDS / pace.seconds)))
        if stretch_seconds:
            wanted = max(STRETCH_SECONDS, STRETCH_CALLS * pace.seconds)
            count = max(count, math.ceil(min(wanted, stretch_seconds) / batch_seconds))
        if not pace.needs_repeats and stretch_seconds < pace.seconds * 2:
            count = 0
        count = max(count, math.ceil(self._effort.least_seconds / batch_seconds))
        count = int(min(count, self._calls_left / calls))
        rounds = list[list[Batch]]()
        may_stop = not (stretch_seconds or self._effort.least_seconds)
        while len(rounds) < count and not (may_stop and self._is_precise(rounds)):
            rounds.append(self._round(calls, at_once))
        if not rounds:
            calls, rounds = last[0], [last[1]]

        sides = list(zip(*rounds, strict=True))
        costs = [[self._cost(batch) / calls for batch in side] for side in sides]
        level = median(costs[0])
        ratios = [
            math.exp(median(math.log(new / old) for old, new in zip(costs[0], side, strict=True)))
            for side in costs
        ]
        waits = any(sum(batch.waited for batch in side) > len(side) / 2 for side in sides)
        firsts = tuple(map(self._cost, first))
        alike = all(
            abs(cold / median(side) - 1) < 0.25 for cold, side in zip(firsts, costs, strict=True)
        )
        timing = Timing(
            typical=tuple(level * ratio for ratio in ratios),
            mean=tuple(sum(side) / len(side) for side in costs),
            first=firsts,
            repeated=count > 0,
            by_wall=self._by_wall,
        )
        needs_repeats = not alike or level < SINGLE_CALL_SECONDS
        return timing, Pace(level * max(ratios), waits, needs_repeats, _outside(rounds[-1], calls))

    def _is_precise(self, rounds: list[list[Batch]]) -> bool:
        """Whether the median ratio is known well enough, for its size or for the least effect."""
        if len(rounds) < _ROUNDS_BETWEEN_LOOKS or len(rounds) % _ROUNDS_BETWEEN_LOOKS:
            return False
        if len(self._workers) == 1:
            return len(rounds) >= ROUNDS
        ratios = [math.log(self._cost(new) / self._cost(old)) for old, new in rounds]
        middle = median(ratios)
        deviation = median(abs(ratio - middle) for ratio in ratios)
        error = _ERROR_PER_DEVIATION * deviation / math.sqrt(len(rounds))
        is_fine = len(rounds) > _ROUNDS_BETWEEN_LOOKS and error < self._effort.precision
        is_plain = abs(middle) > _BEYOND_LUCK_BY_WALL or not self._by_wall
        return is_fine or (is_plain and error < abs(middle) * _SHARE_OF_A_CHANGE)

    def _at_once(self, pace: Pace) -> bool:
        return pace.seconds >= LONG_CALL_SECONDS and not self._by_wall

    @contextmanager
    def _placed(self, pace: Pace) -> Iterator[None]:
        self._by_wall = self._by_wall or pace.waits
        cpu = self._effort.cpu
        if self._by_wall or cpu is None or sys.platform != "linux":
            self._await_quiet()
            yield
            return
        cpus = os.sched_getaffinity(0)
        for worker in self._workers:
            worker.send(Pin(cpu))
        # From the same CPU, handing over the turn does not have to wake a sleeping one.
        os.sched_setaffinity(0, {cpu})
        try:
            yield
        finally:
            os.sched_setaffinity(0, cpus)

    def _round(self, calls: int, at_once: bool = False) -> list[Batch]:
        self._calls_left -= calls
        replies: dict[Worker, Message] = {}
        # Threads stay where they once ran, and one side would keep the better places.
        from_cpu = random.choice(self._cpus) if self._by_wall and self._cpus else None
        if self._by_wall:  # The side that goes first meets the scheduler in another state.
            random.shuffle(self._order)
        for group in [self._order] if at_once else [[worker] for worker in self._order]:
            for worker in group:
                worker.send(MakeCalls(calls, from_cpu))
            replies |= {worker: worker.receive() for worker in group}
        if ended := {worker: r for worker, r in replies.items() if not isinstance(r, Batch)}:
            raise LeftEarly(ended)
        return [reply for reply in map(replies.get, self._workers) if isinstance(reply, Batch)]

    def _cost(self, batch: Batch) -> float:
        """For a call that never waits, CPU time is wall time less what the neighbours took."""
        return max(batch.wall if self._by_wall or batch.waited else batch.cpu, _SHORTEST)

    def _slowest(self, batches: Sequence[Batch]) -> float:
        return max(map(self._cost, batches))
