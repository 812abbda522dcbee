"""The statuses and reasons of the log, and their exit codes."""

from enum import StrEnum, auto


class Status(StrEnum):
    KEEP = auto()
    DISCARD = auto()
    CHECKS_FAILED = auto()
    CRASH = auto()
    MEASURED = auto()
    PASS = auto()
    REGRESSION = auto()
    UNDECIDED = auto()
    REFUSED = auto()


class Reason(StrEnum):
    BASELINE = auto()
    IMPROVED = auto()
    NEUTRAL = auto()
    NO_EFFECT = auto()
    WORSE = auto()
    INCONCLUSIVE = auto()
    UNCHECKED = auto()
    GUARD = auto()
    CACHED = auto()
    VETOED = auto()
    TESTS = auto()
    CHECKS = auto()
    NAMES = auto()
    ANSWERS = auto()
    ERROR = auto()
    TIMEOUT = auto()
    UNCHANGED = auto()
    BASE_FAILS = auto()
    NO_BASELINE = auto()
    REFEREE_CHANGED = auto()
    OUT_OF_SCOPE = auto()
    TREE_CHANGED = auto()
    COMMIT_FAILED = auto()
    LOCKED = auto()
    LIMIT_REACHED = auto()
    GIT_STATE = auto()
    WRONG_CODE = auto()
    BAD_SETTING = auto()
    NO_BENCHMARKS = auto()
    INTERRUPTED = auto()


KEPT_FOR = (Reason.IMPROVED, Reason.NEUTRAL)


def exit_code(status: str, reason: str | None, is_dry_run: bool) -> int:
    if status == Status.REFUSED:
        codes = {Reason.BASE_FAILS: 1, Reason.INTERRUPTED: 2, Reason.NO_BENCHMARKS: 5}
        return codes.get(Reason(str(reason)), 4)
    if status in (Status.CHECKS_FAILED, Status.CRASH):
        return 1
    if is_dry_run:
        return 0
    return {Status.DISCARD: 10, Status.REGRESSION: 10, Status.UNDECIDED: 11}.get(Status(status), 0)
