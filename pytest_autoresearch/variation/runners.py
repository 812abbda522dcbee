"""Our end of the runners: start them, limit them, and replace one that a case has ended."""

import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from pytest_autoresearch.process import reaper
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.sides.tree import Tree, python
from pytest_autoresearch.variation.messages import (
    Ending,
    FindMatches,
    Matches,
    Prepare,
    Trial,
    TryCases,
)
from pytest_autoresearch.variation.trials import PATIENCE
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.protocol import Message

MOST_ADDED_BYTES = 2**30
_MATCHING_SECONDS = 2.0


class CannotStart(Exception):
    """Importing the project ends its process, or takes too long."""


@dataclass(frozen=True)
class Setup:
    """All that it takes to start a runner on one side."""

    children: Children
    tree: Tree
    prepare: Prepare


class Runner:
    def __init__(self, setup: Setup, hash_seed: int) -> None:
        self._setup, self._hash_seed = setup, hash_seed
        self._start()

    def _start(self) -> None:
        tree = self._setup.tree
        self._process = process = self._setup.children.start(
            [*python(), "-m", "pytest_autoresearch.variation.runner"],
            cwd=tree.cwd,
            env=tree.environment() | {"PYTHONHASHSEED": str(self._hash_seed)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin
        assert process.stdout
        self._channel = Channel(process.stdout, process.stdin)
        self._until = self._most_bytes = float("inf")
        self._is_ready, self._closed = False, threading.Event()
        threading.Thread(target=self._limit, args=(process.pid, self._closed), daemon=True).start()
        self._send(self._setup.prepare)

    def _limit(self, pid: int, closed: threading.Event) -> None:
        """Compiled code heeds no signal, and a limit on address space breaks libraries."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            while not closed.wait(0.02):
                if time.monotonic() > self._until or process.memory_info().rss > self._most_bytes:
                    return reaper.end_tree(pid)
        return None

    def _send(self, order: Message) -> None:
        with suppress(OSError):  # The next `_receive` tells.
            self._channel.send(order)

    def _receive(self, seconds: float) -> Message | None:
        self._until = time.monotonic() + seconds
        try:
            return self._channel.receive()
        except (EOFError, ValueError):
            return None
        finally:
            self._until = float("inf")

    def _ask(self, order: Message) -> None:
        if not self._is_ready:
            if not self._receive(self._setup.tree.project.rules.timeout):
                raise CannotStart(self._setup.tree.name)
            self._is_ready = True
            with suppress(psutil.Error):
                in_use = psutil.Process(self._process.pid).memory_info().rss
                self._most_bytes = in_use + MOST_ADDED_BYTES
        self._send(order)

    def _restart(self) -> None:
        self.close()
        self._start()

    def matches(self, order: FindMatches) -> list[tuple[int, int, int]]:
        self._ask(order)
        if isinstance(found := self._receive(_MATCHING_SECONDS), Matches):
            return found.spans
        self._restart()
        return []

    def start(self, order: TryCases) -> Iterator[Trial]:
        self._ask(order)
        return self._trials(order)

    def _trials(self, order: TryCases) -> Iterator[Trial]:
        for done in range(1, len(order.sources) + 1):
            began = time.monotonic()
            if isinstance(trial := self._receive(1 + 2 * PATIENCE * order.seconds), Trial):
                yield trial
                continue
            self._restart()
            self._ask(TryCases(order.sources[done:], order.seconds, order.seed, order.apart))
            yield Trial(Ending.HUNG, seconds=time.monotonic() - began)

    def close(self) -> None:
        self._closed.set()
        self._setup.children.end(self._process)
        self._channel.close()


class Runners:
    """One for each side, with one hash seed."""

    def __init__(self, setups: Sequence[Setup], hash_seed: int) -> None:
        self.each = [Runner(setup, hash_seed) for setup in setups]

    def run(
        self, sources: list[str], seconds: float, seed: int = 0, apart: bool = False
    ) -> list[tuple[Trial, ...]]:
        order = TryCases(sources, seconds, seed, apart)
        return list(zip(*(runner.start(order) for runner in self.each), strict=True))

    def close(self) -> None:
        for runner in self.each:
            runner.close()
