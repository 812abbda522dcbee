"""Where a session stands: the object of `status --json`, and the same for people."""

import time

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.process import locks
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import change, one_line
from pytest_autoresearch.views import phrases
from pytest_autoresearch.views.concerns import concerns
from pytest_autoresearch.views.facts import cost_facts, run_facts, segment_facts
from pytest_autoresearch.views.loop_facts import activity, last_loop, running_loop
from pytest_autoresearch.views.tables import columns
from pytest_autoresearch.views.totals import total_ratio

LAST_RUNS = 5
SHOWN_WARNINGS = 10
NO_RUNS = "No runs yet. Record a baseline with `pytest --autoresearch` in a clean tree."


def overview(files: SessionFiles, session: Session | None = None) -> Json:
    """The last segment's figures. Pass `session` if the log has been read already."""
    session = session or read_session(files)
    return segment_facts(session.segment) | {
        "last_runs": [run_facts(run) for run in session.segment.runs[-LAST_RUNS:]],
        "total_ratio": total_ratio(session),
        **cost_facts(session),
        **present(files, session),
    }


def present(files: SessionFiles, session: Session) -> Json:
    """The part that can change while the log does not."""
    holder = locks.holder_of(runtime.lock_path(files))
    loop, running = running_loop(files), None
    if busy := loop or (holder if holder and holder["alive"] else None):
        running = {key: busy.get(key) for key in ("pid", "what", "phase", "description")}
        running["started"] = round(busy["started"] * 1000)
        running |= {key: busy.get(key, []) for key in ("agents", "waiting")}
        running["activity"] = activity(files, holder, bool(loop))
        if not loop and "changes" in busy:
            running |= {"what": "autoresearch try", "phase": "judging"}
    ended = None if running else last_loop(session)
    return {
        "running": running,
        "last_loop": ended.message if ended else None,
        "warnings": concerns(files, session, holder, loop),
    }


def render_overview(facts: Json) -> str:
    rows = [("Objective", facts["objective"])] if facts["objective"] else []
    if facts["segment"]:
        rows.append(
            ("Segment", f"{facts['segment'] + 1} (`autoresearch log` has the earlier ones)")
        )
    if facts["runs"]:
        rows += phrases.summary(facts) + phrases.cost(facts)
    total = facts["segment"] and facts["total_ratio"]
    if total and change(total) != change(1 + (facts["change"] or 0)):
        rows.append(("All segments", change(total)))
    if running := facts["running"]:
        elapsed = _clock(time.time() - running["started"] / 1000)
        what = running["description"] or running["what"]
        rows.append(("Running", f"{running['phase']}, {elapsed} elapsed: {what}"))
        for each in running["activity"]:
            who = f"Agent {each['agent']}" if each["agent"] else "Change"
            place = f"iteration {each['iteration']}, " if each["iteration"] else ""
            what = each["description"] and f" ({one_line(each['description'], 100)})"
            rows.append((who, f"{place}{each['phase']}{what}"))
        for each in running["waiting"]:
            left, name = _clock(each["until"] / 1000 - time.time()), one_line(each["command"], 60)
            rows.append(("Waiting", f"{left} more for `{name}`, which said: {each['said']}"))
    runs = columns(phrases.run_table(facts["last_runs"], facts), right=(0, 2))
    runs += phrases.legend(facts["last_runs"], facts)
    blocks = [columns(rows), runs if facts["runs"] else [NO_RUNS], warning_lines(facts["warnings"])]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def warning_lines(warnings: list[str]) -> list[str]:
    lines = [f"warning: {one_line(warning, 400)}" for warning in warnings[:SHOWN_WARNINGS]]
    if (more := len(warnings) - SHOWN_WARNINGS) > 0:
        lines.append(f"warning: and {more} more. `autoresearch status --json` lists them all.")
    return lines


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes}:{rest:02}"
