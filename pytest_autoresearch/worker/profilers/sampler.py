"""Sample the calling thread's stack, built-in functions included.

pyinstrument's hook tells of the first call or return after a given wait. With a fixed wait, a
regular loop is met at the same place again and again, and a long built-in is charged with what ran
before it. With exponential waits, the mean wait plus the overshoot is a fair weight for any step.
"""

import random
import sys
import time
from collections.abc import Callable
from types import FrameType

from pytest_autoresearch.worker import background
from pytest_autoresearch.worker.profilers.recorder import Recorder, shared_queue_clock
from pytest_autoresearch.worker.protocol import Home, Recorded

_MEAN_WAIT = 50e-6
# In a long call the waits double after each so many samples, to bound their cost.
_SAMPLES_AT_ONE_RATE = 40_000
_DEEPEST = 200


def _hook_setter() -> Callable[..., None]:
    # Importing any of pyinstrument would turn the GIL on. A hook in Python is only slower.
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return _set_hook_in_python
    from pyinstrument.low_level.stat_profile import setstatprofile

    return setstatprofile


def _set_hook_in_python(tell: Callable[..., None] | None, wait: float = 0.0) -> None:
    clock = time.perf_counter
    due = clock() + wait
    sys.setprofile(tell and (lambda frame, event, arg: clock() >= due and tell(frame, event, arg)))


class Sampler(Recorder):
    def __init__(self, tree: str, seconds: float) -> None:
        super().__init__(tree, seconds)
        self._set_hook = _hook_setter()
        self._chance = random.Random()
        self._clock, self._queued = time.perf_counter, shared_queue_clock()
        self._cpu_clocks = (time.process_time, time.thread_time)
        self._mean_wait, self._samples = _MEAN_WAIT, 0
        self._watched = self._weighed = self._elsewhere = 0.0

    def __enter__(self) -> None:
        self._elsewhere -= self._cpu_of_other_threads()
        self._arm()

    def __exit__(self, *_: object) -> None:
        self._set_hook(None)
        self._watched += max(self._elapsed(), 0.0)
        self._elsewhere += self._cpu_of_other_threads()

    def _cpu_of_other_threads(self) -> float:
        return self._cpu_clocks[0]() - self._cpu_clocks[1]()

    def _arm(self) -> None:
        self._retired = sys.getprofile()  # It may be the hook that is calling us.
        self._wait = self._chance.expovariate(1 / self._mean_wait)
        self._queued_then = self._queued()
        self._since = self._clock()
        self._set_hook(self._sample, self._wait)

    def _elapsed(self) -> float:
        """Without the time for which the neighbours had the CPU."""
        return self._clock() - self._since - (self._queued() - self._queued_then)

    def _sample(self, frame: FrameType, event: str, argument: object) -> None:
        elapsed = self._elapsed()
        self._watched += max(elapsed, 0.0)
        if elapsed >= self._wait:
            weight = elapsed - self._wait + self._mean_wait
            self._weighed += weight
            self._record(frame, event, argument, weight)
            self._samples += 1
            if not self._samples % _SAMPLES_AT_ONE_RATE:
                self._mean_wait *= 2
        self._arm()

    def _record(self, innermost: FrameType, event: str, argument: object, weight: float) -> None:
        """The time belongs to what ran just before the event."""
        frame = innermost.f_back if event == "call" else innermost
        stack = []
        if (
            event in ("c_return", "c_exception")
            and self._python(innermost.f_code)[1] != Home.HARNESS
        ):
            stack.append(self._built_in(_name_of(argument)))
        while frame and frame.f_code is not self.root:
            number, home, _ = self._python(frame.f_code)
            # A function that calls itself counts once.
            if home != Home.HARNESS and number not in stack[-1:]:
                stack.append(number)
            frame = frame.f_back
        if frame or not self.root:
            self._add_stack(stack[:_DEEPEST], weight)

    def results(self, runs: int) -> list[Recorded]:
        # The weights add up to the time only on average.
        for stack in self._stacks:
            self._stacks[stack] *= self._watched / self._weighed
        samples = max(self._samples, int(self._watched / self._mean_wait))
        has_company = self._elsewhere > self._watched / 10 or background.has_children()
        return [self._recorded(runs, samples=samples, has_company=has_company)]


def _name_of(built_in: object) -> str:
    module, name = getattr(built_in, "__module__", None), getattr(built_in, "__qualname__", "?")
    return f"{module}.{name}" if module and module != "builtins" else name
