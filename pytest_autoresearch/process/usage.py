"""Watch what processes of ours take while they run, and slow them down if asked."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

_SHORTEST_SECONDS, _LONGEST_LOOK, _LONGEST_PAUSE = 0.005, 0.1, 2.0


class Usage:
    """Of the processes that `pids` gives, and their descendants.

    With `pauses` they stand still for half of the time, as on a machine of half the speed.
    """

    def __init__(self, pids: Callable[[], Iterable[int]], pauses: bool = False) -> None:
        self._pids, self._pauses = pids, pauses
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._watch)
        self._began = self._paused = 0.0
        # The seconds are without the pauses.
        self.seconds = self.cpu_seconds = 0.0
        self.peak_bytes = 0

    def __enter__(self) -> Self:
        self._began = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        whole = time.monotonic() - self._began
        self._ended.set()
        self._thread.join()
        self.seconds = whole - self._paused

    def _watch(self) -> None:
        import psutil

        age = 0.0
        while not self._ended.wait(min(max(age / 50, _SHORTEST_SECONDS), _LONGEST_LOOK)):
            family = []
            for pid in self._pids():
                with suppress(psutil.Error):
                    family += [leader := psutil.Process(pid), *leader.children(recursive=True)]
            with suppress(psutil.Error):
                resident = sum(each.memory_info().rss for each in family)
                self.peak_bytes = max(self.peak_bytes, resident)
                self.cpu_seconds = max(
                    self.cpu_seconds, sum(sum(p.cpu_times()[:4]) for p in family)
                )
            age = time.monotonic() - self._began
            # Long pauses outlast the work that is queued on a GPU.
            if self._pauses and (owed := age - 2 * self._paused) > min(age / 20, _LONGEST_PAUSE):
                self._pause(family, owed)

    def _pause(self, family: list[Any], seconds: float) -> None:
        import psutil

        began = time.monotonic()
        try:
            for process in family:
                with suppress(psutil.Error):
                    process.suspend()
            self._ended.wait(seconds)
        finally:
            for process in reversed(family):
                with suppress(psutil.Error):
                    process.resume()
            self._paused += time.monotonic() - began
