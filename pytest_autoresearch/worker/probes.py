"""Ways of looking at a benchmarked call other than timing it."""

import sys
from collections.abc import Callable
from typing import Any

from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.peak_memory import peak_memory
from pytest_autoresearch.worker.protocol import Mode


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
