"""What the sampling loop asks of a source of metrics, and what it gets."""

import math
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any, Protocol

from msgspec import Struct

from pytest_autoresearch.model.answers import Observation
from pytest_autoresearch.model.checks import CheckResult
from pytest_autoresearch.model.settings import Amount

BASE, CANDIDATE = "base", "candidate"
# By metric, the tests and scripts to get it from.
Wanted = dict[str, set[str]]


class Benchmark(Struct, frozen=True):
    id: str
    is_guard: bool = False
    # pytest-benchmark's own account of it, for `--benchmark-json`.
    description: dict[str, Any] | None = None
    # Its share of the score, and its own limit in place of `autoresearch_max_regression`.
    weight: float = 1
    max_regression: Amount | None = None
    # Whether several pairs may run it at once, and what it took in the first.
    is_self_contained: bool = False
    seconds: float = 0.0


class Timing(Struct, frozen=True):
    """Seconds a call, for each side."""

    typical: tuple[float, ...]
    mean: tuple[float, ...]
    first: tuple[float, ...]
    # False where the first call was itself the measurement.
    repeated: bool = True
    by_wall: bool = False
    # What the rest of the test took, once.
    after: tuple[float, ...] = ()


class Sample(Struct, frozen=True):
    """What one fresh pair found. Each tuple has a value for each side, the candidate's last."""

    # By metric, then by the test or script that reported it.
    values: dict[str, dict[str, tuple[float, ...]]] = {}
    timings: dict[str, Timing] = {}
    observations: dict[str, tuple[Observation, ...]] = {}
    # Seconds spent on imports and fixtures.
    setup: list[float] = []
    # Seconds for which work outlasts a call.
    lingering: dict[str, tuple[float, ...]] = {}
    # The steps of Python in a first and a second call.
    steps: dict[str, tuple[list[int], ...]] = {}
    # The project's files that the candidate imported and the base did not.
    newly_loaded: set[str] = set()

    def of_last_side(self) -> dict[str, dict[str, float]]:
        return {m: {s: each[-1] for s, each in found.items()} for m, found in self.values.items()}


class Plan(Struct, frozen=True):
    """What there is to measure, and the sample that found it out."""

    first: Sample
    benchmarks: list[Benchmark] = []
    wanted: Wanted = {}
    # Those that only the candidate can run, and only the base.
    new: list[str] = []
    removed: list[str] = []
    notes: list[str] = []
    # What the first pair has already shown to fail, or to be beyond measuring.
    checks: list[CheckResult] = []
    # The benchmarks whose call leaves work in stored iterators or futures, or in these properties.
    put_off: dict[str, list[str]] = {}
    # How many pairs the source takes at once.
    lanes: int = 1

    @property
    def told(self) -> list[str]:
        """For a job that has no verdict."""
        return [*self.notes, *(each.evidence for each in self.checks if each.evidence)]

    @property
    def guards(self) -> set[str]:
        return {benchmark.id for benchmark in self.benchmarks if benchmark.is_guard}

    @property
    def limits(self) -> dict[str, Amount]:
        return {each.id: each.max_regression for each in self.benchmarks if each.max_regression}

    @property
    def new_memos(self) -> dict[str, list[str]]:
        """By benchmark, the stores that serve repeats of its input on the candidate alone."""
        found = {
            test: [name for name in sides[-1].memos if name not in sides[0].memos]
            for test, sides in self.first.observations.items()
        }
        return {test: names for test, names in found.items() if names}


class Probe(StrEnum):
    """An untimed look at some benchmarks, in a pair of its own."""

    ANSWERS = auto()
    WHOLE_ANSWERS = auto()
    STEPS = auto()
    LINGERING = auto()


class Request(Struct, frozen=True):
    seed: int
    wanted: Wanted = {}
    # For how many seconds a side these are to run, to meet their rare slow calls.
    stretches: dict[str, float] = {}
    # By benchmark, the stores to empty before each call.
    forget: dict[str, list[str]] = {}
    # As in the plan: the work that is done after each call, and timed with it.
    put_off: dict[str, list[str]] = {}
    probe: Probe | None = None
    probed: set[str] = set()
    # For how long to wait for lingering work.
    patience: float = 0.0


class OutOfTime(Exception):
    """A pair was given up between two benchmarks."""


class Source(Protocol):
    """Given a number of `seconds`, it may end in OutOfTime after that."""

    def discover(self, seed: int, seconds: float = math.inf, watches: bool = True) -> Plan:
        """Unless it `watches` the calls, its plan can serve no keep. It may then be asked again."""

    def samples(self, requests: Sequence[Request], seconds: float = math.inf) -> list[Sample]: ...
