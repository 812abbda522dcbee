"""Keep the held-out tests and benchmarks out of all that an agent reads."""

from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from pytest_autoresearch.journal.session import Session

FAILED = "A held-out test or benchmark failed."


class Holdout:
    def __init__(self, session: Session) -> None:
        patterns = session.pinned.settings.get("holdout") or []
        modules = session.pinned.test_modules if patterns else []
        held = GitIgnoreSpec.from_lines(patterns).match_files(modules)
        self._names = [PurePosixPath(path).name for path in held]

    def is_in(self, *texts: str) -> bool:
        return any(name in text for name in self._names for text in texts)
