"""`log` and `show` for a terminal."""

import time

from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import one_line, printable, short
from pytest_autoresearch.views import phrases
from pytest_autoresearch.views.facts import run_facts, segment_facts
from pytest_autoresearch.views.overview import NO_RUNS
from pytest_autoresearch.views.tables import columns


def render_log(session: Session) -> str:
    blocks = []
    for segment in session.segments:
        if segment.runs:
            facts = segment_facts(segment)
            runs = [run_facts(run) for run in segment.runs]
            lines = [*columns(phrases.run_table(runs, facts), (0, 2)), *phrases.legend(runs, facts)]
            blocks.append("\n".join([one_line(phrases.title(facts)), *lines]))
    return "\n\n".join(blocks) or NO_RUNS


def render_run(run: Json, segment: Json, why: str = "") -> str:
    """`run` comes from `details`."""
    unit = segment["unit"]
    moment = run["timestamp"] and time.localtime(run["timestamp"] / 1000)
    legend = f" ({phrases.DERIVED.rstrip('.')})" if run["is_derived"] else ""
    fields = [
        ("Status", phrases.outcome(run)),
        ("Agent", run["agent"]),
        ("Why", run["message"]),
        *(("Also", note) for note in run["notes"]),
        ("Checks", run["checked"]),
        (segment["metric"], phrases.value(run["metric"], unit, run["is_derived"]) + legend),
        ("Change", phrases.measured_change(run, unit)),
        *((name, phrases.note(value)) for name, value in run["metrics"].items()),
        ("Commit", run["commit"]),
        ("When", moment and time.strftime("%Y-%m-%d %H:%M:%S", moment)),
        ("Files", ", ".join(run["files"])),
    ]
    notes = (f"{key}: {phrases.note(value)}" for key, value in run["asi"].items())
    blocks = [
        f"Run {run['run']}: {one_line(phrases.hypothesis(run))}",
        "\n".join(columns([field for field in fields if field[1] and field[1] != phrases.NOTHING])),
        _benchmarks(run["benchmarks"], unit),
        why,
        _section("The input that differs, as a test", run["test"] or ""),
        _section("Notes", "\n".join(notes)),
        _section("Output", run["output"] or ""),
        printable(run["diff"] or run["no_diff"]).removesuffix("\n"),
    ]
    return "\n\n".join(filter(None, blocks))


def _benchmarks(table: dict[str, Json], unit: str) -> str:
    rows = [
        (
            phrases.value(row["base"], unit),
            phrases.value(row["candidate"], unit),
            phrases.measured_change(row, unit),
            short(name, 120) + (f" ({row['role']})" if row["role"] else ""),
        )
        for name, row in table.items()
    ]
    heading = ("Base", "Candidate", "Change", "Benchmark, as measured in this run")
    return "\n".join(columns([heading, *rows], right=(0, 1))) if rows else ""


def _section(heading: str, body: str) -> str:
    return body and "\n  ".join([heading, *printable(body).split("\n")])
