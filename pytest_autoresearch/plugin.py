"""Options, fixture and marker. The rest loads only when asked to. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Generator

import pytest

from pytest_autoresearch import hookspecs
from pytest_autoresearch.model.options import FLAGS, OPTIONS, READER, RUNNING

_EXIT_CODE = pytest.StashKey[int]()

_ONLY_LOOKING = (
    *("help", "version", "collectonly", "markers", "showfixtures", "show_fixtures_per_test"),
    *("setuponly", "setupplan", "cacheshow"),
)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("autoresearch", "experiment loop")
    group.addoption(
        "--autoresearch",
        action="store_true",
        help="run the tests, measure the working tree against HEAD, then commit or revert",
    )
    for name, (value, text) in FLAGS.items():
        if value:
            action = "append" if "=" in value else "store"
            group.addoption(f"--autoresearch-{name}", action=action, metavar=value, help=text)
        else:
            group.addoption(f"--autoresearch-{name}", action="store_true", help=text)
    for name, text in OPTIONS.items():
        parser.addini(f"autoresearch_{name}", text)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    """Take over before any conftest is imported: this process never runs the candidate."""
    options = early_config.known_args_namespace
    is_ours = RUNNING in os.environ or early_config.pluginmanager.has_plugin(READER)
    if is_ours or any(getattr(options, name, None) for name in _ONLY_LOOKING):
        return (yield)
    if not options.autoresearch:
        for name in FLAGS:
            if getattr(options, f"autoresearch_{name}".replace("-", "_")) not in (None, False):
                raise pytest.UsageError(f"--autoresearch-{name} needs --autoresearch as well")
        loaded = yield
        if any(arg.startswith("--auto") for arg in args):
            from pytest_autoresearch.worker import misspelt_flags

            if complaint := misspelt_flags.first_complaint(parser, args):
                raise pytest.UsageError(complaint)
        return loaded

    # Rewriting the assertions of our own modules would cost more than importing them.
    finders = sys.meta_path[:]
    sys.meta_path[:] = [each for each in finders if not hasattr(each, "mark_rewrite")]
    try:
        from pytest_autoresearch.worker.parent import fork_from_here

        warm = fork_from_here()  # Before it is weighed down with what only this process needs.
        gc.disable()  # Imports make many objects and little garbage.
        from pytest_autoresearch.run.supervisor import main

        gc.freeze()
        gc.enable()
        early_config.stash[_EXIT_CODE] = main(early_config, parser, args, warm)
    finally:
        sys.meta_path[:] = finders
    # The run is over. Leave the rest of pytest's start-up nothing to do on its way to the exit.
    args.clear()
    options.noconftest, options.cov_source, options.capture = True, [], "no"
    try:
        return (yield)
    except Exception:
        return []


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    return config.stash.get(_EXIT_CODE, None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        'autoresearch(role="guard", answer=KEY): a guard is not scored, but must not get worse; '
        "answers are compared by KEY, or not at all if that is False. Also exclusive=True, "
        'max_regression="30%" and weight=2',
    )


class _Recorder:
    def __init__(self) -> None:
        self.recorded_metrics: dict[str, float] = {}

    def __call__(self, name: str, value: float) -> None:
        self.recorded_metrics[name] = value


@pytest.fixture
def record_metric() -> Callable[[str, float], None]:
    """Report a number to `pytest --autoresearch`: `record_metric("accuracy", 0.93)`."""
    return _Recorder()
