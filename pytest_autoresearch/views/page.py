"""The page that `dashboard` serves and `report` writes: one file, with nothing to fetch."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files as package_files
from string import Template

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import now
from pytest_autoresearch.journal.records import Attempt
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import printable
from pytest_autoresearch.views.concerns import lasting_concerns
from pytest_autoresearch.views.details import details
from pytest_autoresearch.views.facts import cost_facts, run_facts, segment_facts, valid_json
from pytest_autoresearch.views.totals import totals

DIFF_CHARACTERS = 100_000
_SCRIPTS = (
    "dom.js",
    "format.js",
    "chart.js",
    "trend.js",
    "summary.js",
    "totals.js",
    "table.js",
    "detail.js",
    "main.js",
)


def session_data(files: SessionFiles, session: Session) -> Json:
    return {
        "project": files.root.name,
        "segments": [segment_facts(segment) for segment in session.segments],
        "runs": [run_facts(run) for run in session.runs],
        "attempts": _attempts(session),
        "total": totals(session),
        **cost_facts(session),
    }


def _attempts(session: Session) -> list[Json]:
    """The loop's iterations that got no verdict, each placed after the run before it."""
    keys = ("iteration", "agent", "reason", "description", "message", "saved", "files")
    return [
        {
            "id": f"a{place}",
            "after": session.runs[runs_before - 1].number,
            "segment": session.runs[runs_before - 1].segment,
            **{key: getattr(event, key) for key in keys},
            "asi": valid_json(event.asi),
            "output": printable(event.output),
            "timestamp": event.timestamp or None,
        }
        for place, (runs_before, event) in enumerate(session.events, 1)
        if runs_before and isinstance(event, Attempt)
    ]


def page_details(files: SessionFiles, runs: list[Run]) -> list[Json]:
    found = details(files, runs)
    for run in found:
        diff = run["diff"] or ""
        run["diff"] = printable(diff[:DIFF_CHARACTERS])
        run["diff_cut"] = len(diff) > DIFF_CHARACTERS
    return found


def live_page() -> str:
    """The page without data, which it then asks its server for."""
    return _page(None)


def html_report(files: SessionFiles, session: Session) -> str:
    return _page(
        {
            "session": session_data(files, session),
            "present": {"running": None, "warnings": lasting_concerns(session)},
            "details": {run["run"]: run for run in page_details(files, session.runs)},
            "written": now(),
        }
    )


def to_json(value: object) -> str:
    """One line of ASCII that cannot end a script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _page(report: Json | None) -> str:
    return document("page.html", _SCRIPTS, report)


def document(body: str, scripts: Sequence[str], data: Json | None) -> str:
    """A page of these assets. Only one without `data` may ask its server for anything."""
    style, script = _asset("page.css"), '"use strict";\n' + "\n".join(map(_asset, scripts))
    policy = _content_policy(style, script) + ("" if data else "; connect-src 'self'")
    return Template(_asset("document.html")).substitute(
        policy=policy, style=style, body=_asset(body), script=script, report=to_json(data)
    )


def _content_policy(style: str, script: str) -> str:
    """Should users' text ever be taken for markup, the browser still runs and loads none of it."""
    return (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _asset(name: str) -> str:
    return (package_files("pytest_autoresearch.views") / "assets" / name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
