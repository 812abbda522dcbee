"""One run of the measured program on one seed, as it is ordered, made and remembered."""

import math
from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct, structs

from pytest_autoresearch.model.samples import Benchmark


class Noise(NamedTuple):
    """The standard deviation of candidate minus base on one seed, and its degrees of freedom."""

    spread: float
    freedom: int


class SeedOrder(Struct, frozen=True):
    """Its sides run in one place, one after the other."""

    seed: int
    sides: tuple[str, ...]
    # It repeats an earlier run while it is paused for half of the time.
    is_check: bool = False


class SeedRun(Struct, frozen=True, omit_defaults=True):
    tree: str
    seed: int
    # By metric, then by the test, script or command that reported it.
    values: dict[str, dict[str, float]]
    is_check: bool = False
    # By the calendar's clock. `seconds` are without the pauses of a check.
    ended: float = 0.0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_bytes: int = 0
    # It chose its GPUs itself.
    picks_gpus: bool = False
    # The metrics that only a line such as `loss: 0.4` gave.
    plain: list[str] = []
    # The project's Python files that it loaded.
    loaded: list[str] = []
    # Whether a seed was varied in it, and the lines that seem to hold one that was not.
    is_seeded: bool = False
    fixed_seeds: list[str] = []
    # Where tests reported the values.
    benchmarks: list[Benchmark] = []

    def of(self, tree: str) -> "SeedRun":
        return structs.replace(self, tree=tree)

    def has(self, metrics: Collection[str]) -> bool:
        """One that lacks a value may have met a passing fault, and is not remembered."""
        found = [self.values.get(metric, {}).values() for metric in metrics]
        return all(each and all(map(math.isfinite, each)) for each in found)


class Lent(Struct, frozen=True):
    """For a referee that makes no runs itself, and asks for those that it lacks."""

    runs: list[SeedRun]
    # How many orders can be carried out at once.
    width: int


class RunsWanted(Exception):
    def __init__(self, orders: list[SeedOrder]) -> None:
        self.orders = orders
