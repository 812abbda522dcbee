"""Find what is allocated at the moment when a call's memory peaks."""

import gc
import sys
import tracemalloc
from collections.abc import Iterable
from functools import cache
from types import CodeType, FrameType
from typing import Any

from pytest_autoresearch.worker.profilers.recorder import Recorder, home_of
from pytest_autoresearch.worker.protocol import Home, Recorded

_DEEPEST = 100
# A snapshot is taken whenever the peak has grown by this much.
_GROWTH = 1.03
Place = tuple[str, int]


class Allocations(Recorder):
    def __init__(self, tree: str, seconds: float) -> None:
        super().__init__(tree, seconds)
        self._codes: dict[int, CodeType] = {}
        self._snapshot: tracemalloc.Snapshot | None = None
        self._peak = 0
        # What one line held at the peak and has freed by its end, which no snapshot can see.
        self._passing: tuple[int, list[Place]] = (0, [])
        self._frame: FrameType | None = None
        self._line = 0

    def __enter__(self) -> None:
        gc.collect()
        tracemalloc.start(_DEEPEST)
        sys.settrace(self._trace)

    def __exit__(self, *_: object) -> None:
        sys.settrace(None)
        self._look()
        tracemalloc.stop()

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        self._look()
        if event == "call":
            self._codes[id(frame.f_code)] = frame.f_code
        running = frame.f_back if event == "return" else frame
        self._frame, self._line = running, (running and running.f_lineno) or 0
        return self._trace

    def _look(self) -> None:
        held, peak = tracemalloc.get_traced_memory()
        if peak > self._peak * _GROWTH:
            self._peak, self._snapshot = peak, tracemalloc.take_snapshot()
            places, frame = list[Place](), self._frame
            while frame:
                places.append((frame.f_code.co_filename, frame.f_lineno if places else self._line))
                frame = frame.f_back
            self._passing = (peak - held, places)
            tracemalloc.reset_peak()

    def results(self, runs: int) -> list[Recorded]:
        self._code_at = cache(self._find_code)
        self._add(*self._passing)
        for held in self._snapshot.statistics("traceback") if self._snapshot else ():
            self._add(held.size, [(at.filename, at.lineno) for at in reversed(held.traceback)])
        return [self._recorded(runs)]

    def _add(self, size: int, leaf_first: Iterable[Place]) -> None:
        stack: list[int] = []
        lines = []
        for file, line in leaf_first:
            if file == __file__:
                return  # It is what looking takes.
            if home_of(file, self._tree)[0] == Home.HARNESS:
                break
            if code := self._code_at(file, line):
                number, home, _ = self._python(code)
                if home == Home.HARNESS:
                    break
                stack += [] if number in stack[-1:] else [number]
                lines += [(number, line)] if home == Home.PROJECT else []
        self._add_stack(stack, size)
        if lines:
            self._lines[lines[0]] += size

    def _find_code(self, file: str, line: int) -> CodeType | None:
        """A snapshot names no function. A line that several share goes to the longest of them."""
        in_file = (code for code in self._codes.values() if code.co_filename == file)
        spans = [(code, {number for _, _, number in code.co_lines()}) for code in in_file]
        holding = [(len(lines), code) for code, lines in spans if line in lines]
        return max(holding, key=lambda each: each[0])[1] if holding else None
