"""Make the recorder that an order names, and have it record a benchmark's calls."""

import inspect
import sys

from pytest_autoresearch.worker.calls import Call, now
from pytest_autoresearch.worker.profilers.allocations import Allocations
from pytest_autoresearch.worker.profilers.line_timer import LineTimer
from pytest_autoresearch.worker.profilers.recorder import Counter, Recorder
from pytest_autoresearch.worker.profilers.sampler import Sampler
from pytest_autoresearch.worker.protocol import Aspect, Start

_RECORDERS = {
    Aspect.STACKS: Sampler,
    Aspect.CALLS: Counter,
    Aspect.LINES: LineTimer,
    Aspect.ALLOCATIONS: Allocations,
}


def recorder_for(aspect: Aspect, tree: str, patience: float) -> Recorder:
    return _RECORDERS[aspect](tree, patience)


def attach(recorder: Recorder, call: Call, start: Start) -> None:
    """A cold first call is left out, unless it is the only one, or its memory is asked for."""
    recorder.root = Call._time.__code__
    if not (inspect.isfunction(call.target) or inspect.ismethod(call.target)):
        recorder.compiled_target = getattr(call.target, "__qualname__", type(call.target).__name__)
    call.recorder = recorder
    call.unrecorded_calls = int(start.aspect != Aspect.ALLOCATIONS and call.most_calls != 1)


def make_calls(call: Call, seconds: float) -> None:
    """At least one that is recorded."""
    if call.unrecorded_calls:
        call.batch(1)
    until, calls, most = now() + seconds, 1, call.most_calls or sys.maxsize
    while True:
        if call.batch(min(calls, most - call.calls_made)).wall < seconds / 20:
            calls *= 2
        if now() >= until or call.calls_made >= most:
            return
