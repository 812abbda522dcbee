"""Every message between the referee and the processes that it starts, and their form as JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, dataclass_transform

from pytest_autoresearch.model.answers import Observation
from pytest_autoresearch.values import Result, Run

# No key of a user's own data is likely to be this.
_TYPE_KEY = "\0"
_TYPES: dict[str, type] = {"Run": Run, "Result": Result, "Observation": Observation}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Message:
    def __init_subclass__(cls) -> None:
        # Every start pays for what `dataclass` generates, so the type checker alone holds these
        # frozen, and none gets a docstring made up.
        cls.__doc__ = cls.__doc__ or cls.__name__
        _TYPES[cls.__name__] = dataclass(cls, eq=False, repr=False)


def _as_object(value: object) -> object:
    if _TYPES.get(type(value).__name__) is type(value):
        return {_TYPE_KEY: type(value).__name__, **vars(value)}
    return str(value)


def _as_message(fields: dict[str, Any]) -> object:
    return _TYPES[fields.pop(_TYPE_KEY)](**fields) if _TYPE_KEY in fields else fields


_ENCODER = json.JSONEncoder(default=_as_object)
_DECODER = json.JSONDecoder(object_hook=_as_message)


def encode(message: object) -> bytes:
    return _ENCODER.encode(message).encode() + b"\n"


def decode(line: bytes) -> Any:
    return _DECODER.decode(line.decode())


class Isolation(Message):
    checkouts: list[str]  # The tops of the repository's work trees.
    tree: str  # The top of the tree to run: a side, or one of the checkouts.
    roots: list[str]  # Import roots inside `tree`.
    names: list[str]  # The project's top-level modules and packages.
    linked: list[str]  # Places in a checkout that both sides share on purpose.


class ChangedLines(Message):
    lines: dict[str, list[int]]
    # The CPU time that may run under a trace function.
    seconds: float
    # The question is only whether a test runs any of them. If one does, none is left unrun.
    one_is_enough: bool = False


class UnrunLines(Message):
    lines: dict[str, list[int]]
    is_certain: bool


# To the warm parent.


class Check(Message):
    isolation: Isolation


class Preload(Message):
    modules: list[str]
    project_names: list[str]


class Fork(Message):
    pass


class Wait(Message):
    pid: int
    block: bool


# The first order to a new process says what it becomes.


class RunPytest(Message):
    cwd: str
    env: dict[str, str]
    args: list[str]
    shown: bool


class Collect(Message):
    cwd: str
    env: dict[str, str]
    args: list[str]
    side: str
    errors: str  # The file for its standard error.
    isolation: Isolation
    seed: int
    is_first_pair: bool
    paths: list[str]
    options: dict[str, Any]
    python_files: list[str]
    changed: ChangedLines | None
    # The tests that are known to be benchmarks, and the node ids that ask for any to be one.
    ids: list[str]
    named: list[str]
    commands: list[str]
    codspeed: bool
    run_began: float
    # The folders whose asv benchmarks are collected, and the metrics that those may be for.
    asv_suites: list[str]
    metrics: list[str]


# A worker answers Collect with Collected, and Start with Ready, from within `benchmark(...)`. It
# then takes MakeCalls and Pin until Release, and says Finished. End gets its Audit.


class Mode(StrEnum):
    TIME = auto()
    ONCE = auto()
    MEMORY = auto()
    STEPS = auto()
    PROFILE = auto()
    LINGERING = auto()


class Aspect(StrEnum):
    """What a profile records."""

    STACKS = auto()
    CALLS = auto()
    LINES = auto()
    ALLOCATIONS = auto()


class Home(StrEnum):
    PROJECT = auto()
    LIBRARY = auto()
    BUILT_IN = auto()
    HARNESS = auto()


class Recorded(Message):
    """Sums over `runs` calls. A function is given by its place in `functions`."""

    # Each one's home, file, first line and name.
    functions: list[tuple[Home, str, int, str]]
    # By stack, outermost function first; by function and line; by callee, or caller and callee.
    stacks: Sequence[tuple[Sequence[int], float]]
    lines: Sequence[tuple[Sequence[int], float]]
    calls: Sequence[tuple[Sequence[int], float]]
    runs: int
    samples: int = 0
    # It ran out of time in the middle of a call.
    is_cut: bool = False
    # Other threads or processes were at work.
    has_company: bool = False


class Outcome(StrEnum):
    PASSED = auto()
    SKIPPED = auto()
    WRONG = auto()  # An assertion failed.
    FAILED = auto()


class Marker(Message):
    is_guard: bool = False
    is_exclusive: bool = False
    weight: float = 1
    max_regression: str = ""
    # The arguments that it should not have.
    mistake: str = ""
    # A digest of the test's parameters, for where its id may stand for others in the next process.
    case: str = ""


class Use(StrEnum):
    WRITTEN = auto()
    WRITTEN_EARLIER = auto()  # In this run, but not by a worker that is alive.
    READ = auto()
    # Outside the copy, by a library in a folder of its own or by a command. Sides may share these.
    READ_BY_A_PROGRAM = auto()
    WRITTEN_BY_A_PROGRAM = auto()
    # Of a file in its own copy, by its path in there.
    OWN = auto()
    OWN_READ = auto()


class Collected(Message):
    markers: dict[str, Marker]
    errors: list[str]
    seconds: float
    # The asv benchmarks that are for another metric.
    left_out: list[str]


class Start(Message):
    mode: Mode
    test: str = ""
    following: str | None = None
    # How many of the first calls are watched, and for what.
    watched_calls: int = 0
    looks: bool = False
    looks_before: bool = False
    reads_whole: bool = False
    # Whether files that the call writes are looked for in the side's copy too.
    searches_copy: bool = False
    finds_memos: bool = False
    # The stores to empty before each call.
    forget: list[str] = field(default_factory=list)
    # Unless None, each call's stored iterators are drained and these properties read, on the clock.
    put_off: list[str] | None = None
    patience: float = 0.0
    # What to record of the calls, and for how long to go on making them.
    aspect: Aspect | None = None
    seconds: float = 0.0


class Ready(Message):
    most_calls: int | None
    exact_warmup: int
    wanted_warmup: int


class MakeCalls(Message):
    calls: int
    # Begin there, and be free to leave.
    from_cpu: int | None = None


class Batch(Message):
    wall: float
    cpu: float
    # Slept, blocked, or had other threads at work, so that `cpu` is not what the calls cost.
    waited: bool
    # What pytest took besides, to set each call up and tear it down.
    outside: float = 0.0


class Pin(Message):
    cpu: int


class Release(Message):
    pass


class SampleMemory(Message):
    """A worker sends it just before a call and just after, and waits for the Growth so far."""


class Growth(Message):
    """The most bytes that a worker, and all its children, have had more than at the start."""

    own: int = 0
    children: int = 0


class Finished(Message):
    outcome: Outcome = Outcome.PASSED
    output: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    # What the mode's probe returned.
    found: Any = None
    description: dict[str, Any] | None = None
    is_async: bool = False
    exit_code: int | None = None
    # It failed in the middle of its turns, and passed when a plugin ran it again.
    was_cut_short: bool = False
    # It returned an iterator that did not end.
    is_endless: bool = False
    # The steps that it left in stored iterators and futures. None if they found no end.
    steps_left: int | None = 0
    starts_processes: bool = False
    touched: dict[str, Use] = field(default_factory=dict)
    # It showed no sign of using anything that another pair might use too.
    is_self_contained: bool = False
    observation: Observation | None = None
    setup_seconds: float = 0.0
    # What the test itself took after the benchmark.
    seconds_after: float = 0.0


class End(Message):
    pass


class Audit(Message):
    # The project's files that it loaded, and by module those that came from elsewhere.
    loaded: list[str]
    leaked: dict[str, str]
    # The top-level names of the installed packages that it loaded.
    packages: list[str]
    metrics: dict[str, float] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    unrun: UnrunLines | None = None
    peak_bytes: int = 0


class GaveUp(Message):
    """pytest ended before the worker had done what it was asked."""


# The gate reads its GateSpec and any HookCall from files, and appends its events to another.


class GateSpec(Message):
    isolation: Isolation
    quiet: bool
    covered: bool
    only: list[str] | None
    run: Run | None
    changed: ChangedLines | None
    stops_at_a_failure: bool


class Started(Message):
    test: str


class Tested(Message):
    test: str
    passed: bool
    failed: bool
    died: bool
    output: str
    measures: bool = False
    is_benchmark: bool = False
    in_test_module: bool = False
    # For a plain test that passed.
    seconds: float = 0.0


class Broken(Message):
    path: str  # Empty for a conftest that is loaded at the start.
    output: str


class Misused(Message):
    message: str


class GateEnded(Message):
    code: int
    objections: list[str]
    hooks: list[str]
    conftests: list[str]
    has_before_run: bool


class Export(Message):
    """What goes into `--benchmark-json`."""

    path: str
    commit_info: dict[str, Any]
    descriptions: dict[str, dict[str, Any]]
    seconds: dict[str, list[float]]


class HookCall(Message):
    name: str
    argument: Result | Export


class Answered(Message):
    answers: list[str]


class HookFailed(Message):
    name: str
    output: str


EXPORT = "benchmark_json"
