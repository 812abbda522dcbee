"""Take over pytest-benchmark's fixture, and time batches of the call that a test hands to it."""

import gc
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

from pytest_autoresearch.worker.protocol import Batch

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


def work_clock() -> Callable[[], float]:
    """Wall time less what this thread has waited for a CPU, where the system tells that."""
    clock, read = _INSTRUMENTS[0], getattr(os, "pread", None)
    try:
        statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError:
        return clock
    return lambda: clock() - int(read(statistics, 100, 0).split()[1]) / 1e9 if read else clock()


class Observer(Protocol):
    @property
    def wants_single_call(self) -> bool: ...

    def around(
        self, call: "Call", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AbstractContextManager[None]: ...


class Call:
    """What a test asked to have benchmarked."""

    def __init__(
        self,
        fixture: Any,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        most_calls: int | None = None,
        warmup_calls: int = 0,
    ) -> None:
        self.fixture = fixture
        self.target = target
        self._arguments = (args, kwargs)
        self._setup = setup
        self._teardown = teardown
        # A pedantic benchmark may not bear more calls than it asked for.
        self.most_calls = most_calls
        self.warmup_calls = warmup_calls
        self.result: Any = None
        self.observer: Observer | None = None
        # What the first call's own `setup` took.
        self.setup_seconds: float | None = None

    def once(self, around: Callable[[Callable[[], None]], Any]) -> Any:
        """Hand one call to `around`, with its setup and teardown outside."""
        with self._arguments_for_a_turn() as (args, kwargs):

            def call() -> None:
                self.result = self.target(*args, **kwargs)

            return around(call)

    def batch(self, calls: int) -> Batch:
        wall, cpu, waited, left = 0.0, 0.0, False, calls
        while left:
            is_watched = self.observer and self.observer.wants_single_call
            loops = 1 if self._setup or self._teardown or is_watched else left
            with self._arguments_for_a_turn() as (args, kwargs):
                part = self._time(loops, args, kwargs)
            wall, cpu, waited = wall + part.wall, cpu + part.cpu, waited or part.waited
            left -= loops
        self.fixture.stats.update(wall / calls)
        return Batch(wall, cpu, waited)

    @contextmanager
    def _arguments_for_a_turn(self) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        clock = _INSTRUMENTS[0]
        began = clock()
        args, kwargs = self._prepare()
        if self.setup_seconds is None:
            self.setup_seconds = clock() - began
        observer = self.observer if self.observer and self.observer.wants_single_call else None
        with observer.around(self, args, kwargs) if observer else nullcontext():
            yield args, kwargs
        if self._teardown:
            self._teardown(*args, **kwargs)

    def _prepare(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if not (self._setup and (fresh := self._setup())):
            return self._arguments
        if any(self._arguments):
            raise TypeError("pedantic got arguments both from `setup` and as `args` or `kwargs`")
        args, kwargs = fresh
        return args, kwargs

    def _time(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        clock, usage = _INSTRUMENTS
        target, turns = self.target, itertools.repeat(None, loops - 1)
        self.result = None
        pause_gc = self.fixture._disable_gc and gc.isenabled()
        if pause_gc:
            gc.disable()
        try:
            before = usage()
            start = clock()
            for _ in turns:
                target(*args, **kwargs)
            self.result = target(*args, **kwargs)
            wall = clock() - start
            after = usage()
        finally:
            if pause_gc:
                gc.enable()
        cpu, others = after[0] - before[0], after[1] - before[1] - (after[0] - before[0])
        # The CPU clock is read outside the wall clock, so on its own it counts the readings too.
        return Batch(wall, min(cpu, wall), after[2] != before[2] or others > cpu / 10 + 2e-5)


def take_over(fixture: Any, drive: Callable[[Call], None]) -> None:
    """Have `drive` make the calls. The class is swapped, as other fixture types are rejected."""

    def run(call: Call) -> Any:
        fixture._add_stats = lambda _: None
        fixture._make_stats(1)
        drive(call)
        if not fixture.stats:
            fixture.stats.update(1e-9)  # Tests read these figures even where nothing was timed.
        return call.result

    def plain(_: Any, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return run(Call(fixture, target, args, kwargs))

    def pedantic(
        _: Any,
        target: Callable[..., Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        if min(rounds, iterations, warmup_rounds + 1) < 1 or (setup and iterations > 1):
            raise ValueError("pedantic needs positive counts, and one iteration with `setup`")
        most, warmup = (rounds + warmup_rounds) * iterations, warmup_rounds * iterations
        return run(Call(fixture, target, args, kwargs or {}, setup, teardown, most, warmup))

    if hasattr(fixture, "_raw_pedantic"):
        methods = {"_raw": plain, "_raw_pedantic": pedantic}
        fixture.__class__ = type(type(fixture).__name__, (type(fixture),), methods)
        fixture.disabled = False
