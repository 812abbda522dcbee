"""Child processes that cannot outlive us, hang for ever, or flood memory."""

import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGINT, SIGTERM, signal, strsignal
from types import FrameType
from typing import IO, Any, Self

from pytest_autoresearch.process import reaper

_LINE_BYTES = 8192
_TAIL_LINES = 40


@dataclass(frozen=True)
class Finished:
    code: int
    tail: str
    timed_out: bool

    @property
    def how(self) -> str:
        return describe_exit(self.code)


def describe_exit(code: int) -> str:
    return f"signal {-code} ({strsignal(-code)})" if code < 0 else f"exit code {code}"


class Children:
    """Starts processes and answers for them: on leaving, or on our death, all are ended."""

    def __init__(self) -> None:
        self._started: dict[int, subprocess.Popen[bytes]] = {}
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in list(self._started.values()):
            self.end(process)
        self._reaper.communicate()

    def watch(self, pid: int, grace: float = 0.0) -> None:
        """Answer for a process that one of ours started, or that a library started for us."""
        self._tell(f"+{pid} {grace}\n")

    def forget(self, pid: int) -> None:
        self._tell(f"-{pid}\n")

    def _tell(self, line: str) -> None:
        assert self._reaper.stdin
        with suppress(BrokenPipeError):
            self._reaper.stdin.write(line.encode())

    def start(self, command: Sequence[str] | str, **options: Any) -> subprocess.Popen[bytes]:
        """Start a command in a process group of its own. A string goes through the shell."""
        process = subprocess.Popen(
            command, shell=isinstance(command, str), start_new_session=True, **options
        )
        self._started[process.pid] = process
        self.watch(process.pid)
        return process

    def end(self, process: subprocess.Popen[bytes], grace: float = 0.0) -> None:
        """End a started process, if it still runs, and whatever it left behind."""
        if self._started.pop(process.pid, None) is None:
            return
        if process.poll() is None:
            reaper.end_tree(process.pid, grace)
        else:
            reaper.end_group(process.pid)
        process.wait()
        self.forget(process.pid)

    def run(
        self,
        command: Sequence[str] | str,
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        on_line: Callable[[str], object] | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
    ) -> Finished:
        """Run a command to its end, keeping only the tail of its output."""
        process = self.start(
            command, cwd=cwd, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert process.stdout
        tail: deque[str] = deque(maxlen=_TAIL_LINES)
        reader = threading.Thread(target=_drain, args=(process.stdout, tail, on_line), daemon=True)
        reader.start()
        try:
            with deadline(timeout, process.pid) as expired:
                process.wait()
        finally:
            self.end(process)
        # A daemon that left the process group may hold the pipe open for ever.
        reader.join(5)
        return Finished(process.returncode, "\n".join(list(tail)), expired.is_set())


@contextmanager
def deadline(seconds: float, pid: int) -> Iterator[threading.Event]:
    """End a process tree if the block is still running after `seconds`."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        reaper.end_tree(pid)

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
    timer.daemon = True
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Let SIGTERM unwind the stack as Ctrl-C does."""

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal(number, interrupt) for number in (SIGINT, SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal(number, handler)


def _drain(output: IO[bytes], tail: deque[str], on_line: Callable[[str], object] | None) -> None:
    with output:
        while raw := output.readline(_LINE_BYTES):
            line = raw.decode(errors="replace").rstrip("\r\n")
            tail.append(line[-400:])
            if on_line:
                on_line(line)
