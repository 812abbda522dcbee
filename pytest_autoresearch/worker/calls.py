"""Time batches of the call that is to be benchmarked."""

import functools
import gc
import inspect
import itertools
import os
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from pytest_autoresearch.worker import unfinished
from pytest_autoresearch.worker.awaiting import is_unfinished, outcome_of, run_to_end
from pytest_autoresearch.worker.protocol import Batch
from pytest_autoresearch.worker.unfinished import Work

T = TypeVar("T")
# Looking for work left undone may take this share of the time that the calls take.
_SHARE_FOR_LOOKS = 0.1
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Usage = Callable[[], tuple[float, float, int]]


def _usage_reader() -> Usage:
    if sys.platform != "linux":
        # Without a count of waits, every batch must be taken to have waited.
        switches = itertools.count()
        return lambda: (0.0, 0.0, next(switches))
    from resource import RUSAGE_THREAD, getrusage

    clocks = (time.thread_time, time.process_time, getrusage)
    return lambda: (clocks[0](), clocks[1](), clocks[2](RUSAGE_THREAD).ru_nvcsw)


# Bound before the project is imported, and inside a tuple, where tools that patch the clock in
# every module's globals do not look.
_INSTRUMENTS = (time.perf_counter, _usage_reader())


def queue_clock() -> Callable[[], float]:
    """The seconds that this thread has waited for a CPU, or 0 where the system does not tell."""
    read = getattr(os, "pread", None)
    try:
        statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError:
        return lambda: 0.0
    return lambda: int(read(statistics, 100, 0).split()[1]) / 1e9 if read else 0.0


def work_clock() -> Callable[[], float]:
    """Wall time less what this thread has waited for a CPU."""
    clock, queued = _INSTRUMENTS[0], queue_clock()
    return lambda: clock() - queued()


class Observer(Protocol):
    @property
    def wants_single_call(self) -> bool: ...

    def around(
        self, call: "Call", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AbstractContextManager[None]: ...


def now() -> float:
    return _INSTRUMENTS[0]()


def _batch(wall: float, before: tuple[float, float, int], after: tuple[float, float, int]) -> Batch:
    cpu, others = after[0] - before[0], after[1] - before[1] - (after[0] - before[0])
    # The CPU clock is read outside the wall clock, so on its own it counts the readings too.
    return Batch(wall, min(cpu, wall), after[2] != before[2] or others > cpu / 10 + 2e-5)


_NOTHING = Batch(0.0, 0.0, waited=False)


def timed(work: Callable[[], object]) -> Batch:
    clock, usage = _INSTRUMENTS
    before, start = usage(), clock()
    work()
    return _batch(clock() - start, before, usage())


def _sum(one: Batch, other: Batch) -> Batch:
    return Batch(one.wall + other.wall, one.cpu + other.cpu, one.waited or other.waited)


class Call:
    """What a test asked to have benchmarked."""

    def __init__(
        self,
        target: Callable[..., Any],
        arguments: Arguments | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
    ) -> None:
        self.target = target
        self._arguments = arguments or ((), {})
        self._setup = setup
        self._teardown = teardown
        self.takes_single_turns = bool(setup or teardown)
        self.may_be_blank = True
        self.fixture: Any = None
        self.pauses_gc = False
        # A pedantic benchmark may not bear more calls than it asked for.
        self.most_calls: int | None = None
        self.exact_warmup = 0
        self.wanted_warmup = 0
        self.is_async = inspect.iscoroutinefunction(target)
        self.result: Any = None
        # Whether the work that it leaves undone is part of it, and what there is of that.
        self.finishes = False
        self._work, self.was_cut = Work(0), False
        # What is not waited for, since it did not end; and the type and time of the last looks.
        self._given_up = Work(0)
        self._last_kind: type | None = None
        self._seconds_for_looks = 0.0
        # An observer looks at the result before it is drained. What that took is added afterwards.
        self._is_observed, self._added = False, _NOTHING
        self._device_waits: list[Callable[[], object]] = []
        self.observer: Observer | None = None
        # A profiler, for the batches that come after so many calls.
        self.recorder: AbstractContextManager[None] | None = None
        self.unrecorded_calls = self.recorded_calls = 0
        # What the first call's own `setup` took.
        self.setup_seconds: float | None = None
        self.calls_made = 0
        # For each batch: the calls made before it, and the seconds that one took.
        self.history: list[tuple[int, float]] = []

    def once(self, around: Callable[[Callable[[], None]], T]) -> T:
        """Hand one call to `around`, with its setup and teardown outside."""

        def action(args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
            def call() -> None:
                self.result = self.target(*args, **kwargs)
                if is_unfinished(self.result):
                    self.is_async, self.result = True, run_to_end(outcome_of(self.result))
                # Our own look is none of the call's steps, which may be being counted.
                tracer = sys.gettrace()
                sys.settrace(None)
                self._look_for_work()
                sys.settrace(tracer)
                if self._leaves_work:
                    self._finish(drains=True)

            return around(call)

        self.calls_made += 1
        return self._turn(action)

    def result_for_test(self) -> Any:
        """Where its iterators are drained, that of one more call."""
        if Work.ITERATORS in self._work and not self._is_replayed:
            self.finishes, self.observer = False, None
            self.once(lambda call: call())
        return self.result

    def drain_after_the_look(self) -> None:
        """For the observer, once it has seen the result."""
        if self._is_observed and Work.ITERATORS in self._work and self.finishes:
            self.add(timed(self._drain))

    def add(self, work: Batch) -> None:
        """For the observer: this counts as part of the call that it has just seen."""
        self._added = _sum(self._added, work)

    def batch(self, calls: int) -> Batch:
        wall, cpu, waited, left = 0.0, 0.0, False, calls
        is_recorded = self.recorder is not None and self.calls_made >= self.unrecorded_calls
        make = self._record if is_recorded else self._time
        while left:
            is_watched = self.observer and self.observer.wants_single_call
            loops = 1 if self.takes_single_turns or is_watched else left
            self._is_observed = bool(is_watched)
            part = _sum(self._turn(functools.partial(make, loops)), self._added)
            self._is_observed, self._added = False, _NOTHING
            wall, cpu, waited = wall + part.wall, cpu + part.cpu, waited or part.waited
            left -= loops
        if not is_recorded:
            self.history.append((self.calls_made, (wall if waited else cpu) / calls))
        self.calls_made += calls
        return Batch(wall, cpu, waited)

    def _turn(self, action: Callable[[tuple[Any, ...], dict[str, Any]], T]) -> T:
        began = now()
        args, kwargs = self._prepare()
        if self.setup_seconds is None:
            self.setup_seconds = now() - began
        with self._observed(args, kwargs):
            found = action(args, kwargs)
        if self._teardown:
            self._teardown(*args, **kwargs)
        return found

    def _observed(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AbstractContextManager[None]:
        if self.observer and self.observer.wants_single_call:
            return self.observer.around(self, args, kwargs)
        return nullcontext()

    def _prepare(self) -> Arguments:
        if not (self._setup and (fresh := self._setup())):
            return self._arguments
        if any(self._arguments):
            raise TypeError("pedantic got arguments both from `setup` and as `args` or `kwargs`")
        args, kwargs = fresh
        return args, kwargs

    def _record(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        self.recorded_calls += loops
        with self.recorder or nullcontext():
            return self._time(loops, args, kwargs)

    def _time(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        self.result = None
        pause_gc = self.pauses_gc and gc.isenabled()
        if pause_gc:
            gc.disable()
        try:
            for wait in self._device_waits:
                wait()  # For what the set-up has queued.
            batch = self._with_work_left(self._time_calls(loops, args, kwargs))
            return replace(batch, waited=True) if self._device_waits else batch
        finally:
            if pause_gc:
                gc.enable()

    def _time_calls(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        if self.is_async:
            target = functools.partial(self.target, *args, **kwargs)
            return run_to_end(self._time_awaited(loops, target))
        batch = (self._time_finished if self._leaves_work else self._time_plain)(
            loops, args, kwargs
        )
        if is_unfinished(coroutine := self.result):
            # A lambda around an `async def` shows what it is only in its first call.
            self.is_async = True
            return run_to_end(self._time_awaited(1, lambda: coroutine))
        return batch

    @property
    def _leaves_work(self) -> bool:
        return self.finishes and bool(self._work or self._device_waits)

    def _look_for_work(self) -> bool:
        """Returns whether there is a new kind of it."""
        before = (self._work, len(self._device_waits))
        if self.finishes:
            self._work |= unfinished.work_in(self.result) & ~self._given_up
            self._device_waits = unfinished.device_waits()
        return (self._work, len(self._device_waits)) != before

    def _with_work_left(self, batch: Batch) -> Batch:
        """Any call may be the first to leave some. A large result is looked at less often."""
        self._seconds_for_looks += batch.wall * _SHARE_FOR_LOOKS
        # A profile would show the look.
        is_due = (self._seconds_for_looks >= 0 and not self.recorder) or self.calls_made < 2
        if not self.finishes or not (is_due or type(self.result) is not self._last_kind):
            return batch
        self._last_kind, is_new = type(self.result), False

        def finish_what_is_new() -> None:
            nonlocal is_new
            if is_new := self._look_for_work():
                self._finish(drains=not self._is_observed)

        rest = timed(finish_what_is_new)
        self._seconds_for_looks -= rest.wall
        return _sum(batch, rest) if is_new else batch

    @property
    def _is_replayed(self) -> bool:
        """Its only call may use up its input."""
        return self.most_calls == 1 and not self._setup

    def _finish(self, drains: bool) -> None:
        if Work.FUTURES in self._work:
            unfinished.await_futures(self.result)
        held = unfinished.held_futures(self.result) if Work.HELD_FUTURES in self._work else None
        if held and not unfinished.await_held(held):
            self._work, self._given_up = self._work & ~Work.HELD_FUTURES, Work.HELD_FUTURES
        if Work.ITERATORS in self._work and drains:
            self._drain()
        for wait in self._device_waits:
            wait()

    def _drain(self) -> None:
        if self._is_replayed:
            self.result, was_cut = unfinished.drained_and_replayed(self.result)
        else:
            was_cut = unfinished.drain(self.result)
        self.was_cut |= was_cut

    def _time_finished(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        clock, usage = _INSTRUMENTS
        before, start = usage(), clock()
        for _ in range(loops):
            self.result = self.target(*args, **kwargs)
            self._finish(drains=not self._is_observed)
        return _batch(clock() - start, before, usage())

    def _time_plain(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        clock, usage = _INSTRUMENTS
        target, turns = self.target, itertools.repeat(None, loops - 1)
        before = usage()
        start = clock()
        for _ in turns:
            target(*args, **kwargs)
        self.result = target(*args, **kwargs)
        wall = clock() - start
        return _batch(wall, before, usage())

    async def _time_awaited(
        self, loops: int, target: Callable[[], Coroutine[Any, Any, Any]]
    ) -> Batch:
        clock, usage = _INSTRUMENTS
        leaves_work, before, start = self._leaves_work, usage(), clock()
        for _ in range(loops):
            self.result = await target()
            if leaves_work:
                self._finish(drains=not self._is_observed)
        return _batch(clock() - start, before, usage())
