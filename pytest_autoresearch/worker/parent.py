"""Fork workers and gates from one warm process, or (the portable way) be a worker.

The warm parent has imported pytest and its plugins, and nothing of the project.
"""

import atexit
import gc
import importlib
import os
import random
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, NoReturn

from pytest_autoresearch.worker import benchmark_internals, isolation, pytest_internals
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.protocol import (
    Check,
    Collect,
    Fork,
    Preload,
    RunPytest,
    Wait,
    decode,
    encode,
)
from pytest_autoresearch.worker.streams import write_utf8

_WORKER = "pytest_autoresearch.worker.benchmarks"
_LATE_IMPORTS = (*pytest_internals.LATE_IMPORTS, *benchmark_internals.LATE_IMPORTS)


class Forked(NamedTuple):
    pid: int
    control: socket.socket


def can_fork() -> bool:
    return hasattr(os, "fork") and os.environ.get("AUTORESEARCH_PORTABLE", "0") in ("0", "fork")


def can_pin() -> bool:
    """Whether CPU affinity and CPU time are to be used."""
    has_affinity = sys.platform == "linux" and hasattr(os, "sched_setaffinity")
    return has_affinity and os.environ.get("AUTORESEARCH_PORTABLE", "0") == "0"


def _thread_count() -> int:
    """Only Linux tells of those that compiled code has started."""
    return (
        len(os.listdir("/proc/self/task")) if sys.platform == "linux" else threading.active_count()
    )


class _WouldImportProject(BaseException):
    """Not an ImportError, so that no library takes it for an optional module being absent."""


class _ProjectGuard:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names:
            raise _WouldImportProject


def _preload(modules: Iterable[str], project_names: Collection[str]) -> None:
    """Import what can be imported without the project. The workers import the rest."""
    guard = _ProjectGuard(set(project_names) - {"pytest_autoresearch"})
    sys.meta_path.insert(0, guard)
    gc.disable()  # Imports make many objects and little garbage.
    for module in modules:
        before = set(sys.modules)
        try:
            importlib.import_module(module)
        except (_WouldImportProject, Exception, SystemExit):
            # Submodules of a package that failed would not be bound to it when it loads again.
            for name in sorted(set(sys.modules) - before):
                if "." in name and name.rpartition(".")[0] not in sys.modules:
                    del sys.modules[name]
    if "_pytest.config" in sys.modules:  # Or else pytest itself needs the project.
        _start_pytest_ahead()
    sys.meta_path.remove(guard)
    gc.freeze()
    gc.enable()


@cache
def _start_pytest_ahead() -> None:
    # A later pytest may start in another way, and then only takes longer.
    with suppress(_WouldImportProject, Exception):
        pytest_internals.start_ahead()


def _can_fork_safely() -> bool:
    """Whether a child survives, and no thread outlasts the fork. OpenBLAS stops its own for one."""
    if (pid := os.fork()) == 0:
        os._exit(0)
    return os.waitpid(pid, 0)[1] == 0 and _thread_count() == 1


def _exit_after(job: Callable[[], int]) -> NoReturn:
    """A forked process must not return into the code that its parent was running."""
    code = 1
    try:
        code = job()
        # In the interpreter's order: a process pool is told to stop by the first of these.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _silence(*streams: int) -> None:
    void = os.open(os.devnull, os.O_RDWR)
    for stream in streams:
        os.dup2(void, stream)
    os.close(void)


def _take_on(order: Collect | RunPytest) -> None:
    os.chdir(order.cwd)
    os.environ.clear()
    os.environ.update(order.env)
    tempfile.tempdir = None
    importlib.invalidate_caches()


def _obey(channel: Channel) -> int:
    """Become a worker, or an ordinary pytest run."""
    order = channel.receive()
    assert isinstance(order, Collect | RunPytest)
    _take_on(order)
    if isinstance(order, RunPytest):
        channel.close()
        if not order.shown:
            _silence(0, 1, 2)
        sys.argv[1:] = order.args
        return int(importlib.import_module("pytest").main(order.args))
    _silence(0, 1)
    errors = os.open(order.errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(errors, 2)
    os.close(errors)
    isolation.enter(order.isolation)
    random.seed(order.seed)
    importlib.import_module(_WORKER).serve(channel, order)
    return 0


def _requests(control: socket.socket, pipes: list[int]) -> Iterator[bytes]:
    """One a line, since macOS has no sockets for packets. What comes with them goes to `pipes`."""
    rest = b""
    while True:
        data, descriptors, _, _ = socket.recv_fds(control, 2**16, 2)
        if not data:
            return
        pipes += descriptors
        *lines, rest = (rest + data).split(b"\n")
        yield from lines


def _serve_forks(control: socket.socket) -> int:
    exit_codes: dict[int, int] = {}
    pipes: list[int] = []
    for message in _requests(control, pipes):
        number, request = decode(message)
        reply: int | None = None
        match request:
            case Check():
                # pytest has loaded the project if that is a plugin, or a package that it imports.
                found = isolation.audit(request.isolation)
                reply = not (found.loaded or found.leaked) and _can_fork_safely()
            case Preload():
                _preload([_WORKER, *_LATE_IMPORTS, *request.modules], request.project_names)
                reply = _can_fork_safely()
            case Wait():
                with suppress(ChildProcessError):  # Asked before, by someone who was interrupted.
                    pid, status = os.waitpid(request.pid, 0 if request.block else os.WNOHANG)
                    exit_codes[pid] = os.waitstatus_to_exitcode(status)
                reply = exit_codes.get(request.pid)
            case Fork():
                if (reply := os.fork()) == 0:
                    os.setsid()
                    control.close()
                    _exit_after(partial(_obey, Channel.in_worker(*pipes[:2])))
                exit_codes.pop(reply, None)
                os.close(pipes.pop(0))
                os.close(pipes.pop(0))
        # Not `send`, which the sandboxes of some agents forbid.
        os.write(control.fileno(), encode([number, reply]))
    os._exit(0)


def fork_from_here() -> Forked | None:
    """Make a warm parent of the starting pytest, which saves starting Python twice more."""
    if not can_fork() or _thread_count() > 1:
        return None
    ours, theirs = socket.socketpair()
    sys.stdout.flush()
    sys.stderr.flush()
    if (pid := os.fork()) == 0:
        os.setsid()
        ours.close()
        atexit._clear()
        _preload([_WORKER, *_LATE_IMPORTS], ())  # While the supervisor does its own imports.
        _exit_after(partial(_serve_forks, theirs))
    theirs.close()
    return Forked(pid, ours)


def main() -> None:
    write_utf8()
    if len(sys.argv) > 1:
        _serve_forks(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, int(sys.argv[1])))
    _exit_after(partial(_obey, Channel.in_worker(os.dup(0), os.dup(1))))


if __name__ == "__main__":
    main()
