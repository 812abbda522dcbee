"""Spare a run the processes and start-up work that its test is not about.

Git, pytest, the gate and the workers stay real. The `in_full` fixture goes without any of this,
and so does a test that names an interpreter.
"""

import copy
import importlib
import inspect
import os
import re
import sys
from contextlib import redirect_stderr

import _pytest.config
import _pytest.fixtures
import pytest_benchmark.plugin
from msgspec import structs

from pytest_autoresearch.measure import turns
from pytest_autoresearch.measure.launcher import Launcher, Origin
from pytest_autoresearch.measure.tests import TestSource
from pytest_autoresearch.measure.warm import WarmParent
from pytest_autoresearch.referee import other_inputs
from pytest_autoresearch.run import queueing
from pytest_autoresearch.worker.parent import fork_from_here

importlib.import_module("pytest_autoresearch.worker.benchmarks")
pytest_benchmark.plugin.__doc__ = "PYTEST_DONT_REWRITE"
_BUILT_IN = [importlib.import_module(f"_pytest.{name}") for name in _pytest.config.default_plugins]
_WITHOUT_FIXTURES = {
    id(module)
    for module in _BUILT_IN
    if not re.search(r"@[\w.]*fixture", inspect.getsource(module))
}
_MEASURING = {"bisect", "compare", "finalize", "history", "loop", "profile", "show", "try"}


def apply():
    if "OTHER_INPUTS" not in os.environ:
        other_inputs.check = lambda *_: []
    turns.SIDE_SECONDS, turns.STRETCH_SECONDS = 0.006, 0.02
    _skip_searches()
    _keep_one_parent()
    _repeat_clear_samples()
    if _MEASURING.intersection(sys.argv[1:2]):
        _judge_in_this_process()


def _skip_searches():
    """For plugins among all packages, and for fixtures in modules that have none."""
    plugins, fixtures = _pytest.config.PytestPluginManager, _pytest.fixtures.FixtureManager
    search, parse = plugins.load_setuptools_entrypoints, fixtures.pytest_plugin_registered

    def load_setuptools_entrypoints(self, group, name=None):
        return 0 if "." in (name or "") else search(self, group, name)

    def pytest_plugin_registered(self, plugin, plugin_name):
        if id(plugin) not in _WITHOUT_FIXTURES:
            parse(self, plugin, plugin_name)

    plugins.load_setuptools_entrypoints = load_setuptools_entrypoints
    fixtures.pytest_plugin_registered = pytest_plugin_registered
    fixtures._check_for_wrapped_fixture = lambda *_, **__: None


def _keep_one_parent():
    """Another parent is another Python, which only brings another hash seed."""
    Launcher.renews_parents = property(lambda _: False, lambda *_: None)
    afresh = Launcher.afresh
    Launcher.afresh = lambda self: Origin(self._parent, afresh(self).hash_seed)


def _repeat_clear_samples():
    """Where a pair has left no doubt, further ones of its kind would say the same."""
    discover, take = TestSource.discover, TestSource.samples

    def discover_and_note(self, *args):
        plan = discover(self, *args)
        self.first, self.clear = copy.deepcopy(plan.first), {}
        self.is_plain = all(benchmark.is_self_contained for benchmark in plan.benchmarks)
        return plan

    def sample(self, request, *limit):
        kind = repr((request.wanted, bool(request.stretches), request.forget))
        if request.probe:
            return take(self, [request], *limit)[0]
        if self.is_plain and not request.forget and _is_far_apart(self.first):
            return structs.replace(copy.deepcopy(self.first), setup=[0.0] * len(self._sides))
        if kind not in self.clear:
            (found,) = take(self, [request], *limit)
            is_exact = found.values == self.first.values
            if not (is_exact or _is_far_apart(found)) or _spread(found.setup) > 0.02:
                return found
            self.clear[kind] = found
        return copy.deepcopy(self.clear[kind])

    TestSource.discover = discover_and_note
    TestSource.samples = lambda self, requests, *limit: [sample(self, r, *limit) for r in requests]


def _spread(values):
    return max(values) - min(values)


def _is_far_apart(sample):
    times = sample.values["time"].values() if sample.values.keys() == {"time"} else ()
    return bool(times) and all(len(each) == 1 or max(each) > 2.5 * min(each) for each in times)


def _judge_in_this_process():
    """With a warm parent that is forked from here, as `pytest --autoresearch` has."""
    from referee_in_process import OneAtATime

    queueing.LocalExecutor = OneAtATime
    # It would complain of a question that the command's exit left unanswered.
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        forked = fork_from_here()
    launch, parents = Launcher.__init__, []

    def with_that_parent(self, children, project, warm):
        if forked and not warm:
            parents[:] = parents or [WarmParent(forked, children)]
            warm = parents[0]
            warm._children = children
        launch(self, children, project, warm)

    Launcher.__init__ = with_that_parent
