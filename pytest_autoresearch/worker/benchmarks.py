"""A pytest that runs one side's benchmarks when it is told to, and stops inside each."""

import compileall
import os
import random
import sys
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_autoresearch.model.options import COMMAND
from pytest_autoresearch.values import Side
from pytest_autoresearch.worker import asv, benchmark_internals, isolation, quiet
from pytest_autoresearch.worker.calls import work_clock
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.fixture import Fixtures
from pytest_autoresearch.worker.items import (
    id_of,
    identify,
    marker_of,
    uses_a_fixture_of_ours,
    whole_tests,
)
from pytest_autoresearch.worker.lines import LineWatch
from pytest_autoresearch.worker.protocol import Audit, Collect, Collected, GaveUp, Marker, Start
from pytest_autoresearch.worker.runner import TAIL, Runner, numbers
from pytest_autoresearch.worker.seeding import autoresearch_seeds
from pytest_autoresearch.worker.touched import Touched
from pytest_autoresearch.worker.watch import WatchContext

_ALWAYS_SET_BY_PYTEST = ("PYTEST_", "COV_")

benchmark_internals.skip_start_up()


def serve(channel: Channel, order: Collect) -> None:
    autoresearch_seeds.vary()
    worker = _Worker(channel, order)
    plugins = [
        quiet.Quiet(codspeed=order.codspeed),
        worker,
        worker.runner,
        Fixtures(worker.runner.drive),
        asv.Suites(order.asv_suites),
    ]
    pytest.main(list(order.args), plugins=plugins)
    channel.send(worker.audit or GaveUp())


def _scramble_heap(chance: random.Random) -> list[bytes]:
    """Shift where later objects land, so that no side keeps a lucky layout from pair to pair."""
    blocks = [bytes(size) for size in range(2, 480, 16) for _ in range(chance.randrange(40))]
    blocks += [bytes(chance.randrange(512, 16384)) for _ in range(chance.randrange(12))]
    return [block for block in blocks if chance.random() < 0.7]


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
        began = self._clock()
        scratch = os.path.dirname(order.errors)
        context = WatchContext(order.isolation.tree, scratch)
        touched = None
        if order.is_first_pair:
            touched = Touched(order.isolation, scratch, order.run_began)
        self.runner = Runner(channel, order, context, touched, self._clock)
        self._context, self._began = context, began
        self._lines = LineWatch(order.isolation.tree, order.changed) if order.changed else None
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
        self._context.aliases[str(config.option.basetemp)] = "<tmp_path>"
        if hasattr(config.option, "create_db"):
            quiet.give_django_own_databases(config, self._order.side, self._order.is_first_pair)
            self._environment = _environment()
        return (yield)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """A test also waits here for the other side; `autoresearch_timeout` limits it instead."""
        return True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"{report.nodeid}\n{report.longreprtext[-TAIL:]}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        identify(items, self._order.isolation.tree)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        order, known = self._order, set(self._order.ids)
        whole = whole_tests(session.items, order.named)
        found = {id_of(item, order.isolation.tree): item for item in session.items}
        left_out = [test for test, item in found.items() if asv.is_left_out(item, order.metrics)]
        for test in left_out:
            del found[test]
        items = {
            test: item
            for test, item in found.items()
            if test in known or item in whole or uses_a_fixture_of_ours(item)
        }
        ordered = sorted(items, key=lambda test: (items[test].path, items[test].location[1] or 0))
        shuffled = hasattr(session.config.option, "randomly_seed")
        markers = {test: marker_of(items[test]) for test in (ordered if shuffled else items)}
        markers |= {COMMAND + line: Marker() for line in order.commands}
        seconds = self._clock() - self._began
        self._channel.send(Collected(markers, self._errors, seconds, left_out))
        while isinstance(start := self._channel.receive(), Start):
            self._prepare(start)
            if item := items.get(start.test):
                following = items.get(start.following or "")
                self._channel.send(self.runner.run_test(start, item, following, item in whole))
            else:
                self._channel.send(self.runner.run_command(start, session.config.rootpath))
        self.audit = self._audit(session.config)
        return True

    def _prepare(self, start: Start) -> None:
        if start.finds_memos:
            self._context.before_any_test()
        self._ballast.append(_scramble_heap(self._chance))
        del self._ballast[1:-1]
        random.seed(self._order.seed)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(self._order.seed)
        if self._lines:
            self._lines.start()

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
            loaded=[*audit.loaded, *self.runner.of_commands.loaded],
            leaked=audit.leaked | self.runner.of_commands.leaked,
            packages=[
                *(name for name in audit.packages if name not in self._inherited),
                *self.runner.of_commands.packages,
            ],
            metrics=numbers(metrics),
            libraries=libraries,
            peak_bytes=_peak_bytes(),
            unrun=self._lines.result() if self._lines else None,
        )


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _is_library(name: str) -> bool:
    try:
        file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
    except (AttributeError, KeyError):
        return False
    return isinstance(file, str) and isolation.is_installed(file)
