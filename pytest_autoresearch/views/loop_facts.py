"""What the unattended loop is doing, from the files that it keeps in `runtime/`."""

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session


def running_loop(files: SessionFiles) -> Entry | None:
    """A living loop, with the keys of a lock's holder."""
    holder = runtime.holder_of(runtime.loop_lock_path(files))
    if not holder or not holder["alive"]:
        return None
    state = _unfinished(files)
    phase = {"agent": "agent", "referee": "judging", "retry": "judging"}.get(state.get("phase", ""))
    what = "autoresearch loop"
    description = f"{what}, {_iteration(state)}" if state else what
    return holder | {"what": what, "phase": phase or "preparing", "description": description}


def killed_in(files: SessionFiles, session: Session) -> str | None:
    """Given that no loop lives: the iteration in which one died, if it can be resumed."""
    state = _unfinished(files)
    if not state or (files.runtime / "stop").exists() or not session.recorded:
        return None
    return _iteration(state) if state.get("session") == session.recorded.entry["session"] else None


def _unfinished(files: SessionFiles) -> Entry:
    state = runtime.read_state(files.runtime / "loop-state.json") or {}
    return {} if state.get("ended") else state


def _iteration(state: Entry) -> str:
    limit = state.get("options", {}).get("iterations", 1)
    return f"iteration {min(sum(state.get('outcomes', {}).values()) + 1, limit)} of {limit}"
