"""Find what is allocated at the moment when a call's memory peaks, as the metric counts it."""

import gc
import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import CodeType

from pytest_autoresearch.worker.lines import nested_code
from pytest_autoresearch.worker.peak_memory import tracker
from pytest_autoresearch.worker.profilers.recorder import Recorder, home_of
from pytest_autoresearch.worker.protocol import Home


class Allocations(Recorder):
    def __enter__(self) -> None:
        self._cleanup = ExitStack()
        self._path = os.path.join(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "all")
        self._tracker = tracker(self._path)
        gc.collect()
        self._tracker.__enter__()

    def __exit__(self, *_: object) -> None:
        self._tracker.__exit__(None, None, None)
        import memray

        with self._cleanup:
            for held in memray.FileReader(self._path).get_high_watermark_allocation_records():
                self._add(held.size, held.stack_trace())

    def _add(self, size: int, leaf_first: Iterable[tuple[str, str, int]]) -> None:
        stack: list[int] = []
        lines = []
        for name, file, line in leaf_first:
            home, shown = home_of(file, self._tree)
            if home == Home.HARNESS:
                break
            number = self._number((home, shown, *_function_at(file, line, name)))
            stack += [] if number in stack[-1:] else [number]
            lines += [(number, line)] if home == Home.PROJECT else []
        self._add_stack(stack, size)
        if lines:
            self._lines[lines[0]] += size


@cache
def _function_at(file: str, line: int, name: str) -> tuple[int, str]:
    """Its first line and full name, which memray does not record. A comprehension is its owner."""
    spans = ((code, {each for *_, each in code.co_lines()}) for code in _functions_in(file))
    holding = [(code, len(lines)) for code, lines in spans if line in lines]
    named = [each for each in holding if each[0].co_name == name or name.endswith("comp>")]
    if not named:
        return 1, name
    code = max(named, key=lambda each: each[1])[0]
    return code.co_firstlineno, code.co_qualname


@cache
def _functions_in(file: str) -> list[CodeType]:
    with suppress(OSError, SyntaxError, SyntaxWarning, ValueError):
        return list(nested_code(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)))
    return []
