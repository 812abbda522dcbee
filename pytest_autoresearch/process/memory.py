"""How much memory more workers may take, and how much one takes with its children."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_SAMPLE_SECONDS = 0.001


def available() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    # A container's limit does not show in that.
    with suppress(OSError, ValueError):
        limit, used = (
            Path("/sys/fs/cgroup", f"memory.{n}").read_text() for n in ("max", "current")
        )
        return min(free, int(limit) - int(used))
    return free


class GrowthWatch:
    """Samples a process and its children in a thread, from now until it is stopped."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._stopped = threading.Event()
        self._own = self._children = 0
        self._at_first = self._sizes()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> tuple[int, int]:
        """The most that the process has grown, and its children together."""
        self._stopped.set()
        self._thread.join()
        return self._own, self._children

    def _watch(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopped.wait(_SAMPLE_SECONDS)
            grown = {pid: size - self._at_first.get(pid, 0) for pid, size in self._sizes().items()}
            self._own = max(self._own, grown.pop(self._pid, 0))
            self._children = max(self._children, sum(max(size, 0) for size in grown.values()))

    def _sizes(self) -> dict[int, int]:
        import psutil

        sizes = {}
        with suppress(psutil.Error):
            own = (process := psutil.Process(self._pid)).memory_info()
            sizes[self._pid] = _without_files(own)
            for child in process.children(recursive=True):
                with suppress(psutil.Error):
                    if not _has_its_parents_memory(child):
                        sizes[child.pid] = child.memory_full_info().uss
        return sizes


def _has_its_parents_memory(child: Any) -> bool:
    """As it has between `vfork` and the start of its program."""
    parent = child.parent()
    return parent is None or child.memory_info() == parent.memory_info()


def _without_files(facts: Any) -> int:
    """Code that is paged in is not allocated."""
    return int(getattr(facts, "private", facts.rss - getattr(facts, "shared", 0)))
