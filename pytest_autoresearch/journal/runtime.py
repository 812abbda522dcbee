"""What is going on right now: who holds a lock, and how far the run has come."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.journal.files import SessionFiles, write_atomically
from pytest_autoresearch.journal.log import Entry

# Set for the loop's own referee runs, which alone may judge the tree while it runs.
LOOPS_OWN_RUN = "AUTORESEARCH_LOOP"


def lock_path(files: SessionFiles) -> Path:
    return files.runtime / "lock"


def loop_lock_path(files: SessionFiles) -> Path:
    return files.runtime / "loop.lock"


def intent_path(files: SessionFiles) -> Path:
    """Exists only while a commit or revert is under way, or after one was cut short."""
    return files.runtime / "intent.json"


def read_state(path: Path) -> Entry | None:
    try:
        state = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return state if isinstance(state, dict) else None


class Holder:
    """The note beside a lock that says who has it and what they are doing."""

    def __init__(self, lock: Path, what: str) -> None:
        self._path = lock.with_suffix(".json")
        self._state: Entry = {"pid": os.getpid(), "what": what, "started": time.time()}
        self.update(phase="starting")

    def update(self, **facts: object) -> None:
        self._state |= facts
        write_atomically(self._path, json.dumps(self._state))

    def leave(self) -> None:
        self._path.unlink(missing_ok=True)


@contextmanager
def hold(lock: Path, what: str) -> Iterator[Holder]:
    """Take a lock or refuse at once. The system frees it when its holder dies."""
    import filelock  # Slow to import, and `status` needs only the rest of this module.

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        other = read_state(lock.with_suffix(".json")) or {}
        raise Refusal(
            "locked",
            f"{other.get('what', 'Another run')} (process {other.get('pid', 'unknown')}) is "
            "at work in this tree. Wait for it to end, or use a separate `git worktree`.",
        ) from None
    with held:
        holder = Holder(lock, what)
        try:
            yield holder
        finally:
            holder.leave()


def holder_of(lock: Path) -> Entry | None:
    """The holder's note (`pid`, `what`, `started`, `phase`), with `alive` false after a kill."""
    state = read_state(lock.with_suffix(".json"))
    if state is None:
        return None
    import psutil

    try:
        process = psutil.Process(state["pid"])
        # A process that began after the note was written merely reuses the number.
        alive = (
            process.status() != psutil.STATUS_ZOMBIE
            and process.create_time() <= state["started"] + 2
        )
    except (psutil.Error, KeyError, TypeError):
        alive = False
    return state | {"alive": alive}


def living_loop(files: SessionFiles) -> Entry | None:
    holder = holder_of(loop_lock_path(files))
    return holder if holder and holder["alive"] else None


def require_no_loop(files: SessionFiles) -> None:
    if loop := living_loop(files):
        raise Refusal(
            "locked",
            f"`autoresearch loop` (process {loop['pid']}) owns this working tree, and has every "
            "change judged itself. `autoresearch stop` ends it.",
        )
