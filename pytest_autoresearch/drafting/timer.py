"""Runs beside a workload: times its calls of the project's public names, and writes them down."""

import atexit
import dis
import inspect
import os
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic, thread_time
from types import CodeType, FrameType
from typing import Any

from pytest_autoresearch.variation.calls import Calls, Step
from pytest_autoresearch.variation.messages import RECORDER_VARIABLE, RecorderSpec
from pytest_autoresearch.variation.public_names import PublicNames, own_path
from pytest_autoresearch.variation.spelling import Secrets, Unspellable
from pytest_autoresearch.worker.answers.forked import is_side_effect
from pytest_autoresearch.worker.protocol import Message, decode, encode

_IMPORT = "_find_and_load"
_CALLS_A_FUNCTION = 30
# After this much time for writing down one function's calls, further ones are only timed.
_SPELLING_SECONDS = 1.0


class TimedCall(Message):
    lines: list[str]
    functions: list[str]
    modules: list[str]
    seconds: float
    setup_seconds: float
    is_lazy: bool


class Workload(Message):
    """One process's CPU time in the project's code: in all, by function and by dear call."""

    seconds: float
    functions: dict[str, float]
    calls: list[TimedCall]
    is_cut: bool


@dataclass(eq=False)
class _Call:
    function: str
    step: Step | None
    seconds: float = 0.0
    is_lazy: bool = False


class _Timer:
    """A call that could not be a benchmark, as it is private, takes no input or uses files, gives
    way to the calls that it makes."""

    def __init__(
        self,
    ) -> None:
        spec: RecorderSpec = decode(os.environ[RECORDER_VARIABLE].encode())
        self._spec, self._until, self.is_cut = spec, monotonic() + spec.seconds, False
        self.held_out = set(spec.held_out)
        self._names, self._secrets = PublicNames(spec.tree), Secrets(spec.secret_files)
        scratch, home = os.path.dirname(spec.output), os.path.expanduser("~") + os.sep
        self._places = (spec.tree, scratch, home, tempfile.gettempdir())
        self._steps = Calls(self._names, self._text, whole=True)
        self._is_own: dict[str, bool] = {}
        self._spelling, self._last_names = defaultdict[CodeType, float](float), dict[object, str]()
        self._calls: list[_Call] = []
        self._by_function = defaultdict[str, float](float)
        self._seconds = self._left_out = 0.0
        # Frames that have not returned, each with the time at which it began.
        self._outermost: tuple[FrameType, float] | None = None
        self._import: tuple[FrameType, float] | None = None
        self._open: tuple[FrameType, float, _Call] | None = None
        # What such a call makes may be the input of a later one.
        self._without_input: dict[FrameType, Step] = {}
        # The last call that returned an iterator, to which the work of generators is put down.
        self._lazy: _Call | None = None
        self._thread = threading.get_ident()
        sys.addaudithook(self._audit)

    def _text(self, text: str) -> str:
        """No path of this machine goes into a file that is to be committed."""
        if any(place in text for place in self._places if len(place) > 2):
            raise Unspellable
        return self._secrets.checked(text)

    def _now(self) -> float:
        return thread_time() - self._left_out

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_watched = self._open and not self._import and threading.get_ident() == self._thread
        if is_watched and (event == "open" or is_side_effect(event, arguments)):
            self._open = None

    def trace(self, frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        if self._import or (self._open and code.co_name != _IMPORT):
            return None
        if code.co_name == _IMPORT:
            self._import = frame, thread_time()
        elif self._runs_own(code):
            began = thread_time()
            call = self._begin(frame)
            self._spelling[code] += (spent := thread_time() - began)
            self._left_out += spent
            if call:
                self._open = frame, self._now(), call
            elif self._outermost and frame not in self._without_input:
                return None
            self._outermost = self._outermost or (frame, self._now())
        else:
            return None
        frame.f_trace_lines = False
        return self._trace_return

    def _runs_own(self, code: CodeType) -> bool:
        file = code.co_filename
        if file not in self._is_own:
            self._is_own[file] = bool(own_path(file, self._spec.tree))
        if not self._is_own[file] and file.startswith("<") and code.co_name == "__init__":
            self._names.refresh()  # A dataclass's may be the first call.
        return self._is_own[file] or self._names.is_entry(code)

    def _begin(self, frame: FrameType) -> _Call | None:
        code = frame.f_code
        is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        if self._spelling[code] > _SPELLING_SECONDS:
            name = self._last_names.get(code)
            return _Call(name, None) if name else None
        self._names.refresh()
        # A value may raise anything when it is looked at, and the workload must not notice.
        with suppress(Exception):
            if step := self._steps.begin(frame):
                if not frame.f_locals:
                    self._without_input[frame] = step
                    return None
                self._last_names[code] = step.function
                self._calls.append(call := _Call(step.function, step, is_lazy=is_generator))
                return call
        return self._lazy if is_generator else None

    def _trace_return(self, frame: FrameType, event: str, result: object) -> Any:
        if event != "return":
            return self._trace_return
        if self._import and frame is self._import[0]:
            self._left_out += thread_time() - self._import[1]
            self._import = None
        if step := self._without_input.pop(frame, None):
            self._steps.end(step, result)
        now = self._now()
        if self._open and frame is self._open[0]:
            (_, began, call), self._open = self._open, None
            if not _has_raised(frame):
                self._end(call, now - began, result)
        if self._outermost and frame is self._outermost[0]:
            self._seconds += now - self._outermost[1]
            self._outermost = None
        return self._trace_return

    def _end(self, call: _Call, seconds: float, result: object) -> None:
        if call.step and not call.seconds:
            self._steps.end(call.step, result)
            call.is_lazy |= isinstance(result, Iterator)
            self._lazy = call if call.is_lazy else self._lazy
        call.seconds += seconds
        self._by_function[call.function] += seconds

    def is_late(self) -> bool:
        self.is_cut = monotonic() > self._until
        return self.is_cut

    def write(self) -> None:
        sys.settrace(None)
        seconds = {call.step: call.seconds for call in self._calls}
        dearest = defaultdict[str, dict[tuple[str, ...], TimedCall]](dict)
        for call in sorted(self._calls, key=lambda each: -each.seconds):
            if call.step and call.seconds and len(dearest[call.function]) < _CALLS_A_FUNCTION:
                steps, lines = [*call.step.needs, call.step], call.step.lines()
                modules = sorted({module for step in steps for module in step.modules})
                functions = [step.function for step in steps]
                setup = sum(seconds.get(step, 0.0) for step in call.step.needs)
                found = TimedCall(lines, functions, modules, call.seconds, setup, call.is_lazy)
                dearest[call.function].setdefault(tuple(lines), found)
        calls = [call for each in dearest.values() for call in each.values()]
        with open(os.path.join(self._spec.output, str(os.getpid())), "wb") as output:
            output.write(encode(Workload(self._seconds, self._by_function, calls, self.is_cut)))


def _has_raised(frame: FrameType) -> bool:
    operation = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return not operation.startswith(("RETURN", "YIELD", "RESUME"))


def record_this_process() -> None:
    timer = _Timer()
    atexit.register(timer.write)
    sys.settrace(timer.trace)


def pytest_configure(config: Any) -> None:
    import pytest

    class Hooks:
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(self, item: pytest.Item) -> Any:
            if item.nodeid.partition("::")[0] not in timer.held_out:
                sys.settrace(timer.trace)
            try:
                return (yield)
            finally:
                sys.settrace(None)
                if timer.is_late():
                    item.session.shouldstop = "The time for recording is over."

        @pytest.hookimpl(tryfirst=True)
        def pytest_sessionfinish(self) -> None:
            timer.write()

    timer = _Timer()
    config.pluginmanager.register(Hooks())
