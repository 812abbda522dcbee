"""Spare a run the start-up costs that no test is about, which are half of the suite's time.

Set REAL_STARTS to go without. A test that names an interpreter always does.
"""

import importlib

import _pytest.config
import _pytest.fixtures
import pytest_benchmark.plugin

from pytest_autoresearch.measure.launcher import Launcher

for name in _pytest.config.default_plugins:
    importlib.import_module(f"_pytest.{name}")
importlib.import_module("pytest_autoresearch.worker.benchmarks")
pytest_benchmark.plugin.__doc__ = "PYTEST_DONT_REWRITE"


def apply():
    _keep_one_parent()
    _skip_searches()


def _keep_one_parent():
    """A new parent is a new Python. Only answers need its hash seed, as effects are large."""
    afresh = Launcher.afresh

    def for_answers(launcher):
        launcher.is_asked_afresh = True
        try:
            return afresh(launcher)
        finally:
            launcher.is_asked_afresh = False

    Launcher.afresh, Launcher.is_asked_afresh = for_answers, False
    Launcher.renews_parents = property(lambda launcher: launcher.is_asked_afresh, lambda *_: None)


def _skip_searches():
    """pytest looks through all packages for a plugin that is named by its module."""
    manager = _pytest.config.PytestPluginManager
    search = manager.load_setuptools_entrypoints

    def unless_a_module(self, group, name=None):
        return 0 if "." in (name or "") else search(self, group, name)

    manager.load_setuptools_entrypoints = unless_a_module
    _pytest.fixtures.FixtureManager._check_for_wrapped_fixture = lambda *_, **__: None
