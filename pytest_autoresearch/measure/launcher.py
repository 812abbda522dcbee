"""Start workers, talk to them, and notice when one dies or hangs."""

import importlib.metadata
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_autoresearch import reaper
from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.inside.channel import Channel
from pytest_autoresearch.measure.project import Project, Tree, inherited_environment, python
from pytest_autoresearch.processes import Children, deadline, describe_exit

_PARENT = ("-m", "pytest_autoresearch.inside.parent")
_PARENT_TIMEOUT = 600


def is_portable() -> bool:
    """Whether to do without fork, CPU affinity and CPU time."""
    return sys.platform != "linux" or os.environ.get("AUTORESEARCH_PORTABLE", "0") != "0"


def _with_hash_seed(env: dict[str, str], seed: int) -> dict[str, str]:
    return {"PYTHONHASHSEED": str(seed)} | env


class Worker:
    """Our end of one worker process."""

    def __init__(self, side: Tree, pid: int, channel: Channel, reap: Callable[[], int]) -> None:
        self.side = side
        self.pid = pid
        self.errors = side.project.scratch / f"errors-{side.top.parent.name}"
        self.doing = "collecting the benchmarks"
        self.waiting_since: float | None = None
        self.stopped_after: float | None = None
        self._channel = channel
        self._reap = reap
        self._code: int | None = None

    def send(self, **order: object) -> None:
        with suppress(BrokenPipeError):  # The next `receive` tells why.
            self._channel.send(order)

    def receive(self) -> dict[str, Any]:
        self.waiting_since = time.monotonic()
        try:
            reply: dict[str, Any] = self._channel.receive()
        except EOFError:
            how = describe_exit(self.close())
            if self.stopped_after:
                limit = f"autoresearch_timeout ({self.stopped_after:g} s)"
                raise self.failure("timeout", f"ran past {limit} while {self.doing}") from None
            raise self.failure("error", f"died with {how} while {self.doing}") from None
        finally:
            self.waiting_since = None
        return reply

    def failure(self, reason: str, what: str, output: str = "") -> Failure:
        name = self.side.name
        return Failure(reason, f"The {name} {what}.", output or _excerpt(self.errors), name)

    def await_exit(self) -> None:
        """Give the project's exit handlers their time."""
        self.waiting_since = time.monotonic()
        with suppress(EOFError):
            self._channel.receive()
        self.waiting_since = None
        self.close(finished=True)

    def close(self, finished: bool = False) -> int:
        if self._code is None:
            if not finished:
                reaper.end_tree(self.pid)
            reaper.end_group(self.pid)
            self._channel.close()
            self._code = self._reap()
        return self._code


def _excerpt(errors: Path) -> str:
    if not errors.exists():
        return ""
    with errors.open("rb") as output:
        output.seek(max(0, errors.stat().st_size - 20_000))
        text = output.read().decode(errors="replace")
    # faulthandler prints the most recent call first.
    crash = text.rfind("Fatal Python error")
    return "\n".join(text[crash:].splitlines()[:8] if crash >= 0 else text.splitlines()[-25:])


class _WarmParent:
    def __init__(self, children: Children, project: Project, modules: Sequence[str]) -> None:
        self._children = children
        self._names = project.imports.names
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._errors = project.scratch / "errors-parent"
        with theirs, self._errors.open("ab") as errors:
            self._process = children.start(
                [*python(), *_PARENT, str(theirs.fileno())],
                cwd=project.cwd,
                env=_with_hash_seed(inherited_environment(), random.randrange(1, 2**32)),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
        self._unanswered = 0
        self._is_safe = True
        self.preload(modules)

    def preload(self, modules: Sequence[str]) -> None:
        self._send({"do": "preload", "modules": modules, "names": self._names})
        self._unanswered += 1

    def is_safe(self) -> bool:
        """Wait for the imports, and say whether they left it fit to fork."""
        while self._unanswered:
            with deadline(_PARENT_TIMEOUT, self._process.pid):
                self._is_safe = self._receive()
            self._unanswered -= 1
        return self._is_safe

    def fork(self, side: Tree) -> Worker:
        orders, replies = os.pipe(), os.pipe()
        self._send({"do": "fork"}, [orders[0], replies[1]])
        os.close(orders[0])
        os.close(replies[1])
        pid = self._receive()
        self._children.watch(pid)
        return Worker(side, pid, Channel.over(replies[0], orders[1]), lambda: self._reap(pid))

    def _reap(self, pid: int) -> int:
        self._children.forget(pid)
        self._send({"do": "wait", "pid": pid})
        return int(self._receive())

    def _send(self, request: Mapping[str, object], pipes: Sequence[int] = ()) -> None:
        with suppress(BrokenPipeError):
            socket.send_fds(self._control, [json.dumps(request).encode()], pipes)

    def _receive(self) -> Any:
        with suppress(ConnectionError):
            if reply := self._control.recv(64):
                return json.loads(reply)
        message = "The process that starts the workers was ended from outside. Run again."
        raise Refusal("interrupted", message, _excerpt(self._errors))

    def close(self) -> None:
        self._control.close()
        reaper.end_group(self._process.pid)
        self._process.wait()
        self._children.end(self._process)


class Launcher:
    """Hands out workers. Forked ones share their parent's hash seed, so parents are replaced."""

    def __init__(self, children: Children, project: Project, timeout: float) -> None:
        self._children = children
        self._project = project
        self._timeout = timeout
        self._workers: list[Worker] = []
        self._plugins = [
            found.module for found in importlib.metadata.entry_points(group="pytest11")
        ]
        self._libraries: list[str] | None = None
        self._parent = None if is_portable() else self._new_parent()
        self._successor: _WarmParent | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._stop_hung_workers, daemon=True).start()

    def _new_parent(self) -> _WarmParent:
        return _WarmParent(self._children, self._project, self._plugins + (self._libraries or []))

    def preload(self, libraries: list[str]) -> None:
        """Import slow libraries once, in the parent, and not in every worker."""
        if self._libraries is None:
            # The request is one datagram.
            self._libraries = [name for name in libraries if name.count(".") < 2][:2000]
            for parent in filter(None, (self._parent, self._successor)):
                parent.preload(self._libraries)

    def prepare_successor(self) -> None:
        if self._parent and not self._successor:
            self._successor = self._new_parent()

    def await_quiet(self) -> None:
        """Let nothing of ours run on the other cores."""
        if self._successor:
            self._successor.is_safe()

    def replace_parent(self) -> None:
        if self._parent:
            self._parent.close()
            self._parent, self._successor = self._successor or self._new_parent(), None

    def start(self, sides: Sequence[Tree], seed: int) -> list[Worker]:
        while self._parent and not self._parent.is_safe():
            if not self._libraries:  # One of pytest's plugins runs a thread.
                self._parent.close()
                self._parent = None
            self._libraries = []
            self.replace_parent()
        # Whichever side starts first may differ in some way; let that be chance.
        started = {
            side.name: self._parent.fork(side) if self._parent else self._spawn(side, seed)
            for side in random.sample(sides, len(sides))
        }
        self._workers = [started[side.name] for side in sides]
        return self._workers

    def _spawn(self, side: Tree, seed: int) -> Worker:
        process = self._children.start(
            [*python(), *_PARENT],
            cwd=side.cwd,
            env=_with_hash_seed(side.environment(), seed),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin
        assert process.stdout

        def reap() -> int:
            self._children.end(process)
            return process.returncode

        return Worker(side, process.pid, Channel(process.stdout, process.stdin), reap)

    def _stop_hung_workers(self) -> None:
        while not self._closed.wait(0.2):
            for worker in self._workers:
                since = worker.waiting_since
                if since and time.monotonic() - since > self._timeout and not worker.stopped_after:
                    worker.stopped_after = self._timeout
                    reaper.end_tree(worker.pid)

    def close(self) -> None:
        self._closed.set()
        for parent in filter(None, (self._parent, self._successor)):
            parent.close()
        self._parent = self._successor = None
