"""A source whose samples are whole runs on one seed, none of which is made twice."""

import math
import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from pytest_autoresearch.measure.values import Values
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import CANDIDATE, Plan, Request, Sample
from pytest_autoresearch.model.seeds import SeedOrder, SeedRun
from pytest_autoresearch.stats.seed_memory import SeedMemory, is_followed_by
from pytest_autoresearch.text import duration

Finished = Callable[[str, SeedRun], None]


class Maker(Protocol):
    """Carries out orders. `like` are earlier runs, which tell how much room one takes."""

    def width(self, like: Sequence[SeedRun], ignores_speed: bool) -> int: ...

    def make(
        self,
        orders: Sequence[SeedOrder],
        like: Sequence[SeedRun],
        width: int,
        finished: Finished,
        waiting: Callable[[], object],
    ) -> None: ...


class SeedSource:
    """`trees` are by side, the candidate's last. Each finished run goes to `store` at once."""

    def __init__(
        self,
        maker: Maker,
        trees: Mapping[str, str],
        memory: SeedMemory,
        progress: Callable[[str], None] = lambda _: None,
        store: Callable[[SeedRun], None] = lambda _: None,
    ) -> None:
        self._maker, self.trees, self.memory = maker, trees, memory
        self._progress, self._store = progress, store
        # By side and seed, the runs that this job has used.
        self.used: dict[tuple[str, int], SeedRun] = {}
        self.made = 0
        self._stage, self._ahead, self._since = "measuring", 0, 0.0

    def announce(self, stage: str, runs: int) -> None:
        """What the next runs are for, and how many there are likely to be."""
        self._stage, self._ahead = stage, runs

    def discover(self, seed: int, seconds: float = math.inf, watches: bool = True) -> Plan:
        (first,) = self.take([seed])
        benchmarks = self.used[list(self.trees)[-1], seed].benchmarks
        return Plan(first, benchmarks, lanes=self.pairs_at_once)

    def samples(self, requests: Sequence[Request], seconds: float = math.inf) -> list[Sample]:
        runs = self.used.values()
        ours = {source for run in runs for found in run.values.values() for source in found}
        if not any(ours & sources for sources in requests[0].wanted.values()):
            return [Sample() for _ in requests]
        return self.take([request.seed for request in requests])

    @property
    def pairs_at_once(self) -> int:
        return max(1, self._width // (len(self.trees) if self.memory.all_hold else 1))

    def check(self, side: str) -> None:
        """Repeat the side's latest run, to see whether what is remembered still holds."""
        seed = next(reversed(self.memory.of(self.trees[side])))
        self.announce("checking that a remembered value repeats at half the speed", 2)
        self._make([SeedOrder(seed, (side,), is_check=True)])

    def take(self, seeds: Sequence[int], is_screen: bool = False) -> list[Sample]:
        """A screen reads only the metric, so that the guards' may have moved since."""
        apart = self.memory.holds if is_screen else self.memory.all_hold
        orders: list[SeedOrder] = []
        for seed in seeds:
            if lacking := self._recall(seed, apart):
                shuffled = tuple(random.sample(lacking, len(lacking)))
                groups = [(side,) for side in shuffled] if apart else [shuffled]
                orders += (SeedOrder(seed, sides) for sides in groups)
        if orders:
            self._make(orders)
        return [_sample([self.used[side, seed] for side in self.trees]) for seed in seeds]

    def _recall(self, seed: int, apart: bool) -> list[str]:
        """Returns the sides that have still to run."""
        remembered = self.memory.of if apart or len(self.trees) == 1 else self.memory.of_pairs
        found = {
            side: run
            for side, tree in self.trees.items()
            if (run := self.used.get((side, seed)) or remembered(tree).get(seed))
        }
        is_used = all((side, seed) in self.used for side in self.trees)
        if found and not (apart or is_used or len(self.trees) == 1):
            first, *later = sorted(found.values(), key=lambda run: run.ended)
            began = later[0].ended - later[0].seconds if later else time.time()
            found = found if is_followed_by(first, began) else {}
        self.used |= {(side, seed): run for side, run in found.items()}
        return [side for side in self.trees if side not in found]

    @property
    def _like(self) -> Collection[SeedRun]:
        known = (run for tree in self.trees.values() for run in self.memory.of(tree).values())
        return list(known) or self.used.values()

    @property
    def _width(self) -> int:
        return self._maker.width(list(self._like), self.memory.all_hold)

    def _make(self, orders: Sequence[SeedOrder]) -> None:
        like, runs = list(self._like), sum(len(order.sides) for order in orders)
        width = min(self._width, len(orders)) if len(orders) > 1 else 1
        self._ahead, self._since = max(self._ahead, runs), time.monotonic()

        def finished(side: str, run: SeedRun) -> None:
            run = run.of(self.trees[side])
            self.made, self._ahead, self._since = self.made + 1, self._ahead - 1, time.monotonic()
            if not run.is_check:
                self.used[side, run.seed] = run
            if self.memory.can_use(run):
                self.memory.add(run)
                self._store(run)

        def waiting() -> None:
            told, known = f"{self._stage}: run {self.made + 1}", self._like
            if known:
                rounds, usual = math.ceil(self._ahead / width), max(each.seconds for each in known)
                left = rounds * usual - min(time.monotonic() - self._since, usual)
                told += f", about {duration(left)} left"
            self._progress(told + (f", {width} at once" if width > 1 else ""))

        self._maker.make(orders, like, width, finished, waiting)


def _sample(runs: Sequence[SeedRun]) -> Sample:
    """A value that one side lacks is NaN there."""
    base, candidate = runs[0], runs[-1]
    if outranked := [m for m in base.plain if m in candidate.values and m not in candidate.plain]:
        raise Failure(
            Reason.ERROR,
            f"Only the candidate prints a METRIC line for {outranked[0]}, which would hide the "
            "line that the base is measured by. Commit that by itself, and record a baseline.",
            side=CANDIDATE,
        )
    values: Values = {}
    for run in runs:
        for metric, found in run.values.items():
            for source in found:
                sides = (each.values.get(metric, {}).get(source, math.nan) for each in runs)
                values.setdefault(metric, {})[source] = tuple(sides)
    return Sample(values, newly_loaded=set(candidate.loaded).difference(base.loaded))
