"""A pytest that runs one side's benchmarks when it is told to, and stops inside each.

It answers `start` with `ready` from within `benchmark(...)`, then takes `batch` and `pin` until
`release`, and says `finished` when the test is over. `end` gets the audit.
"""

import compileall
import inspect
import math
import os
import random
import sys
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_autoresearch.inside import isolation, quiet
from pytest_autoresearch.inside.calls import Call, take_over
from pytest_autoresearch.inside.channel import Channel
from pytest_autoresearch.inside.probes import PROBES
from pytest_autoresearch.plugin import RECORDED
from pytest_autoresearch.values import Side

_FIXTURES = {"benchmark", "record_metric"}
_ALWAYS_SET_BY_PYTEST = ("PYTEST_", "COV_")
_TAIL = 4000

quiet.skip_benchmark_start_up()


def serve(channel: Channel, spec: Mapping[str, Any]) -> None:
    worker = _Worker(channel, spec)
    pytest.main(list(spec["args"]), plugins=[quiet.Quiet(), worker])
    channel.send({"report": worker.report})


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
    def __init__(self, channel: Channel, spec: Mapping[str, Any]) -> None:
        self._channel = channel
        self._spec = spec
        self._chance = random.Random(os.urandom(8))
        self._ballast = [_scramble_heap(self._chance)]
        self._inherited = set(sys.modules)
        self._environment = _environment()
        self._errors: list[str] = []
        self._mode = "once"
        self._outcome: dict[str, Any] = {}
        self._fixture: Any = None
        # Stays None if pytest gives up before it gets to the tests.
        self.report: dict[str, Any] | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        config.args = self._spec["paths"]
        ours = {"benchmark_skip": False, "benchmark_disable": False, "doctestmodules": False}
        selection: dict[str, object] = {"keyword": "", "markexpr": "", "deselect": None}
        selection |= {
            "ignore": None,
            "ignore_glob": None,
            "pyargs": False,
            **self._spec["selection"],
        }
        quiet.set_options(config.option, {**ours, **selection, "randomly_seed": self._spec["seed"]})
        config.getini("python_files").extend(self._spec["python_files"])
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
            isolation.stable_id(item.nodeid, self._spec["isolation"]["tree"]): item
            for item in session.items
            if _FIXTURES.intersection(getattr(item, "fixturenames", ()))
        }
        ordered = sorted(items, key=lambda test: (items[test].path, items[test].location[1] or 0))
        shuffled = session.config.pluginmanager.has_plugin("randomly")
        self._channel.send(
            {
                "collected": {
                    test: _marker_of(items[test]) for test in (ordered if shuffled else items)
                },
                "errors": self._errors,
            }
        )
        while (order := self._channel.receive())["do"] == "start":
            self._run(items[order["id"]], items.get(order["next"]), order["mode"])
        self.report = self._audit(session.config)
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None, mode: str) -> None:
        self._mode, self._fixture = mode, None
        self._outcome = {"finished": "passed", "found": None}
        self._ballast.append(_scramble_heap(self._chance))
        del self._ballast[1:-1]
        random.seed(self._spec["seed"])
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        extra = getattr(self._fixture, "extra_info", {})
        self._outcome["metrics"] = _numbers({**extra, **item.stash.get(RECORDED, {})})
        if self._spec["first"] and getattr(self._fixture, "stats", None):
            self._outcome["description"] = self._fixture.stats.as_dict(stats=False)
        self._channel.send(self._outcome)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
        fixture = yield
        if fixturedef.argname == "benchmark" and self._fixture is None:
            self._fixture = fixture
            take_over(fixture, self._drive)
        return fixture

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.passed and self._outcome["finished"] == "passed":
            wrong = call.excinfo and call.excinfo.errisinstance(
                (AssertionError, pytest.fail.Exception)
            )
            self._outcome["finished"] = "wrong" if report.failed and wrong else report.outcome
            self._outcome["output"] = report.longreprtext[-_TAIL:]
        return report

    def _drive(self, call: Call) -> None:
        if inspect.iscoroutinefunction(call.target):
            self._outcome["unawaited"] = True
            call.batch(1)
        elif self._mode in PROBES:
            self._outcome["found"] = PROBES[self._mode](call)
        else:
            self._take_turns(call)

    def _take_turns(self, call: Call) -> None:
        fixture, cpus = call.fixture, None
        warmup = 0 if call.most_calls else fixture._warmup or 0
        self._channel.send({"ready": [call.most_calls, call.warmup_calls, warmup]})
        try:
            while (order := self._channel.receive())["do"] != "release":
                if order["do"] == "batch":
                    self._channel.send({"batch": call.batch(order["calls"])})
                elif sys.platform == "linux":
                    cpus = cpus or os.sched_getaffinity(0)
                    os.sched_setaffinity(0, cpus if order["cpu"] is None else {order["cpu"]})
        finally:
            if cpus and sys.platform == "linux":
                os.sched_setaffinity(0, cpus)

    def _audit(self, config: pytest.Config) -> dict[str, Any]:
        side = Side(self._spec["side"], Path(config.rootpath), self._spec["seed"])
        metrics: dict[str, Any] = {}
        for found in config.hook.pytest_autoresearch_metrics(side=side):
            metrics |= found
        own, leaked = isolation.audit(self._spec["isolation"])
        if sys.dont_write_bytecode and self._spec["first"]:
            # The side is our own folder, and compiling it again for every pair is slow.
            for file in own:
                compileall.compile_file(Path(self._spec["isolation"]["tree"], file), quiet=2)
        # A library may read the environment as it loads; then it must load when the project says.
        imported = [] if _environment() != self._environment else list(sys.modules)
        return {
            "metrics": _numbers(metrics),
            "loaded": own,
            "leaked": leaked,
            "imported": [
                name for name in imported if name not in self._inherited and _is_library(name)
            ],
        }


def _is_library(name: str) -> bool:
    try:
        file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
    except (AttributeError, KeyError):
        return False
    return isinstance(file, str) and isolation.is_installed(file)


def _marker_of(item: pytest.Item) -> object:
    marker = item.get_closest_marker("autoresearch")
    return marker and (marker.kwargs.get("role") or [marker.args, marker.kwargs])
