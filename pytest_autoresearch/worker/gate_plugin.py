"""Loaded with `-p` into the gate: keeps benchmarks brief, reports what happened, calls hooks.

PYTEST_DONT_REWRITE
"""

import os
import signal
import sys
import time
import traceback
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import pytest

from pytest_autoresearch.model.testfiles import is_conftest
from pytest_autoresearch.values import Result
from pytest_autoresearch.worker import (
    benchmark_internals,
    isolation,
    misspelt_flags,
    pytest_internals,
    quiet,
)
from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.fixture import Fixtures
from pytest_autoresearch.worker.items import (
    id_of,
    identify,
    is_marked,
    stable_id,
    uses_a_fixture_of_ours,
    uses_timing_fixture,
)
from pytest_autoresearch.worker.lines import LineWatch
from pytest_autoresearch.worker.protocol import (
    EXPORT,
    Answered,
    Broken,
    Export,
    GateEnded,
    GateSpec,
    HookCall,
    HookFailed,
    Message,
    Misused,
    Started,
    Tested,
    decode,
    encode,
)
from pytest_autoresearch.worker.streams import write_utf8

SPEC_VARIABLE = "AUTORESEARCH_GATE"
_BRIEF_SECONDS = 0.005
_LONGEST_REPORT = 100_000

_FOLDER = Path(os.environ[SPEC_VARIABLE])
_SPEC: GateSpec = decode((_FOLDER / "spec").read_bytes())
isolation.enter(_SPEC.isolation)
benchmark_internals.skip_start_up()
write_utf8()
if sys.platform == "win32":
    # Ctrl-Break is all that can be sent to one process group there.
    signal.signal(signal.SIGBREAK, signal.default_int_handler)
_LINES = LineWatch(_SPEC.isolation.tree, _SPEC.changed) if _SPEC.changed else None


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.register(Fixtures(_briefly))
    if _SPEC.quiet:
        pluginmanager.register(quiet.Quiet(_SPEC.covered))


def _id(nodeid: str) -> str:
    return stable_id(nodeid, _SPEC.isolation.tree)


def _tell(event: Message) -> None:
    # Not `open` or `print`: tests replace those.
    events = os.open(_FOLDER / "events", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(events, encode(event))
    os.close(events)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    try:
        loaded = yield
        for flag in misspelt_flags.undefined(parser, args):
            raise pytest.UsageError(misspelt_flags.complaint(parser, flag))
        return loaded
    except pytest.UsageError as error:
        _tell(Misused(str(error)))
        raise
    except BaseException as error:
        _tell(Broken("", "".join(traceback.format_exception(error, limit=-3))))
        raise


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    exports = bool(getattr(config.option, "benchmark_json", None)) and not _SPEC.quiet
    quiet.mute_benchmark_outputs(config)
    if _SPEC.stops_at_a_failure:
        config.option.maxfail = 1
    if _SPEC.only:
        files = {config.rootpath / test.partition("::")[0] for test in _SPEC.only}
        config.args = sorted({quiet.as_argument(str(file)) for file in files})
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter(config, exports))
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Generator[None, None, None]:
    tree = _SPEC.isolation.tree
    identify(items, tree)
    yield
    if (only := _SPEC.only) is not None:
        wanted = set(only)
        items[:] = [i for i in items if wanted & {id_of(i, tree), i.nodeid.partition("::")[0]}]


def pytest_runtest_setup() -> None:
    if _LINES:
        _LINES.start()


def pytest_runtest_teardown(item: pytest.Item) -> None:
    if _LINES and _LINES.has_its_answer:
        item.session.shouldstop = "A test ran a changed line."


def pytest_sessionfinish() -> None:
    _tell(replace(isolation.audit(_SPEC.isolation), unrun=_LINES.result() if _LINES else None))


def _briefly(call: Call) -> None:
    spent = 0.0
    for _ in range(
        min(call.most_calls or benchmark_internals.options_of(call.fixture).min_rounds, 5)
    ):
        spent += call.batch(1).wall
        if spent > _BRIEF_SECONDS:
            break


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if report.failed and len(text := report.longreprtext) > _LONGEST_REPORT:
        lines = [line if len(line) <= 500 else f"{line[:500]}…" for line in text.splitlines()]
        report.longrepr = "\n".join(
            lines if len(lines) <= 200 else [*lines[:100], "…", *lines[-100:]]
        )
    # On the report, these facts also reach us from xdist's workers.
    asked_for = pytest_internals.fixtures_set_up(item)
    is_benchmark = "benchmark" in asked_for or uses_timing_fixture(item)
    report.autoresearch = {
        "test": id_of(item, _SPEC.isolation.tree),
        "measures": is_benchmark or is_marked(item) or uses_a_fixture_of_ours(item),
        "is_benchmark": is_benchmark,
        # Doctests and linters' items are collected from source files, which stay editable.
        "in_test_module": isinstance(item, pytest.Function)
        or (item.path.suffix not in (".py", ".pyi") and not isinstance(item, pytest.DoctestItem)),
    }
    return report


class _Reporter:
    def __init__(self, config: pytest.Config, exports: bool) -> None:
        self._config = config
        self._exports = exports
        self._session: pytest.Session | None = None
        run = _SPEC.run
        self._run = run and replace(run, root=config.rootpath, files=tuple(run.files))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            _tell(Broken(report.nodeid, report.longreprtext[-4000:]))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._run and _SPEC.only is None:
            self._call("before_run")
        return (yield)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _tell(Started(_id(nodeid)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            tested = Tested(
                passed=report.passed,
                failed=report.failed,
                # xdist makes up a report, in no phase, for a test that took its worker down.
                died=report.when not in ("setup", "call", "teardown"),
                output=report.longreprtext[-4000:] if report.failed else "",
                seconds=report.duration if report.passed else 0.0,
                **getattr(report, "autoresearch", {"test": _id(report.nodeid)}),
            )
            _tell(tested)

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        """Report the outcome, then stay for as long as the run has hooks to call."""
        if self._session is None:
            return
        hook, code = self._config.hook, int(self._session.exitstatus)
        green = self._run and code in (0, 5) and _SPEC.only is None
        later = [
            name
            for name in ("veto", "after_run")
            if self._run and getattr(hook, f"pytest_autoresearch_{name}").get_hookimpls()
        ]
        if self._exports:
            later.append(EXPORT)
        plugins = self._config.pluginmanager.get_plugins()
        files = (getattr(plugin, "__file__", None) or "" for plugin in plugins)
        conftests = list(filter(is_conftest, files))
        prepares = bool(hook.pytest_autoresearch_before_run.get_hookimpls())
        _tell(GateEnded(code, self._call("check") if green else [], later, conftests, prepares))
        while later and not (_FOLDER / "over").exists():
            time.sleep(0.02)
            if (request := _FOLDER / "call").exists():
                call: HookCall = decode(request.read_bytes())
                request.unlink()
                _tell(Answered(self._call(call.name, call.argument)))

    def _call(self, name: str, argument: Result | Export | None = None) -> list[str]:
        try:
            if isinstance(argument, Export):
                _write_benchmark_json(self._config, argument)
                return []
            values = {"result": _read_only(argument)} if argument else {}
            hook = getattr(self._config.hook, f"pytest_autoresearch_{name}")
            return [str(answer) for answer in hook(run=self._run, **values) if answer]
        except Exception:
            _tell(HookFailed(name, traceback.format_exc(limit=-3)))
            return []
        finally:
            print(end="", flush=True)


def _read_only(result: Result) -> Result:
    interval = result.interval and (result.interval[0], result.interval[1])
    return replace(result, interval=interval, metrics=MappingProxyType(result.metrics))


def _write_benchmark_json(config: pytest.Config, export: Export) -> None:
    """pytest-benchmark's file, made by its hooks from the measured times. A pair is a round."""
    benchmarks = [
        benchmark_internals.stats_from(description, export.seconds[test])
        for test, description in export.descriptions.items()
    ]
    hook = config.hook
    machine = hook.pytest_benchmark_generate_machine_info(config=config)
    hook.pytest_benchmark_update_machine_info(config=config, machine_info=machine)
    # The working tree need not hold what was measured, and a copy is in no repository.
    commit = hook.pytest_benchmark_generate_commit_info(config=config) | export.commit_info
    hook.pytest_benchmark_update_commit_info(config=config, commit_info=commit)
    document = hook.pytest_benchmark_generate_json(
        config=config,
        benchmarks=benchmarks,
        include_data=True,
        machine_info=machine,
        commit_info=commit,
    )
    hook.pytest_benchmark_update_json(config=config, benchmarks=benchmarks, output_json=document)
    Path(export.path).parent.mkdir(parents=True, exist_ok=True)
    Path(export.path).write_text(benchmark_internals.as_json(document))
