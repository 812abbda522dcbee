"""Locks that die with their holder, each with a note that says who has it."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.storage import Json, read_state, write_atomically


class Holder:
    """The note beside a lock that says who has it and what they are doing."""

    def __init__(self, lock: Path, what: str) -> None:
        self._path = lock.with_suffix(".json")
        self._state: Json = {"pid": os.getpid(), "what": what, "started": time.time()}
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
            Reason.LOCKED,
            f"{other.get('what', 'Another run')} (process {other.get('pid', 'unknown')}) is "
            "at work in this tree. Wait for it to end, or use a separate `git worktree`.",
        ) from None
    with held:
        holder = Holder(lock, what)
        try:
            yield holder
        finally:
            holder.leave()


def holder_of(lock: Path) -> Json | None:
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
