"""Switch off what a project's pytest configuration does besides running tests."""

import os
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


def skip_benchmark_start_up() -> None:
    """pytest-benchmark runs git six times, and `file` once, to name results that we never save."""
    from pytest_benchmark import plugin, session

    plugin.get_tag = session.get_machine_id = lambda: "autoresearch"


class Quiet:
    """No parallel workers, no report files, no debugger; coverage only if `covered`."""

    def __init__(self, covered: bool = False) -> None:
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
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        set_options(config.option, self._options)
        mute_benchmark_outputs(config)
        return (yield)
