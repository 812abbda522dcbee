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
    REFUSED = auto()


class Reason(StrEnum):
    BASELINE = auto()
    IMPROVED = auto()
    NEUTRAL = auto()
    NO_EFFECT = auto()
    WORSE = auto()
    INCONCLUSIVE = auto()
    GUARD = auto()
    CACHED = auto()
    VETOED = auto()
    TESTS = auto()
    CHECKS = auto()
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
    return 10 if status in (Status.DISCARD, Status.REGRESSION) and not is_dry_run else 0
