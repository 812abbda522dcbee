"""Loaded with `-p` into the gate: keeps benchmarks brief, reports what happened, calls hooks."""

import json
import os
import time
import traceback
from collections.abc import Generator
from pathlib import Path
from types import MappingProxyType
from typing import Any

import pytest

from pytest_autoresearch import flags
from pytest_autoresearch.inside import isolation, quiet
from pytest_autoresearch.inside.calls import Call, take_over
from pytest_autoresearch.values import Result, Run

SPEC_VARIABLE = "AUTORESEARCH_GATE"
_BRIEF_SECONDS = 0.005

_FOLDER = Path(os.environ[SPEC_VARIABLE])
_SPEC = json.loads((_FOLDER / "spec.json").read_bytes())
isolation.enter(_SPEC["isolation"])
quiet.skip_benchmark_start_up()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    if _SPEC["quiet"]:
        pluginmanager.register(quiet.Quiet(_SPEC["covered"]))


def _id(nodeid: str) -> str:
    return isolation.stable_id(nodeid, _SPEC["isolation"]["tree"])


def _tell(event: str, **facts: object) -> None:
    # Not `open` or `print`: tests replace those.
    events = os.open(_FOLDER / "events", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(events, json.dumps({"event": event, **facts}).encode() + b"\n")
    os.close(events)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    try:
        loaded = yield
        for flag in flags.undefined(parser, args):
            raise pytest.UsageError(flags.complaint(parser, flag))
        return loaded
    except pytest.UsageError:
        raise
    except BaseException as error:
        _tell("broken", id="", output="".join(traceback.format_exception(error, limit=-3)))
        raise


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    quiet.mute_benchmark_outputs(config)
    if _SPEC["only"]:
        files = {config.rootpath / test.partition("::")[0] for test in _SPEC["only"]}
        config.args = sorted(map(str, files))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter(config))
    return (yield)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if (only := _SPEC["only"]) is not None:
        wanted = set(only)
        items[:] = [i for i in items if wanted & {_id(i.nodeid), i.nodeid.partition("::")[0]}]


def pytest_sessionfinish() -> None:
    _tell("imported", files=isolation.audit(_SPEC["isolation"])[0])


def _briefly(call: Call) -> None:
    spent = 0.0
    for _ in range(min(call.most_calls or call.fixture._min_rounds, 5)):
        spent += call.batch(1).wall
        if spent > _BRIEF_SECONDS:
            break


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Generator[None, Any, Any]:
    fixture = yield
    if fixturedef.argname == "benchmark":
        take_over(fixture, _briefly)
    return fixture


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    # On the report, these facts also reach us from xdist's workers.
    report.autoresearch = {
        "measures": bool({"benchmark", "record_metric"} & set(getattr(item, "fixturenames", ()))),
        # Doctests and linters' items are collected from source files, which stay editable.
        "in_test_module": isinstance(item, pytest.Function)
        or (item.path.suffix not in (".py", ".pyi") and not isinstance(item, pytest.DoctestItem)),
    }
    return report


class _Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: pytest.Session | None = None
        facts = _SPEC["run"]
        self._run = facts and Run(
            **facts | {"root": config.rootpath, "files": tuple(facts["files"])}
        )

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            _tell("broken", id=report.nodeid, output=report.longreprtext[-4000:])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._run and _SPEC["only"] is None:
            self._call("before_run")
        return (yield)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _tell("started", id=_id(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            _tell(
                "tested",
                id=_id(report.nodeid),
                outcome=report.outcome,
                # xdist makes up a report, in no phase, for a test that took its worker down.
                died=report.when not in ("setup", "call", "teardown"),
                output=report.longreprtext[-4000:] if report.failed else "",
                **getattr(report, "autoresearch", {}),
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        """Report the outcome, then stay for as long as the run has hooks to call."""
        if self._session is None:
            return
        hook, code = self._config.hook, int(self._session.exitstatus)
        green = self._run and code in (0, 5) and _SPEC["only"] is None
        later = [
            name
            for name in ("veto", "after_run")
            if self._run and getattr(hook, f"pytest_autoresearch_{name}").get_hookimpls()
        ]
        plugins = (
            getattr(each, "__file__", "") for each in self._config.pluginmanager.get_plugins()
        )
        _tell(
            "finished",
            code=code,
            objections=self._call("check") if green else [],
            hooks=later,
            conftests=[file for file in plugins if os.path.basename(file or "") == "conftest.py"],
        )
        while later and not (_FOLDER / "over").exists():
            time.sleep(0.02)
            for name in later[:]:
                if (request := _FOLDER / name).exists():
                    later.remove(name)
                    answers = self._call(name, result=_result(json.loads(request.read_bytes())))
                    _tell("answered", hook=name, answers=answers)

    def _call(self, name: str, **values: object) -> list[str]:
        try:
            hook = getattr(self._config.hook, f"pytest_autoresearch_{name}")
            return [str(answer) for answer in hook(run=self._run, **values) if answer]
        except Exception:
            _tell("hook_failed", hook=name, output=traceback.format_exc(limit=-3))
            return []
        finally:
            print(end="", flush=True)


def _result(entry: dict[str, Any]) -> Result:
    interval = entry.get("interval")
    return Result(
        status=entry["status"],
        reason=entry.get("reason"),
        message=entry["message"],
        metric=entry["metric"] if entry.get("pairs") else None,
        ratio=entry.get("ratio"),
        interval=(interval[0], interval[1]) if interval else None,
        metrics=MappingProxyType(entry.get("metrics", {})),
    )
