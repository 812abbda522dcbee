"""The two ways a run ends without a measurement. Each message names the cause and the way out."""

from collections.abc import Iterable

from pytest_autoresearch.model.checks import CheckResult
from pytest_autoresearch.model.outcomes import Reason, Status


class AutoresearchError(Exception):
    """Something the user can put right. The command line prints it and exits 4."""


class Refusal(AutoresearchError):
    """The run cannot act safely, and the tree stays as it is."""

    def __init__(
        self, reason: Reason, message: str, output: str = "", files: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.output = output
        # The candidate's own files that are the cause, if any are.
        self.files = list(files)


class Failure(AutoresearchError):
    """The code under test failed: a red gate, a crash or a hang."""

    def __init__(self, reason: Reason, message: str, output: str = "", side: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.output = output
        self.side = side
        # A sentence for where it turns out to be no candidate's fault.
        self.way_around = ""
        # That of the pair in which it happened.
        self.seed: int | None = None
        self.tests: list[str] = []
        self.notes: list[str] = []
        self.checks: list[CheckResult] = []

    @property
    def status(self) -> Status:
        crashed = self.reason in (Reason.ERROR, Reason.TIMEOUT)
        return Status.CRASH if crashed else Status.CHECKS_FAILED
