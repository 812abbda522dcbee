"""Carry out orders for a program's runs, side by side where the machine has room."""

import math
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext
from functools import cached_property

from pytest_autoresearch.measure.program import Program, own_copy
from pytest_autoresearch.measure.seed_source import Finished, SeedSource
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.seeds import SeedOrder, SeedRun
from pytest_autoresearch.process import cpus, gpus, memory, reaper
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.stats.seed_memory import SeedMemory

MOST_LANES = 8
_TICK_SECONDS = 1.0
_SLOW_COPY_SECONDS = 1.0


def source_of(
    sides: Sequence[Tree],
    children: Children,
    await_quiet: Callable[[], None],
    excused: Collection[str],
) -> SeedSource:
    """One that remembers nothing from job to job."""
    lanes, settings = (
        ProgramLanes(sides, children, await_quiet, excused),
        sides[0].project.rules.settings,
    )
    return SeedSource(
        lanes, {side.name: side.name for side in sides}, SeedMemory((), settings.metric)
    )


class ProgramLanes:
    """The `excused` sides may fail, and then report nothing."""

    def __init__(
        self,
        sides: Sequence[Tree],
        children: Children,
        await_quiet: Callable[[], None],
        excused: Collection[str] = (),
    ) -> None:
        self._sides: Mapping[str, Tree] = {side.name: side for side in sides}
        self._settings = settings = sides[0].project.rules.settings
        self._program = Program(children, settings)
        self._await_quiet, self._excused = await_quiet, excused
        self._locks = sides[0].project.scratch.parents[1]
        self._cores = cpus.Leases(self._locks / "cpus", cpus.usable())
        # What a build has made may hold the path of its side.
        self._copies, self._turn = not settings.build, threading.Lock()
        self._most = settings.cpus or MOST_LANES if self._copies else 1

    @cached_property
    def _gpus(self) -> list[gpus.Gpu]:
        return gpus.visible()

    def width(self, like: Sequence[SeedRun], ignores_speed: bool) -> int:
        """Runs on cores slow each other, and those on a GPU each hardly do."""
        if not like or self._takes_all(like):
            return 1
        room = len(self._cores.cpus) // _cores_for(like) if ignores_speed else 1
        room = len(gpus.with_room(self._gpus)) or room
        fitting = memory.available() // 2 // max(1, *(run.peak_bytes for run in like))
        return max(1, min(room, fitting, self._most))

    def _takes_all(self, like: Sequence[SeedRun]) -> bool:
        return self._settings.exclusive or any(run.picks_gpus for run in like)

    def make(
        self,
        orders: Sequence[SeedOrder],
        like: Sequence[SeedRun],
        width: int,
        finished: Finished,
        waiting: Callable[[], object],
    ) -> None:
        self._await_quiet()
        waiting()
        stopped, takes_all, cores = threading.Event(), self._takes_all(like), _cores_for(like)
        choice = self._gpus if takes_all else gpus.with_room(self._gpus)

        def carry_out(order: SeedOrder) -> None:
            if stopped.is_set():
                raise InterruptedError
            try:
                with gpus.lease(self._locks / "gpus", choice, takes_all, stopped) as given:
                    for side in order.sides:
                        run = self._run(self._sides[side], order, given, width == 1)
                        with self._turn:
                            finished(side, run)
            except BaseException:
                stopped.set()
                raise

        with ExitStack() as held:
            leased = [] if choice else held.enter_context(self._cores.take(width * cores))
            width = max(1, min(width, len(leased) // cores)) if leased else width
            with ThreadPoolExecutor(width) as pool:
                futures = [pool.submit(carry_out, order) for order in orders]
                try:
                    while wait(futures, _TICK_SECONDS).not_done:
                        with self._turn:
                            waiting()
                finally:
                    stopped.set()
                    while wait(futures, 0.05).not_done:
                        for pid in list(self._program.pids):
                            reaper.end_tree(pid)
        left = {o: e for o, f in zip(orders, futures, strict=True) if (e := f.exception())}
        errors = [error for error in left.values() if not isinstance(error, InterruptedError)]
        if errors and width > 1 and all(_may_be_a_collision(error) for error in errors):
            self._most = 1
            self.make(list(left), like, 1, finished, waiting)
        elif errors:
            raise errors[0]

    def _run(self, side: Tree, order: SeedOrder, given: dict[str, str], is_alone: bool) -> SeedRun:
        began = time.monotonic()
        try:
            with own_copy(side) if self._copies else nullcontext(side) as copy:
                copying = time.monotonic() - began
                run = self._program.run(copy, order, given)
        except Failure:
            if side.name not in self._excused:
                raise
            return SeedRun("", order.seed, {})
        if is_alone and copying > max(run.seconds, _SLOW_COPY_SECONDS):
            self._copies, self._most = False, 1  # A quick script in a huge project.
        return run


def _cores_for(like: Sequence[SeedRun]) -> int:
    busy = (run.cpu_seconds / run.seconds for run in like if run.seconds)
    return max(1, math.ceil(max(busy, default=1) - 0.25))


def _may_be_a_collision(error: BaseException) -> bool:
    """As over a port, or for memory."""
    return isinstance(error, Failure) and error.reason == Reason.ERROR
