"""Run a function in a forked copy of this process, cut off from the world around it."""

import contextlib
import math
import os
import selectors
import signal
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

REFUSED_EVENTS = frozenset(
    {"os.chmod", "os.chown", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
    | {"os.symlink", "os.truncate", "os.utime", "shutil.rmtree", "sqlite3.connect"}
    | {"os.exec", "os.fork", "os.kill", "os.killpg", "os.posix_spawn", "os.system"}
    | {"socket.bind", "socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen"}
    | {"socket.gethostbyaddr", "socket.gethostbyname", "socket.getnameinfo", "socket.sendmsg"}
    | {"os.chflags", "os.forkpty", "os.removexattr", "os.setxattr", "os.spawn", "os.startfile"}
    | {"_winapi.CreateFile", "_winapi.CreateProcess", "_winapi.TerminateProcess", "syslog.syslog"}
    | {"winreg.CreateKey", "winreg.DeleteKey", "winreg.DeleteValue", "winreg.SetValue"}
    | {"resource.prlimit", "socket.sethostname"}
)
# An endless generator of large items would fill the machine before its time is up.
MOST_ADDED_BYTES = 2 * 2**30
# Inside a tuple, where tools that fake the file system in every module's globals do not look.
_SYSTEM = (os,)


class SideEffect(PermissionError):
    pass


def call_in_child(function: Callable[[], bytes], timeout: float) -> bytes | None:
    """None if the child is impossible, dies or hangs."""
    (os,) = _SYSTEM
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
    data = b""
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(reading, selectors.EVENT_READ)
            if selector.select(timeout):
                data = b"".join(iter(lambda: os.read(reading, 1 << 20), b""))
    finally:
        os.close(reading)
        # A project that handles SIGCHLD may have collected the child already.
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            if not data:
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    return data[8:] if int.from_bytes(data[:8]) == len(data) - 8 else None


def call_here(function: Callable[[], bytes]) -> bytes:
    """Without a fork, what the function uses up is gone. Side effects are refused all the same."""
    calling = {threading.get_ident()}

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if calling and threading.get_ident() in calling:
            _refuse_side_effects(event, arguments)

    sys.addaudithook(refuse)
    try:
        return function()
    finally:
        calling.clear()


def _be_the_child(function: Callable[[], bytes], pipe: int, timeout: float) -> None:
    (os,) = _SYSTEM
    try:
        # Ends the child even if its parent is killed first.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(2 * math.ceil(timeout))
        _limit_memory()
        detach_descriptors(keep=[pipe])
        sys.dont_write_bytecode = True
        sys.addaudithook(_refuse_side_effects)
        found = function()
        for data in (memoryview(len(found).to_bytes(8)), memoryview(found)):
            while data:
                data = data[os.write(pipe, data) :]
    finally:
        os._exit(0)


def _limit_memory() -> None:
    import resource

    def peak() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    limit = peak() + MOST_ADDED_BYTES
    signal.signal(signal.SIGPROF, lambda *_: peak() > limit and _SYSTEM[0]._exit(1))
    signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)


def detach_descriptors(keep: Iterable[int]) -> None:
    """No offset of the parent's moves. Writes vanish, and reads fail or get a file of their own."""
    (os,) = _SYSTEM
    sink = os.open(os.devnull, os.O_WRONLY)
    can_reopen = sys.platform == "linux"
    folder = "/proc/self/fd" if can_reopen else "/dev/fd"
    for descriptor in set(map(int, os.listdir(folder))) - {*keep, sink}:
        other = sink
        with contextlib.suppress(OSError):
            if can_reopen and _is_file_to_read(descriptor):
                other = os.open(f"{folder}/{descriptor}", os.O_RDONLY)
                os.lseek(other, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(other, descriptor)


def _is_file_to_read(descriptor: int) -> bool:
    import fcntl

    (os,) = _SYSTEM
    is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    return is_file and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)


def is_side_effect(event: str, arguments: tuple[Any, ...]) -> bool:
    """Of an audit event."""
    writes = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
    return event in REFUSED_EVENTS or bool(event == "open" and arguments[2] & writes)


def _refuse_side_effects(event: str, arguments: tuple[Any, ...]) -> None:
    """Draining a generator runs its clean-up, which could delete what the test still needs."""
    if is_side_effect(event, arguments):
        raise SideEffect(f"{event} is not allowed while an answer is read")
