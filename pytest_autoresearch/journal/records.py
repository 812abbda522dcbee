"""The kinds of entry in a log. `log.py` brings older lines and other tools' into these shapes."""

from typing import Any

from msgspec import Struct, field, structs

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.profile import BenchmarkProfile, Cause, HotLine, HotSpot
from pytest_autoresearch.model.verdict import Figures, Finite, Verdict


class Judged(Figures, frozen=True):
    """What came of one `pytest --autoresearch`."""

    status: str = ""
    reason: str | None = None
    message: str = ""
    output: str = ""
    notes: list[str] = []
    checks: list[CheckResult] = []
    commit: str = ""
    # In milliseconds. It is 0 until it is logged, and in a line that gave none.
    timestamp: int = 0
    # The line that it was read from, which also has the keys that this release does not know.
    line: bytes = b""


def fields_of(verdict: Verdict) -> dict[str, Any]:
    """What every `Judged` takes from a verdict."""
    told = {name: getattr(verdict, name) for name in ("status", "reason", "message", "output")}
    # The table has the benchmarks, and `drift` the ratios.
    checks = [
        structs.replace(each, ratios={}, subjects=[] if _is_of_the_table(each) else each.subjects)
        for each in verdict.checks
    ]
    return verdict.measurement.figures() | told | {"notes": verdict.notes, "checks": checks}


def _is_of_the_table(result: CheckResult) -> bool:
    return result.outcome == Outcome.PASSED and result.check not in (Check.GATE, Check.GUARDS)


class RunRecord(Judged, frozen=True, kw_only=True):
    run: int
    status: str
    description: str
    timestamp: int
    commit: str
    # These four are empty in another tool's run.
    reason: str
    session: str
    base: str
    candidate: str
    segment: int = 0
    confidence: Finite | None = None
    asi: dict[str, Any] = {}
    branch: str | None = None
    files: list[str] = []
    duration: Finite | None = None
    fingerprint: str = ""
    repeats: int | None = None
    failed: list[str] = []
    # From the merge queue: the commit as it was handed in, and the loop's iteration that made it.
    proposal: str | None = None
    iteration: int | None = None
    agent: str | None = None
    rules: Pins | None = None

    @property
    def is_ours(self) -> bool:
        """Logged by this plugin, not by another tool."""
        return bool(self.session and self.candidate and self.reason)


class Measured(Judged, frozen=True, tag="measurement"):
    pass


class Comparison(Judged, frozen=True, tag="comparison"):
    regression: bool = False
    base: str = ""
    candidate: str | None = None
    open: bool = False
    improved: bool = False
    new: list[str] = []
    removed: list[str] = []
    # Both sides were one commit.
    same_commit: bool = False
    changed_settings: list[str] = []
    why: list[Cause] | None = None


class Refused(Judged, frozen=True, tag="refusal"):
    # False under `--autoresearch-base`, whose readers expect the key.
    regression: bool | None = None
    unfinished: bool = False
    # The candidate's files that caused it.
    files: list[str] = []


class Profile(Judged, frozen=True, tag="profile"):
    functions: list[HotSpot] | None = None
    lines: list[HotLine] = []
    # The metric that was profiled, its unit, and each benchmark's own profile.
    profiled: str = "time"
    unit: str = ""
    profiles: dict[str, BenchmarkProfile] = {}

    @classmethod
    def of(cls, verdict: Verdict, commit: str) -> "Profile":
        fields = fields_of(verdict)
        if found := verdict.profiles:
            fields |= {"functions": found.functions, "lines": found.lines}
            fields |= {"profiled": found.metric, "unit": found.unit, "profiles": found.benchmarks}
        return cls(**fields, commit=commit)


class Event(Struct, frozen=True):
    timestamp: int = 0
    line: bytes = b""


class Header(Event, frozen=True, tag="config"):
    name: str = ""
    metric: str = field(default="", name="metricName")
    unit: str = field(default="", name="metricUnit")
    direction: str = field(default="", name="bestDirection")
    session: str = ""
    defaults: dict[str, str] = {}


class Note(Event, frozen=True, tag="note"):
    about: int | None = None
    asi: dict[str, Any] = {}


class Init(Event, frozen=True, tag="init"):
    branch: str | None = None


class LoopEnd(Event, frozen=True, tag="loop"):
    message: str = ""
    error: str = ""


class Steer(Event, frozen=True, tag="steer"):
    iteration: int | None = None
    message: str = ""


class Undo(Event, frozen=True, tag="undo"):
    iteration: int | None = None
    about: int | None = None
    message: str = ""
    saved: list[str] = []


class Attempt(Event, frozen=True, tag="attempt"):
    iteration: int | None = None
    agent: str | None = None
    reason: str = ""
    message: str = ""
    description: str = ""
    asi: dict[str, Any] = {}
    files: list[str] = []
    saved: list[str] = []
    output: str = ""
    proposal: str | None = None


class Cost(Event, frozen=True, tag="cost"):
    iteration: int | None = None
    usd: Finite = 0.0
    agent: str = ""


class Other(Event, frozen=True):
    """Of another tool, or of a later release. Without a `type` it is of no known use."""

    type: str | None = None
    format: int | None = None


Record = Judged | Event
TYPED: tuple[type[Record], ...] = (
    *(Header, Measured, Comparison, Refused, Profile),
    *(Note, Init, LoopEnd, Steer, Undo, Attempt, Cost),
)
