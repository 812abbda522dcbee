"""The two ways a run ends without a measurement. Each message names the cause and the way out."""


class AutoresearchError(Exception):
    """Something the user can put right. The command line prints it and exits 4."""


class Refusal(AutoresearchError):
    """The run cannot act safely, and the tree stays as it is."""

    def __init__(self, reason: str, message: str, output: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.output = output


class Failure(AutoresearchError):
    """The code under test failed: a red gate, a crash or a hang."""

    def __init__(self, reason: str, message: str, output: str = "", side: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.output = output
        self.side = side

    @property
    def status(self) -> str:
        return "checks_failed" if self.reason in ("tests", "checks") else "crash"
