"""What the sampling loop asks of a source of metrics, and what it gets."""

from typing import Any, Protocol

from msgspec import Struct

BASE, CANDIDATE = "base", "candidate"
# By metric, the tests and scripts to get it from.
Wanted = dict[str, set[str]]


class Benchmark(Struct, frozen=True):
    id: str
    is_guard: bool = False
    # pytest-benchmark's own account of it, for `--benchmark-json`.
    description: dict[str, Any] | None = None


class Timing(Struct, frozen=True):
    """Seconds a call, for each side."""

    typical: tuple[float, ...]
    mean: tuple[float, ...]
    first: tuple[float, ...]
    # False where the first call was itself the measurement.
    repeated: bool = True


class Sample(Struct, frozen=True):
    """What one fresh pair found. Each tuple has a value for each side, the candidate's last."""

    # By metric, then by the test or script that reported it.
    values: dict[str, dict[str, tuple[float, ...]]] = {}
    timings: dict[str, Timing] = {}
    # The steps of Python in a first and a second call.
    steps: dict[str, tuple[list[int], ...]] = {}
    # The project's files that the candidate imported and the base did not.
    newly_loaded: set[str] = set()


class Plan(Struct, frozen=True):
    """What there is to measure, and the sample that found it out."""

    first: Sample
    benchmarks: list[Benchmark] = []
    wanted: Wanted = {}
    # Those that only the candidate can run, and only the base.
    new: list[str] = []
    removed: list[str] = []
    notes: list[str] = []

    @property
    def guards(self) -> set[str]:
        return {benchmark.id for benchmark in self.benchmarks if benchmark.is_guard}


class Request(Struct, frozen=True):
    seed: int
    wanted: Wanted = {}
    # For how many seconds a side these are to run, to meet their rare slow calls.
    stretches: dict[str, float] = {}
    count_steps: set[str] = set()


class Source(Protocol):
    def discover(self, seed: int) -> Plan: ...

    def sample(self, request: Request) -> Sample: ...
