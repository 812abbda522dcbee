"""The referee's answer. It holds no process and no path of the machine that gave it."""

import sys
from typing import Annotated, Any

from msgspec import Meta, Struct

from pytest_autoresearch.model.checks import CheckResult
from pytest_autoresearch.model.draft import Draft
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.profile import Cause, Profiles
from pytest_autoresearch.model.samples import Benchmark
from pytest_autoresearch.model.seeds import SeedOrder, SeedRun
from pytest_autoresearch.values import Result

Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
_OUTPUT_KEPT = 2000


class Change(Struct, frozen=True):
    """Candidate over base, and for a metric that may be zero or less, candidate minus base."""

    ratio: Finite | None = None
    interval: tuple[Finite, Finite] | None = None
    delta: Finite | None = None
    delta_interval: tuple[Finite, Finite] | None = None
    # The standard deviation of one pair's log-ratio for a time, and else of its difference.
    spread: Finite | None = None

    @property
    def is_shown(self) -> bool:
        """Whether the interval rules out that nothing changed."""
        return bool(self.interval and not self.interval[0] <= 1 <= self.interval[1])


class Row(Change, frozen=True):
    """One benchmark's figures."""

    base: Finite | None = None
    candidate: Finite | None = None
    pairs: int | None = None
    role: str | None = None


class Figures(Change, frozen=True):
    """What was measured, under the names that it has in the log."""

    metric: Finite | None = None
    metrics: dict[str, Any] = {}
    pairs: int | None = None
    # With one sample only: the mark, and what the next sample is held against.
    unconfirmed: bool = False
    seed: int | None = None
    values: dict[str, dict[str, float]] = {}
    # By benchmark, candidate over baseline, where that was measured directly.
    drift: dict[str, float] = {}
    benchmarks: dict[str, Row] = {}
    # The benchmark that the verdict rests on, where it does not rest on the score.
    decided_by: str | None = None

    def figures(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Figures.__struct_fields__}

    def as_result(self, status: str, reason: str | None, message: str) -> Result:
        metric = self.metric if self.pairs else None
        return Result(status, reason, message, metric, self.ratio, self.interval, self.metrics)


class Measurement(Figures, frozen=True):
    # The candidate's, as measured. `metric` goes on from the session's last keep.
    score: Finite | None = None
    measured: list[Benchmark] = []
    # The candidate's seconds a call in each pair.
    seconds: dict[str, list[float]] = {}
    new: list[str] = []
    removed: list[str] = []
    # Those whose call has no answer to compare.
    unanswered: list[str] = []
    newly_loaded: list[str] = []
    is_open: bool = False
    improved: bool = False


class Fault(Struct, frozen=True):
    reason: Reason
    message: str
    output: str = ""

    def as_failure(self) -> Failure:
        return Failure(self.reason, self.message, self.output)


class GateReport(Struct, frozen=True):
    # By test function, how many cases passed. The ids of cases may differ from run to run.
    passed: dict[str, int] = {}
    ran: set[str] = set()
    failed: set[str] = set()
    benchmarks: list[str] = []
    test_modules: set[str] = set()
    has_plain_test: bool = True
    seconds: float = 0.0
    # The seconds of the slowest plain tests.
    slowest: dict[str, float] = {}
    # The project's files that it loaded, and by module those that came from another tree.
    imported: set[str] = set()
    leaked: dict[str, str] = {}
    conftests: set[str] = set()
    # The hooks that it stays alive to call.
    hooks: list[str] = []
    fault: Fault | None = None
    # The tests or files to run again to see the fault; None if it takes them all.
    culprits: list[str] | None = None


class Verdict(Struct, frozen=True):
    status: Status
    reason: Reason | None
    message: str
    output: str = ""
    notes: list[str] = []
    # One that was not reached, or is not made for this kind of job, is absent.
    checks: list[CheckResult] = []
    # The candidate's files that caused a refusal.
    files: list[str] = []
    # The gate's tests that it made fail.
    failed: list[str] = []
    # The other tools log a 0 for a run that measured nothing.
    measurement: Measurement = Measurement(metric=0, pairs=0)
    gate: GateReport = GateReport()
    pins: Pins | None = None
    profiles: Profiles | None = None
    draft: Draft | None = None
    causes: list[Cause] = []
    # With runs that are lent: those that it lacks for a verdict. For a `SeedJob`: those it made.
    wanted: list[SeedOrder] = []
    runs: list[SeedRun] = []

    @classmethod
    def of(cls, error: Failure | Refusal) -> "Verdict":
        output = error.output[-_OUTPUT_KEPT:]
        if isinstance(error, Failure):
            told = (str(error), output, error.notes, error.checks)
            return cls(error.status, error.reason, *told, failed=error.tests)
        return cls(Status.REFUSED, error.reason, str(error), output, files=error.files)

    def as_result(self) -> Result:
        return self.measurement.as_result(self.status, self.reason, self.message)

    def unless_refused(self) -> "Verdict":
        if self.status == Status.REFUSED and self.reason:
            raise Refusal(self.reason, self.message, self.output, self.files)
        return self
