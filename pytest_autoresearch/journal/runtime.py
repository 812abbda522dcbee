"""What is going on right now: who holds a lock, and how far the run has come."""

from pathlib import Path

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process.locks import holder_of
from pytest_autoresearch.storage import Json

# Set for the runs that a loop starts, and not for its agents.
LOOPS_OWN_RUN = "AUTORESEARCH_LOOP"


def lock_path(files: SessionFiles) -> Path:
    return files.runtime / "lock"


def loop_lock_path(files: SessionFiles) -> Path:
    return files.runtime / "loop.lock"


def intent_path(files: SessionFiles) -> Path:
    """Exists only while a commit or revert is under way, or after one was cut short."""
    return files.runtime / "intent.json"


def living_loop(files: SessionFiles) -> Json | None:
    holder = holder_of(loop_lock_path(files))
    return holder if holder and holder["alive"] else None


def require_no_loop(files: SessionFiles) -> None:
    if loop := living_loop(files):
        raise Refusal(
            Reason.LOCKED,
            f"`autoresearch loop` (process {loop['pid']}) is at work in this session. "
            "`autoresearch stop` ends it, and `--autoresearch-dry-run` works beside it.",
        )
