"""Run one case under limits, and say how it ended."""

import base64
import dis
import io
import numbers
import random
import reprlib
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import islice
from types import FrameType
from typing import Any

from pytest_autoresearch.model.answers import RESULT, Value
from pytest_autoresearch.variation.guard import Guard, Stop
from pytest_autoresearch.variation.messages import Ending, Prepare, Trial, TryCases
from pytest_autoresearch.variation.public_names import own_path
from pytest_autoresearch.variation.script import Script
from pytest_autoresearch.worker.answers.classes import Layout
from pytest_autoresearch.worker.answers.reader import Reader

MOST_ITEMS = 200
# A call that waits gets this many times its CPU time.
PATIENCE = 5
_ANSWER_BYTES = 2**18
_RAISE = dis.opmap["RAISE_VARARGS"]
_FILE, _IMPORT = "<case>", "_find_and_load"
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = _BRIEF.maxlong = 200
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = 12


class iterator(list[object]):
    """What an iterator gave. Its name is shown where the other side returns a list."""

    def __repr__(self) -> str:
        return f"iter({_BRIEF.repr(list(self))})"


class _Reader(Reader):
    """Reads in this process, which is thrown away, and takes a whole number of any type as one."""

    _known_layouts: dict[type, Layout] = {}  # noqa: RUF012

    def __init__(self, aliases: dict[str, str]) -> None:
        super().__init__(aliases, _ANSWER_BYTES)
        self._layouts = self._known_layouts

    def read_all(self, result: object, others: dict[str, object]) -> bytes:
        roots = self.read(result, {}).nodes[0].attributes
        place = len(self.run_code().nodes)
        self._memo.clear()  # Or `return self` would differ from returning a copy.
        self.read(None, others)
        inputs = self.run_code().nodes.pop(place).attributes
        roots.update({name: inputs[name] for name in others})
        return self.answer.to_bytes()

    def _value(self, value: Any, route: Any) -> Value:
        if type(value).__name__ in ("Decimal", "Fraction") and isinstance(value, numbers.Number):
            with suppress(ArithmeticError, ValueError):
                value = whole if value == (whole := int(value)) else value  # type: ignore[call-overload]
        return super()._value(value, route)


class Trials:
    def __init__(self, prepare: Prepare, namespace: dict[str, Any], guard: Guard) -> None:
        self._prepare, self._namespace, self._guard = prepare, namespace, guard
        watched = enumerate(prepare.watched.items())
        self._watched = {file: (place, set(lines)) for place, (file, lines) in watched}
        self._arcs = Counter[tuple[int, int, int]]()
        self._steps = self._imports = 0
        self._seconds, self._is_late = 0.0, False

    def run(self, source: str, order: TryCases) -> Trial:
        self._arcs, self._steps, self._imports = Counter(), 0, 0
        self._is_late = self._guard.has_stopped = False
        random.seed(order.seed)
        began, used, found = time.monotonic(), time.process_time(), dict[str, Any]()
        try:
            with self._limited(order.seconds):
                found = self._outcome(source, order.apart)
        except (Stop, MemoryError):
            self._is_late = True
        seconds = time.process_time() - used
        if self._is_late or self._guard.has_stopped:
            found = {"ending": Ending.STOPPED if self._guard.has_stopped else Ending.HUNG}
            seconds = time.monotonic() - began
        is_random = random.random() != random.Random(order.seed).random()
        arcs = [(*arc, times) for arc, times in self._arcs.items()]
        costs: dict[str, Any] = {"steps": self._steps, "seconds": seconds}
        return Trial(**found | costs, arcs=arcs, drew_random_numbers=is_random)

    def _outcome(self, source: str, shows: bool) -> dict[str, Any]:
        script, names = Script.of(source), dict(self._namespace)
        code = compile(script.module, _FILE, "exec", dont_inherit=True)
        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            self._guard.watch()
            sys.settrace(self._trace)
            try:
                exec(code, names)
                if hasattr(type(result := names[RESULT]), "__next__"):  # An ABC would take steps.
                    result = iterator(islice(result, MOST_ITEMS))
            except (Stop, MemoryError):
                raise
            except BaseException as error:
                sys.settrace(None)
                return self._raised(error, script, shows)
            sys.settrace(None)
            # How much of an iterator was taken is the function's own business.
            given = {n: names[n] for n in script.variables if not isinstance(names[n], Iterator)}
            printed = {"stdout": stdout.getvalue(), "stderr": stderr.getvalue()}
            answer = _Reader(self._prepare.aliases).read_all(result, given | printed)
            shown = _BRIEF.repr(result).replace("\n", "\\n") if shows else ""
        return {
            "ending": Ending.RETURNED,
            "answer": base64.b64encode(answer).decode(),
            "shown": shown,
        }

    def _raised(self, error: BaseException, script: Script, shows: bool) -> dict[str, Any]:
        origin = error.__traceback__
        assert origin
        while origin.tb_next:
            if (
                origin := origin.tb_next
            ).tb_frame.f_code.co_filename == _FILE and script.only_prepares(origin.tb_lineno):
                return {"ending": Ending.UNREACHED}
        code = origin.tb_frame.f_code
        is_own = (
            code.co_code[origin.tb_lasti] == _RAISE
            and not isinstance(error, AssertionError)
            and own_path(code.co_filename, self._prepare.isolation.tree)
        )
        return {
            "ending": Ending.REJECTED if is_own else Ending.STUMBLED,
            "classes": [f"{each.__module__}:{each.__qualname__}" for each in type(error).__mro__],
            "shown": _BRIEF.repr(error) if shows else "",
        }

    @contextmanager
    def _limited(self, seconds: float) -> Iterator[None]:
        """The referee ends the process if this does not end the call."""
        self._seconds = seconds
        try:
            self._set_timers(seconds)
            yield
        finally:
            self._set_timers(0)
            sys.settrace(None)
            sys.setprofile(None)

    def _set_timers(self, seconds: float) -> None:
        if sys.platform != "win32":
            signal.signal(signal.SIGVTALRM, self._on_time)
            signal.signal(signal.SIGALRM, self._on_time)
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
            signal.setitimer(signal.ITIMER_REAL, PATIENCE * seconds, seconds)

    def _on_time(self, *_: object) -> None:
        self._is_late = True
        raise Stop

    def _trace(self, frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        self._steps += not self._imports
        if code.co_name == _IMPORT:
            self._imports += 1
            self._set_timers(0)  # A module that was stopped halfway would spoil later calls.
            sys.setprofile(None)
            return self._trace_import
        watched = self._watched.get(code.co_filename)
        if not (watched and code.co_firstlineno in watched[1]):
            return None
        place, before, arcs = watched[0], 0, self._arcs

        def trace_lines(frame: FrameType, event: str, _: object) -> Any:
            nonlocal before
            if event == "line":
                self._steps += 1
                arcs[place, before, before := frame.f_lineno] += 1
            return trace_lines

        return trace_lines

    def _trace_import(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "return":
            self._imports -= 1
            if not self._imports and frame.f_back:
                self._set_timers(self._seconds)
                self._guard.watch()
                self._guard.check(frame.f_back)
        return self._trace_import
