"""The real passwords of a session's masks, which the loop needs to run pytest as the baseline did.

They are kept outside the project, where no commit, upload or image of it takes them along.
"""

import json
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch import passwords
from pytest_autoresearch.journal.records import Header, Record, RunRecord
from pytest_autoresearch.storage import Json, read_state, write_atomically
from pytest_autoresearch.text import slug


def recall(record: Record) -> None:
    """Learn the passwords of a line that was read, whether it has them masked or not."""
    if typed := _typed(record):
        session, args, settings = typed
        if passwords.unknown([args, settings]):
            passwords.adopt(read_state(_path(session)) or {})
        passwords.learn_run(args, settings)


def keep(record: Record) -> None:
    """Store those of a line that is about to be written."""
    if not (typed := _typed(record)):
        return
    session, args, settings = typed
    passwords.learn_run(args, settings)
    if not (needed := passwords.behind(passwords.masked([args, settings]))):
        return
    path = _path(session)
    # As in a sandbox. A later run that lacks them says so.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        write_atomically(path, json.dumps((read_state(path) or {}) | needed))
        path.chmod(0o600)


def _typed(record: Record) -> tuple[str, list[str], Json] | None:
    """The session, arguments and settings of a line that says how pytest is run."""
    if isinstance(record, Header):
        return record.session, [], record.defaults
    if isinstance(record, RunRecord) and record.rules:
        return record.session, record.rules.args, record.rules.settings
    return None


def _path(session: str) -> Path:
    import platformdirs  # Most sessions have no password, and `status` is to start quickly.

    return (
        platformdirs.user_state_path("pytest-autoresearch") / "passwords" / f"{slug(session)}.json"
    )
