"""What a loop leaves on disk so that it can be watched, stopped, and resumed after a kill."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from pytest_autoresearch.agents import mailbox
from pytest_autoresearch.agents.roster import Roster
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.storage import read_state, to_json, write_atomically

BEAT_SECONDS = 1.0
# For any step that has no limit of its own, such as a git command.
_STEP_SECONDS = 600.0


class Options(Struct, frozen=True):
    agent: list[str]
    iterations: int = 200
    agent_timeout: float = 1800.0
    max_time: float | None = None
    target: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    max_cost: float | None = None
    cost_pattern: str | None = None


class Iteration(Struct):
    """One that is under way."""

    number: int = field(name="iteration")
    # `preparing`, then `agent` with a base, then `judging` with a proposal.
    phase: str = "preparing"
    base: str = ""
    proposal: Proposal | None = None
    # The place in the roster of the command that takes it.
    member: int = 0
    # What its note says, or else what it was given to try.
    trying: str = ""


class State(Struct):
    options: Options
    branch: str
    # A watchdog under cron has a PATH of its own, on which the agent may not be.
    search_path: str
    roster: Roster
    session: str = ""
    outcomes: dict[str, int] = {}
    seconds: float = 0.0
    # Why the loop ended. One that is gone without a reason was killed.
    ended: str | None = None
    # Under a cap, the command that finished a turn and reported no cost.
    unpriced: str = ""
    begun: int = 0
    # The numbers of iterations that met an agent's limit, to be given out again.
    spare: list[int] = []
    # By the agent's number.
    agents: dict[int, Iteration] = {}

    @property
    def done(self) -> int:
        return sum(self.outcomes.values())

    def save(self, files: SessionFiles) -> None:
        write_atomically(_state_path(files), to_json(self))

    @classmethod
    def load(cls, files: SessionFiles) -> "State | None":
        try:
            return msgspec.convert(read_state(_state_path(files)), cls, str_keys=True)
        except msgspec.ValidationError:
            return None


def killed_loop(files: SessionFiles) -> State | None:
    """The state of a loop of this session that has neither finished nor been stopped."""
    state = State.load(files)
    if state is None or state.ended or mailbox.stop_request(files).exists():
        return None
    return state if state.session == Session(files.log).name else None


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
