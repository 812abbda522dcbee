"""Switch off what a project's pytest configuration does besides running tests."""

import os
import sys
from argparse import Namespace
from collections.abc import Generator

import pytest

# The run writes `--benchmark-json` itself, from the measured figures.
_BENCHMARK_OUTPUTS: dict[str, object] = {
    "benchmark_json": None,
    "benchmark_save": None,
    "benchmark_autosave": None,
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "benchmark_histogram": [],
    "benchmark_cprofile": None,
    # These would leave the gate with nothing but benchmarks.
    "benchmark_only": False,
    "codspeed": False,
}
_EXTRAS: dict[str, object] = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "distload": False,
    "looponfail": False,
    "memray": False,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "stepwise": False,
    "maxfail": 0,
}


def set_options(namespace: Namespace, values: dict[str, object]) -> None:
    for name, value in values.items():
        if hasattr(namespace, name):
            setattr(namespace, name, value)


def as_argument(path: str) -> str:
    """A file or node id for pytest, which takes a `[` in a path for the start of a parameter."""
    file, colons, test = path.partition("::")
    if "[" in file:
        file = os.path.relpath(file)
    if "[" in file:
        return os.path.dirname(file.partition("[")[0]) or os.curdir
    return file + colons + test


def mute_benchmark_outputs(config: pytest.Config) -> None:
    set_options(config.option, _BENCHMARK_OUTPUTS)


def _pass_for_codspeed(config: pytest.Config) -> None:
    """The project sees the flag, but the plugin, which would do the timing, is gone."""
    plugin = sys.modules.get("pytest_codspeed.plugin")
    if plugin and config.pluginmanager.is_registered(plugin):
        config.pluginmanager.unregister(plugin)
    set_options(config.option, {"codspeed": True})


def give_django_own_databases(config: pytest.Config, side: str, is_first_pair: bool) -> None:
    """pytest-django adds this variable to the name of each test database."""
    variable = "TOX_PARALLEL_ENV"
    os.environ[variable] = "_".join(filter(None, (os.environ.get(variable), side)))
    if is_first_pair:
        # Under --reuse-db, it would still hold the migrations of an earlier candidate.
        config.option.create_db = True


class Quiet:
    """No parallel workers, no report files, no debugger; coverage only if `covered`."""

    def __init__(self, covered: bool = False, codspeed: bool = False) -> None:
        self._codspeed = codspeed
        self._options = dict(_EXTRAS)
        if covered:
            self._options["cov_report"] = {"term": None}
        else:
            self._options["cov_source"] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config
    ) -> Generator[None, object, object]:
        set_options(early_config.known_args_namespace, self._options)
        if self._codspeed:
            sys.argv.append("--codspeed")
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        set_options(config.option, self._options)
        mute_benchmark_outputs(config)
        if self._codspeed:
            _pass_for_codspeed(config)
        return (yield)
