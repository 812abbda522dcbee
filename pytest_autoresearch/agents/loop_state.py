"""What a loop leaves on disk so that it can be watched, stopped, and resumed after a kill."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.storage import Json, read_state, write_atomically

BEAT_SECONDS = 1.0
# For any step that has no limit of its own, such as a git command.
_STEP_SECONDS = 600.0


@dataclass(frozen=True)
class Options:
    agent: str
    iterations: int = 200
    agent_timeout: float = 1800.0
    max_time: float | None = None
    target: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    max_cost: float | None = None
    cost_pattern: str | None = None


@dataclass
class State:
    options: Options
    session: str
    branch: str
    # A watchdog under cron has a PATH of its own, on which the agent may not be.
    search_path: str
    outcomes: dict[str, int] = field(default_factory=dict)
    seconds: float = 0.0
    quick_failures: int = 0
    # Why the loop ended. One that is gone without a reason was killed.
    ended: str | None = None
    # The iteration under way: `agent`, `referee`, or `retry` for a run cut short once.
    phase: str | None = None
    base: str = ""
    first_new_run: int = 0
    agent_pid: int = 0
    agent_started: float = 0.0
    # In US dollars. None until an agent has reported one.
    cost: float | None = None
    in_clones: bool = False
    begun: int = 0
    # With clones, by the agent's number: its `iteration`, `phase` and `base`, and its `proposal`.
    agents: dict[str, Json] = field(default_factory=dict)

    @property
    def done(self) -> int:
        return sum(self.outcomes.values())

    def save(self, files: SessionFiles) -> None:
        write_atomically(_state_path(files), json.dumps(asdict(self)))

    @classmethod
    def load(cls, files: SessionFiles) -> "State | None":
        stored = read_state(_state_path(files)) or {}
        try:
            return cls(Options(**stored.pop("options")), **stored)
        except (KeyError, TypeError):
            return None


class Heartbeat:
    """Beats while the loop lives and its present step is not overdue."""

    def __init__(self, files: SessionFiles) -> None:
        self._files = files
        self.allow(0)

    def allow(self, seconds: float) -> None:
        """Begin a step that may rightly take this long."""
        self._due = time.monotonic() + seconds + _STEP_SECONDS

    @contextmanager
    def beating(self) -> Iterator[None]:
        over = threading.Event()

        def keep_beating() -> None:
            while not over.wait(BEAT_SECONDS):
                if time.monotonic() < self._due:
                    with suppress(OSError):
                        beat(self._files)

        beat(self._files)
        threading.Thread(target=keep_beating, daemon=True).start()
        try:
            yield
        finally:
            over.set()


def beat(files: SessionFiles) -> None:
    files.runtime.mkdir(parents=True, exist_ok=True)
    (files.runtime / "heartbeat").touch()


def last_beat(files: SessionFiles) -> float:
    with suppress(FileNotFoundError):
        return (files.runtime / "heartbeat").stat().st_mtime
    return 0.0


def _state_path(files: SessionFiles) -> Path:
    return files.runtime / "loop-state.json"
