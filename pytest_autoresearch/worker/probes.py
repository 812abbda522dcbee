"""Ways of looking at a benchmarked call other than timing it."""

import gc
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.protocol import Mode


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


PROBES: dict[Mode, Callable[[Call], object]] = {
    Mode.MEMORY: peak_memory,
    Mode.STEPS: steps,
}
