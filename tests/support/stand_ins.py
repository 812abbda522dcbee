"""A pytest plugin that gives the referee a gate and workers which start no process.

All else in a run stays real. The gate asks whether `lib.work(2)` is 4, and the one benchmark takes
as long as the loop in `lib.py` has steps. Tests that take `record_metric` are called right here.
"""

import importlib
import inspect
import re
import sys
import time
from contextlib import chdir
from types import SimpleNamespace
from unittest import mock

from sources import FakeSource

from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.profile import Profiles
from pytest_autoresearch.model.verdict import Fault, GateReport, Verdict
from pytest_autoresearch.referee import (
    coverage,
    gate_check,
    other_inputs,
    prepared,
    profiled_workers,
)

MODULE = "tests/test_lib.py"
TEST, BENCHMARK = f"{MODULE}::test_work", f"{MODULE}::test_speed"


def _recorded(root):
    """By test, what it records. Nothing for a project whose tests record nothing."""
    modules = {path: path.read_text() for path in sorted(root.glob("tests/test_*.py"))}
    if not any("record_metric" in source for source in modules.values()):
        return {}
    found = {}
    with (
        mock.patch.dict(sys.modules),
        mock.patch.multiple(sys, path=[str(root), *sys.path], dont_write_bytecode=True),
    ):
        importlib.invalidate_caches()
        for path, source in modules.items():
            exec(source, names := {})
            for name in (name for name in names if name.startswith("test_")):
                metrics = found[f"tests/{path.name}::{name}"] = {}
                names[name](*[metrics.__setitem__] * len(inspect.signature(names[name]).parameters))
    return found


def _benchmarks(recorded):
    return [test for test, metrics in recorded.items() if metrics]


class Gate:
    def __init__(self, tree, *_, **__):
        self.tree, self.changed = tree, None

    def wait(self):
        return self.again(self.tree)

    def again(self, tree, *_):
        if recorded := _recorded(tree.rootdir):
            return GateReport(
                dict.fromkeys(recorded, 1),
                set(recorded),
                benchmarks=_benchmarks(recorded),
                test_modules={test.partition("::")[0] for test in recorded},
            )
        library = tree.rootdir / "lib.py"
        names = {"__file__": str(library)}
        with chdir(tree.cwd):
            exec(library.read_text(), names)
            is_right = "work" not in names or names["work"](2) == 4
        if not is_right:
            fault = Fault(Reason.TESTS, f"1 test failed: {TEST}.")
            return GateReport(ran={TEST}, failed={TEST}, fault=fault, culprits=[TEST])
        modules = {str(p.relative_to(tree.rootdir)) for p in tree.rootdir.rglob("test_*.py")}
        conftests = {str(p.relative_to(tree.top)) for p in tree.rootdir.rglob("conftest.py")}
        return GateReport(
            {TEST: 1}, {TEST}, benchmarks=[BENCHMARK], test_modules=modules, conftests=conftests
        )

    def call(self, *_):
        return []

    call_after_run = close = has_printed = unrun_lines = call


class Launcher:
    clock = staticmethod(time.monotonic)

    leases = SimpleNamespace(cpus=[])

    def __init__(self, *_):
        pass

    def crashed(self):
        return []

    await_quiet = prepare_successor = close = __init__


def profile(*_):
    return Verdict(Status.MEASURED, None, "", profiles=Profiles("time", "µs"))


def source(_launcher, sides, *_):
    recorded, metrics = [_recorded(side.rootdir) for side in sides], {}
    for test, found in recorded[-1].items():
        for name in found:
            metrics.setdefault(name, {})[test] = [side[test][name] for side in recorded]
    if metrics:
        return FakeSource(**metrics)
    loops = [re.findall(r"range\((\d+)\)", (side.rootdir / "lib.py").read_text()) for side in sides]
    if not all(loops):
        return FakeSource()
    return FakeSource(time={BENCHMARK: [int(steps[-1]) / 50 for steps in loops]})


gate_check.Gate, prepared.TestSource, prepared.Launcher = Gate, source, Launcher
prepared.collect_alone = lambda _, side, *__, **___: _benchmarks(_recorded(side.rootdir))
coverage.asserting = lambda _, tests: set(tests)
profiled_workers.profile = profiled_workers.explain = profile
other_inputs.check = lambda *_: []
