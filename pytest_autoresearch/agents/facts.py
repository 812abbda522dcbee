"""The session's rules and standing as lines of text, for both the brief and the document."""

import os
import re
import shlex
from pathlib import Path

from pytest_autoresearch.agents.holdout import Holdout
from pytest_autoresearch.journal.session import Segment, Session
from pytest_autoresearch.model.ids import is_command
from pytest_autoresearch.model.options import COMMAND
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers
from pytest_autoresearch.text import change, count, one_line, quantity, short, some
from pytest_autoresearch.views.facts import segment_facts
from pytest_autoresearch.views.totals import total_ratio

# What a document would squeeze or escape. It stands in quotes, where `''` parts it and is nothing.
_REWRITTEN_IN_TEXT = re.compile(r"(?<= )(?= )|(?<=<)(?=[!/?a-zA-Z])|(?<=\])(?=\()")
_SCOPE = (
    "Must not be edited: existing tests and benchmarks, their data, conftest.py, pytest's "
    "configuration file, and the scripts and log in .auto/. New tests are welcome, also in an "
    "existing module.",
)
_SCOPE_OF_A_SUITE = (
    "The test suite itself is timed. You may change conftest.py, and the fixtures and set-up "
    "methods in test modules, but not in the same experiment as any other file.",
    "Every test must still run and pass with its assertions untouched. Skip, deselect and stub "
    "nothing, and shrink no test's data or parameters: each test has to run its lines as often "
    "as now, and the suite every assertion and every function of the project that it runs now.",
    "Must not be edited: the tests themselves, their helpers and data, pytest's configuration "
    "file, and the scripts and log in .auto/.",
)


def metric(session: Session) -> list[str]:
    segment, settings = session.segment, session.pinned.settings
    unit = f" in {one_line(segment.unit, 20)}" if segment.unit else ""
    lines = [f"Metric: {one_line(segment.metric, 80)}{unit}; {segment.direction} is better."]
    holdout = Holdout(session)
    if benchmarks := [test for test in session.pinned.benchmarks if not holdout.is_in(test)]:
        lines.append(
            f"Measured by: {some((one_line(short(name, 120)) for name in benchmarks), 4)}."
        )
    measured = session.recorded.record.benchmarks if session.recorded else {}
    if scripts := [name for name in measured if name.endswith(".sh")]:
        lines.insert(1, f"Measured by the script {one_line(scripts[0], 120)}.")
    elif commands := [name for name in measured if is_command(name) and not benchmarks]:
        lines.insert(1, f"Printed by `{one_line(commands[0].removeprefix(COMMAND), 120)}`.")
    if settings.get("min_effect") and settings.get("max_regression"):
        lines.append(
            f"A change is kept when the tests pass, it gains at least {settings['min_effect']}, "
            f"and no benchmark gets worse by more than {settings['max_regression']}."
        )
    answers = settings.get("answers", Answers.NOTE)
    is_usual = answers is None and segment.metric in (TIME, MEMORY)
    if (answers == Answers.SAME or is_usual) and not settings.get("test_suite"):
        lines.append(
            "Each benchmarked call must return, print and leave in its arguments what it does "
            "now. Moving work to a thread, to import time or into interpreter settings is no gain."
        )
    if session.last_baseline and session.last_baseline.record.spread and segment.metric != TIME:
        lines.append("Seeds are varied, so another seed is no gain. Leave the evaluation as it is.")
    elif not settings.get("allow_caching"):
        lines.append("A gain that comes only from caching a repeated call's answer is discarded.")
    return lines


def scope(session: Session) -> list[str]:
    settings = session.pinned.settings
    lines = [
        f"May be edited: {_listed(settings.get('editable')) or 'any source file of the project'}.",
        *(_SCOPE_OF_A_SUITE if settings.get("test_suite") else _SCOPE),
    ]
    labels = {
        "protected": "Also protected, or with `!` not",
        "guards": "Guards",
        "checks": "Further checks",
    }
    for name, label in labels.items():
        if listed := _listed(settings.get(name)):
            lines.append(f"{label}: {listed}.")
    return lines


def standing(segment: Segment) -> str:
    baseline, best = segment.baseline, segment.best
    if baseline is None or best is None:
        return "No baseline is recorded yet."
    unit = one_line(segment.unit, 20)
    gain = f" ({change(best / baseline)})" if baseline > 0 and best > 0 and best != baseline else ""
    about = "about " if segment_facts(segment)["is_best_derived"] else ""
    tried = [run for run in segment.runs if run.is_experiment]
    kept = sum(run.kept and not run.is_reverted for run in tried)
    return (
        f"Baseline {quantity(baseline, unit)}, best {about}{quantity(best, unit)}{gain}; "
        f"{count(len(tried), 'experiment')}, {kept} kept."
    )


def all_segments(session: Session) -> list[str]:
    ratio = total_ratio(session) if len(session.comparable) > 1 else None
    return [f"Since the session began, over all segments: {change(ratio)}."] if ratio else []


def values(session: Session) -> list[str]:
    """Each benchmark as it was last recorded, the largest first."""
    current = [run for run in session.runs if run.kept and run.ours and not run.is_reverted]
    rows, holdout = current[-1].record.benchmarks if current else {}, Holdout(session)
    found = [(row.candidate, name) for name, row in rows.items() if row.candidate is not None]
    shown = (each for each in sorted(found, reverse=True) if not holdout.is_in(each[1]))
    return [f"{short(name, 120)}: {quantity(value, session.segment.unit)}" for value, name in shown]


def own_command(root: Path) -> str:
    """How `autoresearch` is called for this project from the working folder."""
    place = [] if Path.cwd().is_relative_to(root) else ["-C", os.path.relpath(root)]
    return shlex.join(["autoresearch", *place])


def run_command(session: Session, root: str = ".") -> str:
    """`root` is the way to the rootdir from where it will be typed."""
    command = shlex.join(["pytest", "--autoresearch", *session.pinned.args])
    folder = os.path.normpath(os.path.join(root, session.pinned.folder))
    command = command if folder == "." else f"cd {shlex.quote(folder)} && {command}"
    return _REWRITTEN_IN_TEXT.sub("''", command)


def _listed(value: object) -> str:
    return "; ".join(map(str, value)) if isinstance(value, list) else str(value or "")
