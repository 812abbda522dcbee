"""Start workers, talk to them, and notice when one dies or hangs."""

import random
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from pytest_autoresearch.measure.warm import PARENT, Process, WarmParent
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process import cpus, reaper
from pytest_autoresearch.process.children import Children, deadline, describe_exit
from pytest_autoresearch.sides.tree import Project, Tree, python
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.parent import can_fork, can_pin
from pytest_autoresearch.worker.protocol import Message, RunPytest

_EXIT_SECONDS = 5
_BLOCKED_SECONDS = 15.0


class Worker:
    """Our end of one worker process."""

    def __init__(self, side: Tree, process: Process, channel: Channel, lane: int) -> None:
        self.side, self.lane = side, lane
        self.process = process
        self.errors = side.project.scratch / f"errors{lane}-{side.top.parent.name}"
        self.doing = "collecting the benchmarks"
        self.waiting_since: float | None = None
        self.stopped_after: float | None = None
        self.is_dismissed = False
        # It may be waiting for a lock that the other side holds.
        self.may_be_blocked = False
        self._idle_since: tuple[float, float] | None = None
        self._channel = channel

    def send(self, order: Message) -> None:
        with suppress(OSError):  # The next `receive` tells why.
            self._channel.send(order)

    def receive(self) -> Message:
        self.waiting_since = time.monotonic()
        try:
            return self._channel.receive()
        except EOFError:
            how = describe_exit(code := self.close())
            self.process.has_crashed = code < 0 and not (self.stopped_after or self.is_dismissed)
            if self.stopped_after == _BLOCKED_SECONDS and self.may_be_blocked:
                raise self.failure(Reason.TIMEOUT, f"stood still while {self.doing}") from None
            if self.stopped_after:
                limit = f"autoresearch_timeout ({self.stopped_after:g} s)"
                raise self.failure(Reason.TIMEOUT, f"ran past {limit} while {self.doing}") from None
            raise self.failure(Reason.ERROR, f"died with {how} while {self.doing}") from None
        finally:
            self.waiting_since = None

    def is_blocked(self, since: float) -> bool:
        """Whether it has used no CPU for long, while we waited for it."""
        if not self.may_be_blocked or time.monotonic() - since < 1:
            return False
        used = reaper.cpu_seconds(self.process.pid)
        if not self._idle_since or self._idle_since[0] < since or used > self._idle_since[1] + 0.2:
            self._idle_since = (time.monotonic(), used)
        return time.monotonic() - self._idle_since[0] > _BLOCKED_SECONDS

    def failure(self, reason: Reason, what: str, output: str = "") -> Failure:
        name = self.side.name
        return Failure(reason, f"The {name} {what}.", output or self.last_words(), name)

    def await_exit(self) -> None:
        """Give the project's exit handlers their time."""
        with suppress(EOFError), deadline(_EXIT_SECONDS, self.process.pid):
            self._channel.receive()
        self.close(finished=True)

    def close(self, finished: bool = False) -> int:
        code = self.process.end(is_leaving=finished)
        self._channel.close()
        return code

    def last_words(self) -> str:
        if not self.errors.exists():
            return ""
        with self.errors.open("rb") as output:
            output.seek(max(0, self.errors.stat().st_size - 20_000))
            text = output.read().decode(errors="replace")
        # faulthandler prints the most recent call first.
        crash = text.rfind("Fatal Python error")
        return "\n".join(text[crash:].splitlines()[:8] if crash >= 0 else text.splitlines()[-25:])


class Origin(NamedTuple):
    """What workers get their hash seed from: a parent to fork, or else a number."""

    parent: WarmParent | None
    hash_seed: int


class Neighbour(Protocol):
    """The gate, while it runs beside the pairs."""

    def has_failed(self) -> bool: ...

    def await_end(self) -> None: ...


class Launcher:
    """Hands out workers. Forked ones share their parent's hash seed, so parents are replaced."""

    def __init__(self, children: Children, project: Project, warm: WarmParent | None) -> None:
        self._children = children
        self._project = project
        self._timeout = project.rules.timeout
        self._by_lane: dict[int, list[Worker]] = {}
        self._started: list[Process] = []
        self.leases = cpus.Leases(
            project.scratch.parents[1] / "cpus", cpus.usable() if can_pin() else []
        )
        self._libraries: list[str] | None = None
        # The parent that the referee was lent serves every gate, and the first workers.
        self._first_parent = warm if warm and warm.check(project) else None
        self._parent = self._first_parent or (self._new_parent() if can_fork() else None)
        self._successor: WarmParent | None = None
        # Off for a rough answer that is confirmed later, where new parents cost more than pairs.
        self.renews_parents = True
        self.neighbour: Neighbour | None = None
        self._waited = 0.0
        if self._first_parent:
            self._first_parent.preload(project.rules.plugins, project)
        self._starting = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._stop_hung_workers, daemon=True).start()

    def _new_parent(self) -> WarmParent:
        parent = WarmParent.start(self._children, self._project.scratch)
        parent.preload(self._project.rules.plugins + (self._libraries or []), self._project)
        return parent

    def start_pytest(self, args: list[str], cwd: Path, env: dict[str, str], shown: bool) -> Process:
        """An ordinary pytest run, on our terminal if `shown`."""
        if self._first_parent and self._libraries is None:
            process, channel = self._first_parent.fork()
            channel.send(RunPytest(str(cwd), env, args, shown))
            channel.close()
            self._started.append(process)
            return process
        silent = dict.fromkeys(() if shown else ("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [*python(), "-m", "pytest", *args]
        started = self._children.start(command, cwd=cwd, env=env, **silent)
        self._started.append(process := Process.spawned(started, self._children))
        return process

    def preload(self, libraries: list[str]) -> None:
        """Import slow libraries once, in the parent, and not in every worker."""
        # Elsewhere, a thread that a library starts would go unseen.
        if self._libraries is None and sys.platform == "linux":
            self._libraries = [name for name in libraries if name.count(".") < 2][:2000]
            for parent in filter(None, (self._parent, self._successor)):
                parent.preload(self._libraries, self._project)

    def prepare_successor(self) -> None:
        if self.renews_parents and self._parent and not self._successor:
            self._successor = self._new_parent()

    def clock(self) -> float:
        """It stands still while the gate is waited for, which is no time for measuring."""
        return time.monotonic() - self._waited

    def await_neighbour(self) -> None:
        if self.neighbour:
            began = time.monotonic()
            self.neighbour.await_end()
            self._waited += time.monotonic() - began

    def await_quiet(self) -> None:
        """Let nothing of ours run on the other cores."""
        self.await_neighbour()
        if self._successor:
            self._successor.is_safe()

    def replace_parent(self) -> None:
        if self._parent:
            self._retire_parent()
            self._parent, self._successor = self._successor or self._new_parent(), None

    def _retire_parent(self) -> None:
        if self._parent and self._parent is not self._first_parent:
            self._parent.close()

    def afresh(self) -> Origin:
        """For workers with a hash seed that no earlier pair had."""
        self._require_safe_parent()
        return Origin(self._unused_parent(), random.randrange(1, 2**32))

    def _require_safe_parent(self) -> None:
        while self._parent and not self._parent.is_safe():
            if not self._libraries:  # One of pytest's plugins runs a thread, or cannot fork.
                self._retire_parent()
                self._parent = None
            self._libraries = []
            self.replace_parent()

    def start(
        self, sides: Sequence[Tree], seed: int, origin: Origin | None, lane: int
    ) -> list[Worker]:
        with self._starting:
            self._require_safe_parent()
        parent, hash_seed = origin or (self._parent, seed)
        # Whichever side starts first may differ in some way; let that be chance.
        started = {
            side.name: Worker(
                side, *(parent.fork() if parent else self._spawn(side, hash_seed)), lane
            )
            for side in random.sample(sides, len(sides))
        }
        self._by_lane[lane] = [started[side.name] for side in sides]
        self._started += [worker.process for worker in started.values()]
        return self._by_lane[lane]

    def crashed(self) -> list[Process]:
        return [process for process in self._started if process.has_crashed]

    @property
    def _workers(self) -> list[Worker]:
        return [worker for workers in list(self._by_lane.values()) for worker in workers]

    def worker_ids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers if worker.process.code is None]

    def end_workers(self) -> None:
        """Their lanes notice, and close them."""
        for worker in self._workers:
            if worker.process.code is None:
                worker.is_dismissed = True
                reaper.end_tree(worker.process.pid)

    def _unused_parent(self) -> WarmParent | None:
        """The successor, so that the pairs which are timed keep to their own order of parents."""
        if self._successor and self._successor.has_forked:
            self._successor.close()
            self._successor = None
        self.prepare_successor()
        return self._successor if self._successor and self._successor.is_safe() else None

    def _spawn(self, side: Tree, seed: int) -> tuple[Process, Channel]:
        process = self._children.start(
            [*python(), *PARENT],
            cwd=side.cwd,
            env={"PYTHONHASHSEED": str(seed)} | side.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin
        assert process.stdout
        channel = Channel(process.stdout, process.stdin)
        return Process.spawned(process, self._children), channel

    def _stop_hung_workers(self) -> None:
        while not self._closed.wait(0.2):
            for worker in self._workers:
                if not (since := worker.waiting_since) or worker.stopped_after:
                    continue
                if time.monotonic() - since > self._timeout:
                    worker.stopped_after, worker.may_be_blocked = self._timeout, False
                elif worker.is_blocked(since):
                    worker.stopped_after = _BLOCKED_SECONDS
                if worker.stopped_after:
                    reaper.end_tree(worker.process.pid)

    def stop_forking(self) -> None:
        self._retire_parent()
        if self._successor:
            self._successor.close()
        self._first_parent = self._parent = self._successor = None

    def close(self) -> None:
        self._closed.set()
        self.stop_forking()
