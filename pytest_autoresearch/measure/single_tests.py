"""Carry out orders for runs of the tests that report a metric, one side at a time."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

from pytest_autoresearch.measure.seed_source import Finished
from pytest_autoresearch.model.samples import Plan, Request, Source
from pytest_autoresearch.model.seeds import SeedOrder, SeedRun
from pytest_autoresearch.process import gpus
from pytest_autoresearch.process.usage import Usage


class SingleTests:
    """`source` measures one side alone, in the processes whose ids `pids` gives.

    Without a folder of `locks`, a script among them leases the GPU.
    """

    def __init__(
        self, source: Callable[[str], Source], pids: Callable[[], Iterable[int]], locks: Path | None
    ) -> None:
        self._source, self._pids, self._locks = source, pids, locks
        self._opened: dict[str, tuple[Source, Plan]] = {}

    def width(self, like: Sequence[SeedRun], ignores_speed: bool) -> int:
        return 1

    def make(
        self,
        orders: Sequence[SeedOrder],
        like: Sequence[SeedRun],
        width: int,
        finished: Finished,
        waiting: Callable[[], object],
    ) -> None:
        waiting()
        locks, stopped = self._locks, threading.Event()
        with gpus.lease(locks / "gpus", gpus.visible(), True, stopped) if locks else nullcontext():
            for order in orders:
                for side in order.sides:
                    waiting()
                    finished(side, self._run(side, order))

    def _run(self, side: str, order: SeedOrder) -> SeedRun:
        with Usage(self._pids, order.is_check) as usage:
            if side in self._opened:
                source, plan = self._opened[side]
                (sample,) = source.samples([Request(order.seed, plan.wanted)])
            else:
                plan = (source := self._source(side)).discover(order.seed)
                sample, self._opened[side] = plan.first, (source, plan)
        return SeedRun(
            tree="",
            seed=order.seed,
            values=sample.of_last_side(),
            is_check=order.is_check,
            ended=time.time(),
            seconds=usage.seconds,
            benchmarks=plan.benchmarks,
        )
