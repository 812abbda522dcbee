"""Take over pytest-benchmark's fixture, so that we make the calls which a test hands to it."""

import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from pytest_autoresearch.worker import benchmark_internals
from pytest_autoresearch.worker.awaiting import Awaited
from pytest_autoresearch.worker.calls import Call

_CALLS_FOR_STATS = 5


class Fixtures:
    """A plugin that has `drive` make the calls."""

    def __init__(self, drive: Callable[[Call], None]) -> None:
        self._drive = drive
        self._call: Call | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "codspeed_benchmark: time the whole test")
        # The last plugin to define a fixture wins.
        config.pluginmanager.register(_CodSpeed())

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        fixture = yield
        if benchmark_internals.is_its_fixture(fixturedef.argname, fixture):
            self._take_over(fixture)
        return fixture

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            # From here on its fixtures may be gone, so the call is made no more.
            if call := self._call:
                self._call = None
                _fill_stats(call)

    def _take_over(self, fixture: Any) -> None:
        def plain(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            call = Call(target, (args, kwargs))
            call.wanted_warmup = benchmark_internals.options_of(fixture).warmup
            return self._run(fixture, call)

        def pedantic(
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
            call = Call(target, (args, kwargs or {}), setup, teardown)
            call.most_calls = (rounds + warmup_rounds) * iterations
            call.exact_warmup = warmup_rounds * iterations
            return self._run(fixture, call)

        def before_stats() -> None:
            if (call := self._call) and call.fixture is fixture:
                self._call = None
                _call_for_stats(call)
                _fill_stats(call)

        benchmark_internals.take_over(fixture, plain, pedantic, before_stats)

    def _run(self, fixture: Any, call: Call) -> Any:
        call.fixture, call.pauses_gc = fixture, benchmark_internals.options_of(fixture).pauses_gc
        benchmark_internals.start_stats(fixture)
        self._drive(call)
        self._call = call
        result = call.result_for_test()
        return Awaited(result) if call.is_async else result


class _CodSpeed:
    @pytest.fixture
    def codspeed_benchmark(self, benchmark: Any) -> Any:
        return benchmark


def _call_for_stats(call: Call) -> None:
    """A test may hold its figures to a budget, so they are of warm, untraced calls."""
    wanted = call.exact_warmup + _CALLS_FOR_STATS
    more = min(wanted, call.most_calls) - call.calls_made if call.most_calls else _CALLS_FOR_STATS
    if more <= 0:
        return
    if not call.most_calls:
        call.history.clear()
    call.observer, tracer = None, sys.gettrace()
    sys.settrace(None)
    try:
        for _ in range(more):
            call.batch(1)
    finally:
        sys.settrace(tracer)


def _fill_stats(call: Call) -> None:
    """pytest-benchmark leaves out the first call, or a pedantic benchmark's warm-up."""
    first = call.exact_warmup if call.most_calls else 1
    warm = [seconds for before, seconds in call.history if before >= first]
    for seconds in warm or [seconds for _, seconds in call.history] or [0.0]:
        benchmark_internals.stats_of(call.fixture).update(max(seconds, 1e-9))
