"""The one shape of what a check found."""

from enum import StrEnum, auto

from msgspec import Struct

from pytest_autoresearch.model.cases import Counterexample


class Check(StrEnum):
    GATE = auto()
    NAMES = auto()
    # Whether each side has the versions that it pins.
    DEPENDENCIES = auto()
    ANSWERS = auto()
    OTHER_INPUTS = auto()
    # Whether any test or answer depends on the changed code.
    COVERAGE = auto()
    # Whether changed fixtures leave the tests doing all that they did.
    SAME_TESTS = auto()
    LIMITS = auto()
    GUARDS = auto()
    CACHING = auto()
    MOVED_COSTS = auto()
    DRIFT = auto()
    VETO = auto()


class Outcome(StrEnum):
    PASSED = auto()
    FAILED = auto()
    NOT_DONE = auto()


class CheckResult(Struct, frozen=True, omit_defaults=True):
    """A check gives one for each group of benchmarks that fared alike."""

    check: Check
    outcome: Outcome
    # Sentences on what failed or was not done, which end with the way out.
    evidence: str = ""
    # The benchmarks, commands or guards that it is about.
    subjects: list[str] = []
    # A setting, a marker or plain noise excuses it. It is still never told as a pass.
    waived: bool = False
    # How many tests passed, or how many other inputs agreed.
    count: int = 0
    # The changed lines that none of those reached, as `lib.py:5-7`.
    unreached: str = ""
    # For drift, each benchmark over the baseline, where that was measured directly.
    ratios: dict[str, float] = {}
    counterexample: Counterexample | None = None
