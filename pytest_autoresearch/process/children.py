"""Child processes that cannot outlive us, hang for ever, or flood memory."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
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
    return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"


def interrupt(pid: int) -> None:
    """As Ctrl-C would. On Windows, any signal but this one ends a process outright."""
    if sys.platform == "win32":
        os.kill(pid, signal.CTRL_BREAK_EVENT)
    else:
        os.kill(pid, signal.SIGINT)


class Children:
    """Starts processes and answers for them: on leaving, or on our death, all are ended."""

    def __init__(self) -> None:
        self._started: dict[int, subprocess.Popen[bytes]] = {}
        # On Windows, what stands in for a process group.
        self._jobs: dict[int, Any] = {}
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **own_group(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._reaper.returncode is not None:
            return
        for process in list(self._started.values()):
            self.end(process)
        self._reaper.communicate()

    def ids(self) -> list[int]:
        return list(self._started)

    def watch(self, pid: int, grace: float = 0.0) -> None:
        """Answer for a process that one of ours started, or that a library started for us."""
        self._tell(f"+{pid} {grace}\n")

    def forget(self, pid: int) -> None:
        self._tell(f"-{pid}\n")
        if job := self._jobs.pop(pid, None):
            job.Close()

    def _tell(self, line: str) -> None:
        assert self._reaper.stdin
        with suppress(OSError, ValueError):
            self._reaper.stdin.write(line.encode())

    def start(self, command: Sequence[str] | str, **options: Any) -> subprocess.Popen[bytes]:
        """Start a command in a process group of its own. A string goes through the shell."""
        process = subprocess.Popen(
            command, shell=isinstance(command, str), **own_group(), **options
        )
        if sys.platform == "win32":
            self._jobs[process.pid] = _job_for(process)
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
        on_start: Callable[[int], object] = lambda _: None,
    ) -> Finished:
        """Run a command to its end, keeping only the tail of its output."""
        process = self.start(
            command, cwd=cwd, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert process.stdout
        on_start(process.pid)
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


def own_group() -> dict[str, Any]:
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def _job_for(process: Any) -> Any:
    """When this handle closes, even by our death, Windows ends all that the process started."""
    import win32job

    job, kind = win32job.CreateJobObject(None, ""), win32job.JobObjectExtendedLimitInformation
    limits = win32job.QueryInformationJobObject(job, kind)
    limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    win32job.SetInformationJobObject(job, kind, limits)
    with suppress(win32job.error):  # It has ended already.
        win32job.AssignProcessToJobObject(job, int(process._handle))
    return job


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

    def unwind(_number: int, _frame: FrameType | None) -> None:
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {n: signal.signal(n, unwind) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _drain(output: IO[bytes], tail: deque[str], on_line: Callable[[str], object] | None) -> None:
    with output:
        while raw := output.readline(_LINE_BYTES):
            line = raw.decode(errors="replace").rstrip("\r\n")
            tail.append(line[-400:])
            if on_line:
                on_line(line)
