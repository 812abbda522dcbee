"""Ways of looking at a benchmarked call other than timing it."""

import cProfile
import gc
import sys
import tracemalloc
from collections.abc import Callable
from types import CodeType
from typing import Any

from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.protocol import Mode

_PROFILE_SECONDS = 0.05


def peak_memory(call: Call) -> int:
    """The most bytes that one call, the first, has allocated at a time."""

    def trace(once: Callable[[], None]) -> int:
        gc.collect()  # Also empties the free lists, whose state would blur the count.
        tracemalloc.start()
        try:
            once()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Ratios need a positive value.
    return max(int(call.once(trace)), 1)


def steps(call: Call) -> tuple[int, int]:
    """How many steps of Python the first call takes, and the second."""

    def count(once: Callable[[], None]) -> int:
        taken = 0

        def step(*_: object) -> Any:
            nonlocal taken
            taken += 1
            return step

        sys.settrace(step)
        try:
            once()
        finally:
            sys.settrace(None)
        return taken

    return call.once(count), call.once(count)


def profile(call: Call) -> list[tuple[str, int, str, int, float, float]]:
    """File, line, name, calls, own share and total share of each Python function that ran."""
    seconds = max(call.batch(1).wall, 1e-6) if call.most_calls != 1 else _PROFILE_SECONDS
    repeats = max(1, min(int(_PROFILE_SECONDS / seconds), (call.most_calls or 1000) - 1))
    # Time in built-in functions counts as their caller's own.
    profiler = cProfile.Profile(builtins=False)
    for _ in range(repeats):
        call.once(profiler.runcall)
    rows = profiler.getstats()
    whole = sum(row.inlinetime for row in rows) or 1.0
    return [
        (
            code.co_filename,
            code.co_firstlineno,
            code.co_qualname,
            max(1, round(row.callcount / repeats)),
            row.inlinetime / whole,
            row.totaltime / whole,
        )
        for row in rows
        if isinstance(code := row.code, CodeType)
    ]


PROBES: dict[Mode, Callable[[Call], object]] = {
    Mode.MEMORY: peak_memory,
    Mode.STEPS: steps,
    Mode.PROFILE: profile,
}
