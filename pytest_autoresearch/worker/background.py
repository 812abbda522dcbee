"""Work that goes on in other threads and processes after a call has returned."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

from pytest_autoresearch.worker.calls import Call

_CALLS, _MOST_CALLS = 4, 16
_POLL_SECONDS = 0.0005
# What a pool's thread spends on going back to sleep.
_IDLE_CPU_SECONDS = 20e-6
_WAITING_IN = ("threading.py", "queue.py", "selectors.py", "thread.py", "connection.py", "pool.py")


def has_company() -> bool:
    return threading.active_count() > 1 or has_children()


def has_children() -> bool:
    return bool(_children())


def lingering(call: Call, patience: float) -> float:
    """For how many seconds work typically outlasts a call. It waits `patience` for a sleeper."""
    found: list[tuple[float, bool]] = []
    for _ in range(min(_MOST_CALLS, call.most_calls or _MOST_CALLS)):
        call.once(lambda once: found.append(_after(once, patience)))
        # The first call also starts the pool.
        if len(steady := [seconds for seconds, is_steady in found[1:] if is_steady]) == _CALLS - 1:
            break
    later = sorted(steady or [seconds for seconds, _ in found[1:] or found])
    return later[len(later) // 2]


def _after(once: Callable[[], None], patience: float) -> tuple[float, bool]:
    """Also whether it looked often enough: on a busy machine, work can end between two looks."""
    earlier = _pending_timers()
    once()
    if _pending_timers() - earlier:
        return patience, True
    began, waited, longest_gap = time.perf_counter(), 0.0, 0.0
    first = last = _cpu_of_others()
    seen_at_work: dict[int, float] = {}
    while True:
        time.sleep(_POLL_SECONDS)
        before, waited = waited, time.perf_counter() - began
        cpu, at_work = _cpu_of_others(), _threads_at_work()
        longest_gap = max(longest_gap, waited - before)
        seen_at_work |= dict.fromkeys(at_work, waited)
        # A thread that was given work may still be waiting for a CPU.
        is_idle = not (at_work or cpu - last > _IDLE_CPU_SECONDS) and waited > patience / 4
        if waited > patience or is_idle:
            break
        last = cpu
    # A thread that neither ends nor computes, such as a heartbeat, is not this call's work.
    finished = (seconds for thread, seconds in seen_at_work.items() if thread not in at_work)
    return max([cpu - first, *finished]), longest_gap < patience / 10


def _pending_timers() -> set[threading.Timer]:
    timers = (thread for thread in threading.enumerate() if isinstance(thread, threading.Timer))
    return {timer for timer in timers if not timer.finished.is_set()}


def _threads_at_work() -> set[int]:
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return {thread for thread, frame in frames.items() if not _is_waiting(frame)}


def _is_waiting(frame: FrameType) -> bool:
    # A thread or a pool's item that is in `run` is inside a built-in function that it was given.
    code = frame.f_code
    return os.path.basename(code.co_filename) in _WAITING_IN and code.co_name != "run"


def _children() -> list[str]:
    """Known on Linux only."""
    with suppress(OSError):
        tasks = Path("/proc/self/task").iterdir()
        return [pid for task in tasks for pid in (task / "children").read_text().split()]
    return []


def _cpu_of_others() -> float:
    seconds = 0.0
    for pid in _children():
        with suppress(OSError):
            seconds += int(Path("/proc", pid, "schedstat").read_text().split()[0]) / 1e9
    return seconds + time.process_time() - time.thread_time()
