"""Time the project's lines, each without the other functions of the project that it calls.

A line that calls nothing is hidden from the sampler. These times are used only to divide a
function's share among its lines, since tracing makes each line cost more than most do.
"""

import sys
import time
from itertools import repeat
from types import FrameType
from typing import Any

from pytest_autoresearch.worker.profilers.recorder import Recorder, shared_queue_clock
from pytest_autoresearch.worker.protocol import Home, Recorded

# After a longer pause, it is worth asking whether the neighbours had the CPU.
_PAUSE = 200e-6
_EMPTY_STEPS = 300
# Enough for a line's mean to say what tracing it costs at most.
_OFTEN = 200


def _do_nothing() -> None:
    for _ in repeat(None, _EMPTY_STEPS):
        pass


class LineTimer(Recorder):
    """One call is traced for at most `seconds`."""

    def __init__(self, tree: str, seconds: float) -> None:
        super().__init__(tree, seconds)
        self._clock, self._queued = time.perf_counter, shared_queue_clock()
        # By function and line: the seconds, and the number of events.
        self._spent: dict[tuple[int, int], list[float]] = {}
        self._is_cut = False
        self._empty = self._built_in("")
        self._known[id(_do_nothing.__code__)] = (self._empty, Home.PROJECT, _do_nothing.__code__)

    def __enter__(self) -> None:
        clock, queued, spent, python = self._clock, self._queued, self._spent, self._python
        nowhere = [0.0, 0.0]
        places, queued_then, left = [nowhere], queued(), clock()
        asked, deadline = left, left + self._seconds

        def trace(frame: FrameType, event: str, _: object) -> Any:
            nonlocal left, asked, queued_then
            entered = clock()
            seconds, place, follow = entered - left, places[-1], True
            if seconds > _PAUSE:
                seconds = max(seconds - (queued() - queued_then), 0.0)
            place[0] += seconds
            place[1] += 1
            if event == "line":
                key = (python(frame.f_code)[0], frame.f_lineno)
                places[-1] = spent.get(key) or spent.setdefault(key, [0.0, 0.0])
            elif event == "call":
                if follow := python(frame.f_code)[1] == Home.PROJECT:
                    places.append(nowhere)
            elif event == "return" and len(places) > 1:
                places.pop()
            if entered > deadline:
                self._is_cut = True
                sys.settrace(None)
            # Or else the next long line would be let off a wait that came before it.
            if (left := clock()) - asked > _PAUSE:
                asked, queued_then, left = left, queued(), clock()
            return trace if follow else None

        sys.settrace(trace)
        _do_nothing()

    def __exit__(self, *_: object) -> None:
        sys.settrace(None)

    def results(self, runs: int) -> list[Recorded]:
        means = (seconds / events for seconds, events in self._spent.values() if events > _OFTEN)
        cost_of_an_event = min(means, default=0.0)
        for key, (seconds, events) in self._spent.items():
            if key[0] != self._empty:
                # Even the cheapest line keeps a little, so that a function of one line has it.
                self._lines[key] = max(seconds - cost_of_an_event * events, seconds / 20)
        return [self._recorded(runs, is_cut=self._is_cut)]
