"""Run a function in a forked copy of this process, cut off from the world around it."""

import contextlib
import gc
import marshal
import math
import os
import selectors
import signal
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

REFUSED_EVENTS = frozenset(
    {"os.chmod", "os.chown", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
    | {"os.symlink", "os.truncate", "os.utime", "shutil.rmtree", "sqlite3.connect"}
    | {"os.exec", "os.fork", "os.kill", "os.killpg", "os.posix_spawn", "os.system"}
    | {"socket.bind", "socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen"}
)


def call_in_child(function: Callable[[], Any], timeout: float) -> Any:
    """What the function returns, as plain data. None if the child is impossible, dies or hangs."""
    if not hasattr(os, "fork"):
        return None
    try:
        reading, writing = os.pipe()
    except OSError:
        return None
    try:
        # Python 3.12 warns of a fork beside threads. The timeout covers the deadlock it fears.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pid = os.fork()
            if pid == 0:
                _be_the_child(function, writing, timeout)
    except (OSError, RuntimeError):
        os.close(reading)
        return None
    finally:
        os.close(writing)
    data = None
    try:
        data = _read_to_end(reading, timeout)
    finally:
        os.close(reading)
        # A project that handles SIGCHLD may have collected the child already.
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            if data is None:
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    try:
        return marshal.loads(data or b"")
    except (EOFError, ValueError):
        return None


def _be_the_child(function: Callable[[], Any], pipe: int, timeout: float) -> NoReturn:
    try:
        # A collection would run the finalizers of the test's garbage a second time.
        gc.disable()
        # Ends the child even if its parent is killed first.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(timeout) + 1)
        _detach_descriptors(keep=pipe)
        sys.addaudithook(_refuse_side_effects)
        data = memoryview(marshal.dumps(function()))
        while data:
            data = data[os.write(pipe, data) :]
    finally:
        os._exit(0)


def _detach_descriptors(keep: int) -> None:
    """Writes vanish and reads fail, so no file offset moves and no false end of file is seen."""
    sink = os.open(os.devnull, os.O_WRONLY)
    folder = "/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"
    for descriptor in map(int, os.listdir(folder)):
        if descriptor not in (keep, sink):
            os.dup2(sink, descriptor)


def _refuse_side_effects(event: str, arguments: tuple[Any, ...]) -> None:
    """Draining a generator runs its clean-up, which could delete what the test still needs."""
    opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if opens_to_write or event in REFUSED_EVENTS:
        raise PermissionError(f"{event} is not allowed while an answer is read")


def _read_to_end(pipe: int, timeout: float) -> bytes | None:
    deadline = time.monotonic() + timeout
    chunks: list[bytes] = []
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while selector.select(deadline - time.monotonic()):
            chunk = os.read(pipe, 1 << 16)
            if not chunk:
                return b"".join(chunks)
            chunks.append(chunk)
    return None
