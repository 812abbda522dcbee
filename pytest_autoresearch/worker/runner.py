"""Run one benchmark in a worker, making its calls as the referee orders."""

import math
import os
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_autoresearch.model.options import COMMAND
from pytest_autoresearch.worker import background, benchmark_internals, pytest_internals
from pytest_autoresearch.worker.calls import Call, now
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.command import Command, CommandFailed
from pytest_autoresearch.worker.items import answer_key, description_of
from pytest_autoresearch.worker.peak_memory import peak_memory
from pytest_autoresearch.worker.protocol import (
    Audit,
    Batch,
    Collect,
    Finished,
    MakeCalls,
    Mode,
    Outcome,
    Pin,
    Ready,
    Recorded,
    Release,
    Start,
)
from pytest_autoresearch.worker.stored_work import steps_of
from pytest_autoresearch.worker.touched import Touched
from pytest_autoresearch.worker.watch import Watch, WatchContext
from pytest_autoresearch.worker.whole_test import DidNotPass, WholeTest

if TYPE_CHECKING:
    from pytest_autoresearch.worker.profilers.recorder import Recorder

TAIL = 4000
_NOT_REPEATABLE = (
    "It passed at first. A whole test is run many times, with only its function fixtures made anew."
)


def numbers(found: Mapping[str, Any]) -> dict[str, float]:
    """A value that is no number becomes NaN, which is a crash only if that metric is needed."""
    values = {}
    for name, value in found.items():
        try:
            values[str(name)] = math.nan if isinstance(value, str) else float(value)
        except (TypeError, ValueError, OverflowError):
            values[str(name)] = math.nan
    return values


class Runner:
    """A pytest plugin."""

    def __init__(
        self,
        channel: Channel,
        order: Collect,
        context: WatchContext,
        touched: Touched | None,
        clock: Callable[[], float],
    ) -> None:
        self._channel, self._order, self._context = channel, order, context
        self._touched, self._clock = touched, clock
        # What the programs that were timed have imported.
        self.of_commands = Audit([], {}, [])
        self._begin(Start(Mode.ONCE), "", answer=False)

    def _begin(self, start: Start, test_file: str, answer: Any) -> None:
        self._start, self._finished = start, Finished()
        is_watched = start.watched_calls or start.forget or start.put_off is not None
        self._watch = Watch(self._context, start, test_file, answer) if is_watched else None
        self._recorder: Recorder | None = None
        if start.aspect:  # Before the test's fixtures, which may fake files and clocks.
            from pytest_autoresearch.worker.profilers.choice import recorder_for

            self._recorder = recorder_for(start.aspect, self._order.isolation.tree, start.patience)
        self._fixture: Any = None
        self._recorded: Mapping[str, Any] = {}
        self._is_wrong = self._has_begun = self._has_ended = False
        self._began = self._ended = self._clock()

    def run_test(
        self, start: Start, item: pytest.Item, following: pytest.Item | None, is_whole: bool
    ) -> Finished:
        self._begin(start, str(item.path), answer_key(item))
        if self._touched:
            self._touched.begin_test()
        if is_whole:
            self._run_whole(item, following)
        else:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        return self._report(item)

    def run_command(self, start: Start, rootdir: Path) -> Finished:
        # No more can be seen from outside a process.
        mode = start.mode if start.mode in (Mode.TIME, Mode.PROFILE, Mode.MEMORY) else Mode.ONCE
        self._begin(replace(start, mode=mode, finds_memos=False), "", answer=True)
        line, order = start.test.removeprefix(COMMAND), self._order
        command = Command(line, rootdir, order.isolation, order.seed)
        if start.aspect:
            from pytest_autoresearch.worker.profilers.programs import Programs

            self._recorder = Programs(
                start.aspect, order.isolation.tree, start.patience, command.env
            )
        if self._touched:
            self._touched.begin_test()
        errors_before = os.path.getsize(order.errors)
        try:
            self.drive(command)
        except (CommandFailed, OSError) as error:
            self._fail(Outcome.FAILED, f"{_tail(order.errors, errors_before)}\n{error}")
            return self._report(None)
        code, said = command.exit_code, _tail(order.errors, errors_before)
        self._finished = replace(self._finished, exit_code=code, output=said if code else "")
        if self._touched:
            (found, opened), before = command.audit(), self.of_commands
            self._touched.add_opened(opened)
            self.of_commands = Audit(
                before.loaded + found.loaded,
                before.leaked | found.leaked,
                before.packages + found.packages,
            )
        return self._report(None)

    def _run_whole(self, item: pytest.Item, following: pytest.Item | None) -> None:
        item.config.pluginmanager.register(call := WholeTest(item))
        try:
            self.drive(call)
        except DidNotPass:
            if call.calls_made and self._finished.outcome != Outcome.SKIPPED:
                output = f"{self._finished.output}\n{_NOT_REPEATABLE}"
                self._finished = replace(self._finished, output=output)
        finally:
            item.config.pluginmanager.unregister(call)
        try:
            pytest_internals.tear_down(item, following)
        except Exception as error:
            self._fail(Outcome.FAILED, f"A fixture's teardown raised {error!r}")

    def _report(self, item: pytest.Item | None) -> Finished:
        fixture, is_first = self._fixture, self._order.is_first_pair
        touched, fixtures = self._touched, getattr(item, "fixturenames", ())
        return replace(
            self._finished,
            metrics=numbers({**getattr(fixture, "extra_info", {}), **self._recorded}),
            description=description_of(item, self._start.test, fixture) if is_first else None,
            observation=self._watch.observation() if self._watch else None,
            steps_left=self._watch.steps_left if self._watch else 0,
            touched=touched.by_test(fixtures) if touched else {},
            starts_processes=bool(touched and touched.starts_processes(fixtures)),
            is_self_contained=bool(touched and touched.is_self_contained(fixtures)),
        )

    def _fail(self, outcome: Outcome, output: str) -> None:
        if self._finished.outcome == Outcome.PASSED:
            self._finished = replace(self._finished, outcome=outcome, output=output[-TAIL:])

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        with self._touched.in_fixture(fixturedef.argname) if self._touched else nullcontext():
            fixture = yield
        if benchmark_internals.is_its_fixture(fixturedef.argname, fixture):
            self._fixture = fixture
        elif fixturedef.argname == "record_metric":
            self._recorded = getattr(fixture, "recorded_metrics", self._recorded)
        return fixture

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.when == "call" and self._has_ended:
            self._finished = replace(self._finished, seconds_after=self._clock() - self._ended)
        if call.excinfo and call.when != "teardown":
            self._is_wrong = call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """An attempt that a plugin will repeat has neither failed nor passed."""
        if self._has_ended and self._watch and self._watch.uses_up_answers:
            return
        if report.failed:
            self._fail(Outcome.WRONG if self._is_wrong else Outcome.FAILED, report.longreprtext)
        elif report.skipped:
            self._fail(
                Outcome.SKIPPED,
                str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else ""),
            )

    def drive(self, call: Call) -> None:
        if self._has_begun:
            # A retry, or a fixture inside a whole test. The other side has had its turns.
            self._finished = replace(self._finished, was_cut_short=not self._has_ended)
            call.batch(1)
            return
        start, setup_seconds, self._has_begun = self._start, self._clock() - self._began, True
        found: object = None
        call.observer = self._watch
        # Not where a call only reports a metric of its own.
        call.finishes = start.mode != Mode.ONCE or start.watched_calls > 1
        if self._recorder:
            found = self._profile(call, self._recorder)
        elif start.mode == Mode.TIME:
            self._take_turns(call)
            if self._watch and call.calls_made > start.watched_calls > 0:
                self._watch.weigh_stored_work(call)  # Later calls may leave what early ones did.
        elif start.mode == Mode.LINGERING:
            found = background.lingering(call, start.patience)
        elif start.mode == Mode.MEMORY:
            found = peak_memory(call, self._channel)
        elif start.mode == Mode.STEPS:
            found = call.once(steps_of), call.once(steps_of)
        else:
            call.batch(1)
        if start.mode != Mode.TIME and start.watched_calls > 1 and call.most_calls != 1:
            call.batch(1)
        self._has_ended = True
        if self._touched:
            self._touched.during_call()
        self._ended = self._clock()
        self._finished = replace(
            self._finished,
            found=found,
            is_async=call.is_async,
            was_cut_short=False,
            is_endless=call.was_cut,
            setup_seconds=setup_seconds + (call.setup_seconds or 0),
        )

    def _profile(self, call: Call, recorder: "Recorder") -> list[Recorded]:
        from pytest_autoresearch.worker.profilers.choice import attach, make_calls

        attach(recorder, call, self._start)
        if self._start.mode == Mode.TIME:
            self._take_turns(call)
        else:
            make_calls(call, self._start.seconds)
        call.recorder = None
        return recorder.results(call.recorded_calls)

    def _take_turns(self, call: Call) -> None:
        cpus = None
        self._channel.send(Ready(call.most_calls, call.exact_warmup, call.wanted_warmup))
        try:
            while not isinstance(order := self._channel.receive(), Release):
                if isinstance(order, MakeCalls):
                    _move_to(order.from_cpu)
                    self._channel.send(self._batch(call, order.calls))
                elif isinstance(order, Pin) and sys.platform == "linux":
                    cpus = cpus or os.sched_getaffinity(0)
                    os.sched_setaffinity(0, {order.cpu})
        finally:
            if cpus and sys.platform == "linux":
                os.sched_setaffinity(0, cpus)

    def _batch(self, call: Call, calls: int) -> Batch:
        if self._start.put_off is None:
            return call.batch(calls)
        began, batch = now(), call.batch(calls)  # The search for that work takes long.
        return replace(batch, outside=max(now() - began - batch.wall, 0.0))


def _move_to(cpu: int | None) -> None:
    if cpu is not None and sys.platform == "linux":
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {cpu})
        os.sched_setaffinity(0, cpus)


def _tail(path: str, start: int) -> str:
    with open(path, "rb") as source:
        source.seek(max(start, os.path.getsize(path) - TAIL))
        return source.read().decode(errors="replace").strip()
