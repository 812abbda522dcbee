"""Where benchmarks spend their time or memory. A share is of one benchmarked call."""

from enum import StrEnum, auto

from msgspec import Struct


class Kind(StrEnum):
    PROJECT = auto()
    TEST = auto()
    LIBRARY = auto()
    BUILT_IN = "built-in"


class Function(Struct, frozen=True):
    """A file of the project is relative to pytest's rootdir."""

    name: str
    file: str
    line: int
    kind: Kind = Kind.PROJECT


class Caller(Function, frozen=True, kw_only=True):
    # What the callee took when called from here, and how often that was.
    total: float
    calls: int | None


class HotSpot(Function, frozen=True, kw_only=True, rename={"own": "self"}):
    # None for a built-in, whose calls are not counted.
    calls: int | None
    own: float
    total: float
    callers: list[Caller] = []


class HotLine(Struct, frozen=True):
    """With the built-ins and libraries that it calls, but not the project's own functions."""

    name: str
    file: str
    line: int
    share: float
    share_of_function: float
    text: str = ""


class Graph(Struct, frozen=True):
    """Each stack is of places in `functions`, outermost first, and has its share."""

    functions: list[Function] = []
    stacks: list[tuple[list[int], float]] = []


class BenchmarkProfile(Struct, frozen=True, omit_defaults=True):
    # Of one call without the profiler, in the unit.
    value: float
    functions: list[HotSpot]
    lines: list[HotLine]
    graph: Graph | None = None


class Profiles(Struct, frozen=True):
    metric: str
    unit: str
    # The project's own, over all benchmarks. The built-ins that one calls count as its own.
    functions: list[HotSpot] = []
    lines: list[HotLine] = []
    benchmarks: dict[str, BenchmarkProfile] = {}


class Cause(Struct, frozen=True):
    """A function whose part of one benchmark has changed, in the metric's unit."""

    benchmark: str
    name: str
    file: str
    line: int
    base: float
    candidate: float
    # The built-in or library function that it calls, if most of the change lies in there.
    within: str | None = None
