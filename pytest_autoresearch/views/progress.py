"""What a run is doing: on a terminal a line that rewrites itself, elsewhere one at times."""

import shutil
import threading
import time
from contextlib import suppress
from typing import TextIO

from pytest_autoresearch.text import one_line

QUIET_SECONDS = 10.0


class ProgressLine:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_terminal = stream, stream.isatty()
        self._phase = ""
        self._began = time.monotonic()
        self._cleared: threading.Event | None = None

    def show(self, phase: str) -> None:
        self._phase = phase
        if self._is_terminal:
            line = one_line(f"autoresearch: {phase}", shutil.get_terminal_size().columns - 1)
            print(f"\r\x1b[K{line}", end="", file=self._stream, flush=True)
        elif not self._cleared:
            self._cleared = threading.Event()
            threading.Thread(target=self._tell_at_times, args=(self._cleared,), daemon=True).start()

    def clear(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
        elif self._cleared:
            self._cleared.set()
            self._cleared = None

    def _tell_at_times(self, cleared: threading.Event) -> None:
        while not cleared.wait(QUIET_SECONDS):
            line = one_line(f"autoresearch: {self._phase} ({time.monotonic() - self._began:.0f} s)")
            with suppress(OSError, ValueError):
                print(line, file=self._stream, flush=True)
