"""The most memory that one call, the first, has allocated at a time."""

import gc
import os
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from contextlib import suppress

from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.command import Command

# What the tracking itself may add to the resident size: a multiple of the peak, and a constant.
_OVERHEAD, _SLACK_BYTES = 4, 2**23


def peak_memory(call: Call) -> int:
    if isinstance(call, Command):
        return call.once(lambda _: call.peak_memory())
    measure = _of_python_alone if sys.platform == "win32" else _of_all_allocators
    # Ratios need a positive value.
    return max(call.once(measure), 1)


def _of_all_allocators(once: Callable[[], None]) -> int:
    import memray

    with tempfile.TemporaryDirectory() as folder:
        tracker = memray.Tracker(
            path := os.path.join(folder, "allocations"),
            trace_python_allocators=True,
            file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS,
        )
        gc.collect()  # Also empties the free lists, whose state would blur the count.
        with suppress(OSError), open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")  # Sets it back to the present size.
        before = _peak_resident_size()
        with tracker:
            once()
        grown = _peak_resident_size() - before
        allocated = memray.FileReader(path).metadata.peak_memory
    # A library's own allocator hands out what it reserved long before, unseen.
    return grown if grown > _OVERHEAD * allocated + _SLACK_BYTES else allocated


def _peak_resident_size() -> int:
    """Known on Linux only."""
    with suppress(OSError), open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
    return 0


def _of_python_alone(once: Callable[[], None]) -> int:
    gc.collect()
    tracemalloc.start()
    try:
        once()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
