"""Find out which of a candidate's changed lines never run."""

import ast
import inspect
import re
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from pytest_autoresearch.model.kinds import has_a_binary
from pytest_autoresearch.worker.protocol import ChangedLines, UnrunLines

_EVENTS_BETWEEN_CHECKS = 500
# One of the two that Python reserves for no kind of tool.
_TOOL = 4
_COMPILER = re.compile(
    r"\b(n?jit(class)?|register_jitable|cfunc|stencil|(gu)?vectorize|(nb|numba)\.\w+)\b"
)


class LineWatch:
    """Only lines in functions count. It stops once all have run, or its time is spent.

    Before Python 3.12 it has to trace, which slows all code down. So it starts as late as it can.
    """

    def __init__(self, tree: str, changed: ChangedLines) -> None:
        self._names = {str(Path(tree, path)): path for path in changed.lines}
        self._unrun = {
            file: lines_in_functions(file).intersection(changed.lines[path])
            for file, path in self._names.items()
        }
        self._modules = {Path(file.removesuffix("__init__.py")).stem for file in self._names}
        self._seconds, self._clocks = changed.seconds, (time.process_time,)
        self._events, self._deadline = 0, 0.0
        self._has_started = self._is_tracing = self._gave_up = False
        self._one_is_enough = changed.one_is_enough
        if not self._one_is_enough:
            sys.meta_path.insert(0, self)

    @property
    def has_its_answer(self) -> bool:
        return self._one_is_enough and not any(self._unrun.values())

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name.rpartition(".")[2] in self._modules:
            self.start()

    def start(self) -> None:
        if self._has_started or not any(self._unrun.values()):
            return
        self._has_started = True
        if sys.version_info >= (3, 12):
            self._gave_up = sys.monitoring.get_tool(_TOOL) is not None
            if not self._gave_up:
                sys.monitoring.use_tool_id(_TOOL, "autoresearch")
                sys.monitoring.register_callback(_TOOL, sys.monitoring.events.LINE, self._monitor)
                sys.monitoring.set_events(_TOOL, sys.monitoring.events.LINE)
        elif sys.gettrace():  # Coverage or a debugger.
            self._gave_up = True
        else:
            self._is_tracing, self._deadline = True, self._clocks[0]() + self._seconds
            threading.settrace(self._trace)
            sys.settrace(self._trace)

    def result(self) -> UnrunLines:
        was_displaced = self._is_tracing and sys.gettrace() != self._trace
        self._stop()
        unrun = {self._names[file]: sorted(lines) for file, lines in self._unrun.items() if lines}
        return UnrunLines(unrun, is_certain=not (unrun and (self._gave_up or was_displaced)))

    def _ran(self, unrun: set[int], line: int) -> None:
        unrun.discard(line)
        for lines in self._unrun.values() if self._one_is_enough else ():
            lines.clear()

    def _monitor(self, code: CodeType, line: int) -> object:
        if line in (unrun := self._unrun.get(code.co_filename, set())):
            self._ran(unrun, line)
        return sys.monitoring.DISABLE  # type: ignore[attr-defined,unused-ignore]

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        self._events += 1
        unrun = self._unrun.get(frame.f_code.co_filename)
        if unrun and event == "line" and frame.f_lineno in unrun:
            self._ran(unrun, frame.f_lineno)
            self._is_tracing = any(self._unrun.values())
        if not self._events % _EVENTS_BETWEEN_CHECKS and self._clocks[0]() > self._deadline:
            self._is_tracing, self._gave_up = False, True
        if not self._is_tracing:
            self._stop()
        return self._trace if unrun and self._is_tracing else None

    def _stop(self) -> None:
        self._is_tracing = False
        if sys.gettrace() == self._trace:
            threading.settrace(None)
            sys.settrace(None)


def lines_in_functions(file: str) -> set[int]:
    """Those that Python runs itself. Of machine code, no line is seen to run."""
    if has_a_binary(Path(file)):
        return set()
    try:
        tree = ast.parse(Path(file).read_bytes(), file)
        module = compile(tree, file, "exec", dont_inherit=True)
    except (OSError, SyntaxError, SyntaxWarning, ValueError):
        return set()
    lines = {
        line
        for code in nested_code(module)
        if code.co_flags & inspect.CO_OPTIMIZED
        for _, _, line in code.co_lines()
        if line and line != code.co_firstlineno
    }
    return lines.difference(*_compiled_on_use(tree))


def _compiled_on_use(module: ast.Module) -> Iterator[range]:
    nodes = list(ast.walk(module))
    handed_over = {
        argument.id
        for node in nodes
        if isinstance(node, ast.Call)
        for argument in node.args[:1]
        if isinstance(argument, ast.Name) and _COMPILER.search(ast.unparse(node.func))
    }
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and (
            node.name in handed_over
            or _COMPILER.search(" ".join(map(ast.unparse, node.decorator_list)))
        ):
            yield range(node.lineno, (node.end_lineno or node.lineno) + 1)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)
