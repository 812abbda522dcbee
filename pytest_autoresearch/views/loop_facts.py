"""What the loop and the merge queue are doing, from the files that they keep in `runtime/`."""

import time
from collections import Counter
from operator import itemgetter

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Attempt, LoopEnd
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.storage import Json, read_state


def running_loop(files: SessionFiles) -> Json | None:
    """A living loop, with the keys of a lock's holder."""
    if not (holder := runtime.living_loop(files)):
        return None
    state = _unfinished(files)
    what = "autoresearch loop"
    description = f"{what}, {_iteration(state)}" if state else what
    agents = [
        {"agent": int(number), "iteration": each.get("iteration"), "phase": each.get("phase")}
        for number, each in state.get("agents", {}).items()
    ]
    phases = Counter(each["phase"] for each in agents)
    phase = ", ".join(f"{n} {name}" if agents[1:] else name for name, n in phases.items())
    waiting = [
        {
            "command": each["command"],
            "until": round(1000 * each["waits_until"]),
            "said": each["said"],
        }
        for each in state.get("roster", {}).get("members", ())
        if each["waits_until"] > time.time()
    ]
    phase = phase or ("waiting for an agent's limit" if waiting else "preparing")
    facts = {"phase": phase, "description": description, "agents": agents, "waiting": waiting}
    return holder | {"what": what, **facts}


def activity(files: SessionFiles, holder: Json | None, has_loop: bool) -> list[Json]:
    """A row for each agent, and for each change in the merge queue that is no agent's."""
    changes = holder.get("changes", []) if holder and holder["alive"] else []
    queued = {each["iteration"]: each for each in changes}
    rows = []
    for number, each in (_unfinished(files).get("agents", {}) if has_loop else {}).items():
        phase = "editing" if each["phase"] == "agent" else each["phase"]
        own = {"iteration": each["iteration"], "description": each.get("trying", "")}
        rows.append({"agent": int(number), "phase": phase} | own | queued.get(own["iteration"], {}))
    rows.sort(key=itemgetter("agent"))
    return rows + [{"agent": None} | each for each in changes if each["iteration"] is None]


def last_loop(session: Session) -> LoopEnd | None:
    """How a loop ended, for as long as nothing has been tried since."""
    for runs_before, event in reversed(session.events):
        if runs_before < len(session.runs) or isinstance(event, Attempt):
            break
        if isinstance(event, LoopEnd):
            return event
    return None


def killed_in(files: SessionFiles, session: Session) -> str | None:
    """Given that no loop lives: the iteration in which one died, if it can be resumed."""
    state = _unfinished(files)
    if not state or (files.runtime / "stop").exists():
        return None
    return _iteration(state) if state.get("session") == session.name else None


def _unfinished(files: SessionFiles) -> Json:
    state = read_state(files.runtime / "loop-state.json") or {}
    return {} if state.get("ended") else state


def _iteration(state: Json) -> str:
    limit = state.get("options", {}).get("iterations", 1)
    return f"iteration {min(sum(state.get('outcomes', {}).values()) + 1, limit)} of {limit}"
