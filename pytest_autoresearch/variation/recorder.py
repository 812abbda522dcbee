"""Loaded with `-p` into a pytest run of its own: writes down the calls that the tests make."""

import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Generator
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

import cloudpickle
import pytest

from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.variation.calls import Calls, Step
from pytest_autoresearch.variation.messages import (
    RECORDER_VARIABLE,
    RecordedCall,
    RecordedTest,
    RecorderSpec,
)
from pytest_autoresearch.variation.public_names import PublicNames, own_path
from pytest_autoresearch.variation.spelling import Secrets
from pytest_autoresearch.worker.isolation import roots_among
from pytest_autoresearch.worker.protocol import decode, encode
from pytest_autoresearch.worker.stores import attributes

# A test that goes on for longer is in a loop, and is ended.
_STEPS_A_TEST, _STEPS_AT_COLLECTION, _EVENTS_A_TEST = 200, 2_000, 200_000
# Of a test's parameters, and of the calls of one function that ran the same functions.
_MOST_ALIKE = 100
_FOREIGN = -1


class _Recorder:
    def __init__(self, spec: RecorderSpec) -> None:
        self._spec, self._folder = spec, os.getcwd() + os.sep
        self._until = time.monotonic() + spec.seconds
        self._names = PublicNames(spec.tree)
        self._calls = Calls(self._names, self._text)
        self._secrets = Secrets(spec.secret_files)
        # By the id of a code object: the place of its function, and what keeps that id its own.
        self._places: dict[int, tuple[int, CodeType]] = {}
        self._functions: dict[str, int] = {}
        self._functions_told = 0
        self._steps: list[Step] = []
        self._excused: list[str] = []
        self._reached: set[int] = set()
        self._outermost: FrameType | None = None
        self._open: Step | None = None
        self._events_left = self._steps_left = 0
        self._is_in_a_test = False
        self._written: set[tuple[str, ...]] = set()
        self._alike = Counter[tuple[str, frozenset[int]]]()

    def _text(self, text: str) -> str:
        return self._secrets.checked(text).removeprefix(self._folder)

    def _trace(self, frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        self._events_left -= 1
        if self._events_left < 0:
            self._give_up()
        place = (self._places.get(id(code)) or self._place(code))[0]
        if self._outermost is None and (place != _FOREIGN or self._names.is_entry(code)):
            self._begin(frame)
        if place != _FOREIGN:
            # What a generator or a callback runs later is put down to the last call.
            self._reached.add(place)
        return self._trace_outermost if frame is self._outermost else None

    def _place(self, code: CodeType) -> tuple[int, CodeType]:
        place = _FOREIGN
        if path := own_path(code.co_filename, self._spec.tree):
            name = f"{path}:{code.co_qualname.partition('.<')[0]}"
            place = self._functions.setdefault(name, len(self._functions))
        elif code.co_filename.startswith("<") and code.co_name in ("__init__", "__new__"):
            self._refresh()
        found = self._places[id(code)] = place, code
        return found

    def _refresh(self) -> None:
        if self._outermost is None:  # Or else a module may be only half there.
            self._names.refresh()

    def _begin(self, frame: FrameType) -> None:
        self._open = None
        if frame.f_code.co_name != "<module>":
            self._refresh()
            # A value may raise anything when it is looked at, and the test must not notice.
            with suppress(Exception):
                self._open = self._calls.begin(frame)
            self._steps_left -= 1
        self._outermost, frame.f_trace_lines = frame, False
        if self._open:
            self._steps.append(self._open)
            self._reached = self._open.reached

    def _trace_outermost(self, _frame: FrameType, event: str, result: object) -> Any:
        if event == "return":
            self._outermost = None
            if self._open:
                self._calls.end(self._open, result)
            if self._steps_left <= 0:
                self._give_up()
        return self._trace_outermost

    def _give_up(self) -> None:
        sys.settrace(None)
        if self._is_in_a_test:  # A fixture or a module has to be finished for the next.
            pytest.skip("Enough of it is recorded.")

    def _start(self, steps: int, is_in_a_test: bool = False) -> None:
        self._is_in_a_test = is_in_a_test
        self._outermost, self._reached = None, set()
        self._events_left, self._steps_left = _EVENTS_A_TEST, steps
        sys.settrace(self._trace)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """A test's parameters may be objects of the project."""
        if not isinstance(collector, pytest.Module):
            return (yield)
        self._start(_STEPS_AT_COLLECTION)
        try:
            return (yield)
        finally:
            sys.settrace(None)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        held_out = set(self._spec.held_out)
        by_function: dict[str, list[pytest.Item]] = defaultdict(list)
        for item in items:
            if item.nodeid.partition("::")[0] not in held_out:
                by_function[item.nodeid.partition("[")[0]].append(item)
        chosen = {i for its in by_function.values() for i in its[:: len(its) // _MOST_ALIKE + 1]}
        items[:] = [item for item in items if item in chosen]
        # A runner cannot import the tests, so what they define travels by value.
        for module in list(sys.modules.values()):
            file = str(attributes(module).get("__file__"))
            if file.startswith(self._spec.tree) and looks_like_a_test(file[len(self._spec.tree) :]):
                with suppress(ValueError):  # It is there under another name than its own.
                    cloudpickle.register_pickle_by_value(module)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        self._start(_STEPS_A_TEST)
        try:
            return (yield)
        finally:
            sys.settrace(None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        earlier = len(self._steps)
        self._start(_STEPS_A_TEST, is_in_a_test=True)
        try:
            return (yield)
        finally:
            sys.settrace(None)
            answers = (
                each.kwargs.get("answer", True) for each in item.iter_markers("autoresearch")
            )
            is_excused = any(answer is not True for answer in answers)
            self._excused += [step.function for step in self._steps[earlier:] if is_excused]

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        calls = list(filter(None, map(self._recorded, self._steps)))
        new_functions = list(self._functions)[self._functions_told :]
        excused, self._excused = self._excused, []
        self._steps, self._functions_told = [], len(self._functions)
        is_last = item is item.session.items[-1]
        roots = roots_among(sys.path, [self._spec.tree])
        # Not `open`: tests replace that.
        output = os.open(self._spec.output, os.O_WRONLY | os.O_APPEND)
        os.write(output, encode(RecordedTest(calls, new_functions, excused, is_last, roots)))
        os.close(output)
        if time.monotonic() > self._until:
            item.session.shouldstop = "The time for recording is over."

    def _recorded(self, step: Step) -> RecordedCall | None:
        steps, lines = [*step.needs, step], step.lines()
        reached = frozenset().union(*(each.reached for each in steps))
        if tuple(lines) in self._written or self._alike[step.function, reached] >= _MOST_ALIKE:
            return None
        self._written.add(tuple(lines))
        self._alike[step.function, reached] += 1
        modules = sorted({module for each in steps for module in each.modules})
        return RecordedCall(lines, [each.function for each in steps], modules, sorted(reached))


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Recorder(decode(os.environ[RECORDER_VARIABLE].encode())))
