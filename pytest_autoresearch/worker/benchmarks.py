"""A pytest that runs one side's benchmarks when it is told to, and stops inside each."""

import compileall
import inspect
import math
import os
import random
import sys
from collections.abc import Generator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_autoresearch.values import Side
from pytest_autoresearch.worker import background, isolation, quiet
from pytest_autoresearch.worker.calls import Call, take_over, work_clock
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.lines import LineWatch
from pytest_autoresearch.worker.probes import PROBES
from pytest_autoresearch.worker.protocol import (
    Audit,
    Collect,
    Collected,
    Finished,
    GaveUp,
    MakeCalls,
    Marker,
    Mode,
    Outcome,
    Pin,
    Ready,
    Release,
    Start,
)
from pytest_autoresearch.worker.watch import Lookout, Watch

_FIXTURES = {"benchmark", "record_metric"}
_ALWAYS_SET_BY_PYTEST = ("PYTEST_", "COV_")
_TAIL = 4000

quiet.skip_benchmark_start_up()


def serve(channel: Channel, order: Collect) -> None:
    worker = _Worker(channel, order)
    pytest.main(list(order.args), plugins=[quiet.Quiet(), worker])
    channel.send(worker.audit or GaveUp())


def _scramble_heap(chance: random.Random) -> list[bytes]:
    """Shift where later objects land, so that no side keeps a lucky layout from pair to pair."""
    blocks = [bytes(size) for size in range(2, 480, 16) for _ in range(chance.randrange(40))]
    blocks += [bytes(chance.randrange(512, 16384)) for _ in range(chance.randrange(12))]
    return [block for block in blocks if chance.random() < 0.7]


def _numbers(found: Mapping[str, Any]) -> dict[str, float]:
    """A value that is no number becomes NaN, which is a crash only if that metric is needed."""
    numbers = {}
    for name, value in found.items():
        try:
            numbers[str(name)] = math.nan if isinstance(value, str) else float(value)
        except (TypeError, ValueError, OverflowError):
            numbers[str(name)] = math.nan
    return numbers


def _environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(_ALWAYS_SET_BY_PYTEST)}


class _Worker:
    def __init__(self, channel: Channel, order: Collect) -> None:
        self._channel = channel
        self._order = order
        self._chance = random.Random(os.urandom(8))
        self._ballast = [_scramble_heap(self._chance)]
        self._inherited = set(sys.modules)
        self._environment = _environment()
        self._errors: list[str] = []
        self._clock = work_clock()
        self._began = self._clock()
        self._lookout = Lookout(order.isolation.tree)
        self._lines = LineWatch(order.isolation.tree, order.changed) if order.changed else None
        self._start = Start(Mode.ONCE)
        self._watch: Watch | None = None
        self._finished = Finished()
        self._fixture: Any = None
        self._recorded: Mapping[str, Any] = {}
        # Stays None if pytest gives up before it gets to the tests.
        self.audit: Audit | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        config.args = list(dict.fromkeys(map(quiet.as_argument, self._order.paths)))
        ours = dict.fromkeys(("benchmark_skip", "benchmark_disable", "doctestmodules"), False)
        selection: dict[str, object] = {"keyword": "", "markexpr": "", "deselect": None}
        selection |= {
            "ignore": None,
            "ignore_glob": None,
            "pyargs": False,
            **self._order.options,
        }
        quiet.set_options(config.option, {**ours, **selection, "randomly_seed": self._order.seed})
        config.getini("python_files").extend(self._order.python_files)
        return (yield)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """A test also waits here for the other side; `autoresearch_timeout` limits it instead."""
        return True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"{report.nodeid}\n{report.longreprtext[-_TAIL:]}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {
            isolation.stable_id(item.nodeid, self._order.isolation.tree): item
            for item in session.items
            if _FIXTURES.intersection(getattr(item, "fixturenames", ()))
        }
        ordered = sorted(items, key=lambda test: (items[test].path, items[test].location[1] or 0))
        shuffled = hasattr(session.config.option, "randomly_seed")
        markers = {test: _marker_of(items[test]) for test in (ordered if shuffled else items)}
        self._channel.send(Collected(markers, self._errors, self._clock() - self._began))
        while isinstance(start := self._channel.receive(), Start):
            self._run(items[start.test], items.get(start.following or ""), start)
        self.audit = self._audit(session.config)
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None, start: Start) -> None:
        self._start, self._finished, self._fixture, self._recorded = start, Finished(), None, {}
        if start.finds_memos:
            self._lookout.before_any_test()
        is_watched = start.watched_calls or start.forget
        self._watch = Watch(self._lookout, item, start) if is_watched else None
        self._ballast.append(_scramble_heap(self._chance))
        del self._ballast[1:-1]
        random.seed(self._order.seed)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(self._order.seed)
        if self._lines:
            self._lines.start()
        self._began = self._clock()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        metrics = _numbers({**getattr(self._fixture, "extra_info", {}), **self._recorded})
        stats = getattr(self._fixture, "stats", None) if self._order.is_first_pair else None
        description = stats.as_dict(stats=False) if stats else None
        seen = self._watch.seen() if self._watch else None
        self._channel.send(
            replace(self._finished, metrics=metrics, description=description, seen=seen)
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        fixture = yield
        if fixturedef.argname == "benchmark" and self._fixture is None:
            self._fixture = fixture
            take_over(fixture, self._drive)
        elif fixturedef.argname == "record_metric":
            self._recorded = getattr(fixture, "recorded_metrics", self._recorded)
        return fixture

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.passed and self._finished.outcome == Outcome.PASSED:
            outcome = Outcome.FAILED if report.failed else Outcome.SKIPPED
            wrong = (AssertionError, pytest.fail.Exception)
            if report.failed and call.excinfo and call.excinfo.errisinstance(wrong):
                outcome = Outcome.WRONG
            output = report.longreprtext[-_TAIL:]
            self._finished = replace(self._finished, outcome=outcome, output=output)
        return report

    def _drive(self, call: Call) -> None:
        start, setup_seconds = self._start, self._clock() - self._began
        found: object = None
        call.observer = self._watch
        unawaited = inspect.iscoroutinefunction(call.target)
        if start.mode == Mode.TIME and not unawaited:
            self._take_turns(call)
        elif start.mode == Mode.LINGERING:
            found = background.lingering(call, start.patience)
        elif start.mode in PROBES and not unawaited:
            found = PROBES[start.mode](call)
        else:
            call.batch(1)
        if start.mode != Mode.TIME and start.watched_calls > 1 and call.most_calls != 1:
            call.batch(1)
        setup_seconds += call.setup_seconds or 0
        self._finished = Finished(found=found, unawaited=unawaited, setup_seconds=setup_seconds)

    def _take_turns(self, call: Call) -> None:
        fixture, cpus = call.fixture, None
        warmup = 0 if call.most_calls else fixture._warmup or 0
        self._channel.send(Ready(call.most_calls, call.warmup_calls, warmup))
        try:
            while not isinstance(order := self._channel.receive(), Release):
                if isinstance(order, MakeCalls):
                    self._channel.send(call.batch(order.calls))
                elif isinstance(order, Pin) and sys.platform == "linux":
                    cpus = cpus or os.sched_getaffinity(0)
                    os.sched_setaffinity(0, {order.cpu})
        finally:
            if cpus and sys.platform == "linux":
                os.sched_setaffinity(0, cpus)

    def _audit(self, config: pytest.Config) -> Audit:
        side = Side(self._order.side, Path(config.rootpath), self._order.seed)
        metrics: dict[str, Any] = {}
        for found in config.hook.pytest_autoresearch_metrics(side=side):
            metrics |= found
        audit = isolation.audit(self._order.isolation)
        if sys.dont_write_bytecode and self._order.is_first_pair:
            # The side is our own folder, and compiling it again for every pair is slow.
            for file in audit.loaded:
                compileall.compile_file(Path(self._order.isolation.tree, file), quiet=2)
        # A library may read the environment as it loads; then it must load when the project says.
        imported = [] if _environment() != self._environment else list(sys.modules)
        libraries = [name for name in imported if name not in self._inherited and _is_library(name)]
        return replace(
            audit,
            metrics=_numbers(metrics),
            libraries=libraries,
            unrun=self._lines.result() if self._lines else None,
        )


def _is_library(name: str) -> bool:
    try:
        file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
    except (AttributeError, KeyError):
        return False
    return isinstance(file, str) and isolation.is_installed(file)


def _marker_of(item: pytest.Item) -> Marker:
    if not (marker := item.get_closest_marker("autoresearch")):
        return Marker()
    rest = dict(marker.kwargs)
    if is_guard := str(rest.get("role")).lower() == "guard":
        del rest["role"]
    if isinstance(rest.get("answer"), bool) or callable(rest.get("answer")):
        del rest["answer"]
    mistakes = [*map(repr, marker.args), *(f"{name}={value!r}" for name, value in rest.items())]
    return Marker(is_guard, ", ".join(mistakes))
