"""The most memory that one call, the first, has allocated at a time."""

import gc
import mmap
import os
import re
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.command import Command
from pytest_autoresearch.worker.other_memory import ChildrensPeak, DevicesPeak
from pytest_autoresearch.worker.protocol import Growth, SampleMemory

# What memray may add to the resident size: a multiple of the peak, and a constant.
_OVERHEAD, _SLACK_BYTES = 4, 2**23
# Less than this is the interpreter's own use of pages that it had reserved.
_LEAST_OF_A_POOL = 2**17
_LARGEST_POOL = 2**35
_MOST_FILLINGS = 400
_RESERVED = re.compile(r"^(\w+)-(\w+) rw\S+ \S+ \S+ \d+ *(?:/dev/zero.*|\[anon.*)?$", re.MULTILINE)
# In the last byte of a page's entry in `pagemap`.
_IS_PRESENT, _IS_OWN = 0x80, 0x01
Pages = dict[range, bytes]


def peak_memory(call: Call, channel: Channel) -> int:
    if isinstance(call, Command):
        return call.once(lambda _: call.peak_memory())
    measure = _of_python if sys.platform == "win32" else _of_all_allocators

    def everywhere(once: Callable[[], None]) -> int:
        children, devices = ChildrensPeak(), DevicesPeak()
        own, sampled = measure(once, channel)
        return own + max(sampled, children.beyond_the_parent()) + devices.grown()

    return max(call.once(everywhere), 1)  # Ratios need a positive value.


@contextmanager
def _sampled(channel: Channel) -> Iterator[list[Growth]]:
    """The referee looks at this process and its children meanwhile, from outside."""
    channel.send(SampleMemory())
    channel.receive()
    found: list[Growth] = []
    try:
        yield found
    finally:
        channel.send(SampleMemory())
        found.append(cast(Growth, channel.receive()))


def tracker(path: str) -> Any:
    import memray

    layout = memray.FileFormat.AGGREGATED_ALLOCATIONS
    return memray.Tracker(path, trace_python_allocators=True, file_format=layout)


def _of_all_allocators(once: Callable[[], None], channel: Channel) -> tuple[int, int]:
    """The bytes of this process, and of its children."""
    import memray

    with tempfile.TemporaryDirectory() as folder:
        tracking = tracker(path := os.path.join(folder, "allocations"))
        gc.collect()  # Also empties the free lists, whose state would blur the count.
        reserved = _reserved_pages()
        with _sampled(channel) as found, tracking:
            once()
        pooled, (grown,) = _newly_used(reserved), found
        allocated = memray.FileReader(path).metadata.peak_memory + pooled
    is_unexplained = grown.own > _OVERHEAD * allocated + _SLACK_BYTES
    return grown.own if is_unexplained else allocated, grown.children


def _of_python(once: Callable[[], None], channel: Channel) -> tuple[int, int]:
    """Where memray is not to be had, other allocators show only in the size of the process."""
    gc.collect()
    tracemalloc.start()
    try:
        with _sampled(channel) as found:
            tracemalloc.reset_peak()
            once()
            allocated = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    (grown,) = found
    is_unexplained = grown.own > _OVERHEAD * allocated + 2**20
    return grown.own if is_unexplained else allocated, grown.children


def _reserved_pages() -> Pages:
    """A library's own allocator hands out what it reserved long before. Known on Linux only."""
    with suppress(OSError), open("/proc/self/maps") as maps:
        spans = [range(int(a, 16), int(b, 16)) for a, b in _RESERVED.findall(maps.read())]
        # Python's objects are counted one by one, so use up what its allocator has reserved.
        filling = []
        for _ in range(_MOST_FILLINGS):
            filling.append([bytes(400) for _ in range(200)])
            if not (own := [span for span in spans if id(filling[-1][-1]) in span]):
                break
        return {s: _flags(s) for s in spans if len(s) <= _LARGEST_POOL and s not in own}
    return {}


def _newly_used(before: Pages) -> int:
    def having(flag: int, flags: bytes) -> int:
        return int.from_bytes(flags.translate(bytes(bool(n & flag) for n in range(256))))

    # A page that was only read is the system's one page of zeros.
    new = (
        having(_IS_OWN, _flags(span)) & ~having(_IS_PRESENT, old) for span, old in before.items()
    )
    size = sum(pages.bit_count() for pages in new) * mmap.PAGESIZE
    return size if size >= _LEAST_OF_A_POOL else 0


def _flags(span: range) -> bytes:
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(span.start // mmap.PAGESIZE * 8)
        entries = pagemap.read(len(span) // mmap.PAGESIZE * 8)
    return entries[7 if sys.byteorder == "little" else 0 :: 8]
