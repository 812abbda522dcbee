"""Options, fixture and marker. The rest loads only when asked to. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator

import pytest

from pytest_autoresearch import hookspecs

# Set for everything that a run starts, so that a pytest in there ignores the flag.
RUNNING = "AUTORESEARCH_RUNNING"
RECORDED = pytest.StashKey[dict[str, float]]()
_EXIT_CODE = pytest.StashKey[int]()

OPTIONS = {
    "objective": "the goal, in words",
    "benchmarks": "pytest arguments that select the metric's tests",
    "metric": "time (default), peak_memory, or a metric that tests or .auto/measure.sh report",
    "direction": "lower (default) or higher is better",
    "unit": "the metric's unit",
    "min_effect": "the smallest gain worth a commit (default 1%)",
    "max_regression": "how much worse one benchmark may get (default 5%)",
    "allow_caching": "accept gains that come only from remembering a repeated call",
    "guards": "limits on other metrics, one a line",
    "editable": "what an experiment may change, in gitignore syntax",
    "protected": "what it may not change besides the tests, in gitignore syntax",
    "build": "command that builds a tree in place",
    "checks": "further gate commands, one a line",
    "score_pattern": "regular expression whose group 1 is the metric in .auto/measure.sh's output",
    "max_time": "seconds of measuring before an open comparison ends",
    "max_pairs": "cap on repeats; 1 suits minutes-long metrics",
    "timeout": "seconds after which a gate, build, check or benchmark is stopped",
    "max_iterations": "experiments in a segment",
}
# Name after `--autoresearch-`: the kind of value it takes, if any, and its help.
FLAGS = {
    "note": ("TEXT", "the hypothesis: the run's description and the commit's subject"),
    "asi": ("KEY=VALUE", "a note to store with the run (repeatable)"),
    "dry-run": ("", "gate, compare and report, but change no file, ref or log"),
    "base": ("REF", "compare with the merge base of REF and HEAD; never commit or revert"),
    "candidate": ("REF", "with a base: judge this commit instead of the working tree"),
    "accept-neutral": ("", "keep a clean-up that is shown to be no worse"),
    "new-segment": ("", "start a new segment from HEAD, under the present settings"),
    "default": ("KEY=VALUE", "a setting for the session, where the ini file is silent"),
    "profile": ("", "only report where the benchmarks spend their time"),
    "json": ("PATH", "write the result as one JSON object"),
}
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
    if RUNNING in os.environ or any(getattr(options, name, None) for name in _ONLY_LOOKING):
        return (yield)
    if not options.autoresearch:
        for name in FLAGS:
            if getattr(options, f"autoresearch_{name}".replace("-", "_")) not in (None, False):
                raise pytest.UsageError(f"--autoresearch-{name} needs --autoresearch as well")
        loaded = yield
        if any(arg.startswith("--auto") for arg in args):
            from pytest_autoresearch import flags

            for flag in filter(flags.resembles_ours, flags.undefined(parser, args)):
                raise pytest.UsageError(flags.complaint(parser, flag))
        return loaded

    # Rewriting the assertions of our own modules would cost more than importing them.
    finders = sys.meta_path[:]
    sys.meta_path[:] = [each for each in finders if not hasattr(each, "mark_rewrite")]
    try:
        from pytest_autoresearch.inside.parent import fork_from_here

        warm = fork_from_here()  # Before it is weighed down with what only this process needs.
        from pytest_autoresearch.experiment.entry import main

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
        "markers", 'autoresearch(role="guard"): not scored, but must not get worse'
    )


@pytest.fixture
def record_metric(request: pytest.FixtureRequest) -> Callable[[str, float], None]:
    """Report a number to `pytest --autoresearch`: `record_metric("accuracy", 0.93)`."""

    def record(name: str, value: float) -> None:
        request.node.stash.setdefault(RECORDED, {})[name] = value

    return record
