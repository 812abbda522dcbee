"""Our end of a warm parent, and of the processes that are started with or without one."""

import itertools
import os
import random
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process import reaper
from pytest_autoresearch.process.children import Children, deadline
from pytest_autoresearch.sides.tree import Project, Tree, inherited_environment, python
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.parent import Forked
from pytest_autoresearch.worker.protocol import Check, Fork, Message, Preload, Wait, decode, encode

PARENT = ("-m", "pytest_autoresearch.worker.parent")
_IMPORT_TIMEOUT = 600
_NUMBERS = itertools.count(1)


class Process:
    """A process of ours that leads its own group, whoever its parent is."""

    def __init__(self, pid: int, reap: Callable[[bool], int | None], children: Children) -> None:
        self.pid = pid
        self.code: int | None = None
        # By a signal that was none of ours, while we waited for its answer.
        self.has_crashed = False
        self.is_forked = False
        self._reap = reap
        self._children = children
        children.watch(pid)

    @classmethod
    def spawned(cls, process: subprocess.Popen[bytes], children: Children) -> Self:
        return cls(process.pid, lambda block: process.wait() if block else process.poll(), children)

    def has_ended(self, within: float = 0.0) -> bool:
        until = time.monotonic() + within
        while self.code is None:
            self._note(self._reap(False))
            if self.code is None:
                if time.monotonic() >= until:
                    return False
                time.sleep(0.002)
        return True

    def end(self, is_leaving: bool = False) -> int:
        """End it and all that it started. One that `is_leaving` has no family left to look for."""
        if self.code is None:
            (reaper.end_group if is_leaving else reaper.end_tree)(self.pid)
            self._note(self._reap(True))
        assert self.code is not None
        return self.code

    def _note(self, code: int | None) -> None:
        if code is not None:
            self.code = code
            reaper.end_group(self.pid)
            self._children.forget(self.pid)


class WarmParent:
    """One for each process, however many verdicts use it: two would take each other's answers."""

    def __init__(self, forked: Forked, children: Children) -> None:
        self.pid, self._control = forked
        self._children = children
        self._pending: int | None = None
        self._is_safe = True
        self.has_forked = False
        self._unread = b""
        # Each lane has a thread.
        self._turn = threading.RLock()

    @classmethod
    def start(cls, children: Children, folder: Path) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = children.start(
                [*python(), *PARENT, str(theirs.fileno())],
                cwd=folder,
                env={"PYTHONHASHSEED": str(random.randrange(1, 2**32))} | inherited_environment(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        return cls(Forked(process.pid, ours), children)

    def check(self, project: Project) -> bool:
        """Whether it has survived its own fork, and is free of the project's code and threads."""
        tree = Tree(project, "", project.scratch)
        self._pending = self._send(Check(tree.isolation()))
        with suppress(Refusal):
            return self.is_safe()
        return False

    def preload(self, modules: list[str], project: Project) -> None:
        self._pending = self._send(Preload(modules, project.imports.names))

    def is_safe(self) -> bool:
        """Wait for the imports, and say whether they left it fit to fork."""
        with self._turn:
            if pending := self._pending:
                self._pending = None
                with deadline(_IMPORT_TIMEOUT, self.pid):
                    self._is_safe = self._receive(pending)
        return self._is_safe

    def fork(self) -> tuple[Process, Channel]:
        orders, replies = os.pipe(), os.pipe()
        self.has_forked = True
        pid = self._ask(Fork(), [orders[0], replies[1]])
        os.close(orders[0])
        os.close(replies[1])

        def reap(block: bool) -> int | None:
            try:
                code: int | None = self._ask(Wait(pid, block))
            except Refusal:
                return 1
            return code

        process = Process(pid, reap, self._children)
        process.is_forked = True
        return process, Channel.over(replies[0], orders[1])

    def _ask(self, request: Message, pipes: Sequence[int] = ()) -> Any:
        with self._turn:
            self.is_safe()
            return self._receive(self._send(request, pipes))

    def _send(self, request: Message, pipes: Sequence[int] = ()) -> int:
        number = next(_NUMBERS)
        with suppress(OSError):  # The next `_receive` tells.
            line = encode([number, request])
            sent = socket.send_fds(self._control, [line], pipes) if pipes else 0
            while sent < len(line):
                sent += os.write(self._control.fileno(), line[sent:])
        return number

    def _receive(self, number: int) -> Any:
        """Skips the answers to questions that an interrupt left behind."""
        with suppress(OSError):
            while b"\n" in self._unread or self._read_more():
                if b"\n" in self._unread:
                    reply, _, self._unread = self._unread.partition(b"\n")
                    answered, answer = decode(reply)
                    if answered == number:
                        return answer
        raise Refusal(
            Reason.INTERRUPTED, "The process that starts the workers has died. Run again."
        )

    def _read_more(self) -> bool:
        self._unread += (data := self._control.recv(4096))
        return bool(data)

    def close(self) -> None:
        self._control.close()
        reaper.end_group(self.pid)
