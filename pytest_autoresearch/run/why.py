"""Ask the referee which functions are behind a measured change."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import ExplanationJob, GatePlace, Job, Selection
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.profile import Cause
from pytest_autoresearch.model.settings import MEMORY, TIME
from pytest_autoresearch.model.verdict import Row
from pytest_autoresearch.run.context import Referee
from pytest_autoresearch.text import count
from pytest_autoresearch.views.run_report import most_changed_first

# How many benchmarks are explained on request, and how many unasked.
MOST_ASKED, _MOST_UNASKED = 5, 3


class Why(NamedTuple):
    causes: list[Cause]
    notes: list[str]


def _is_explicable(job: Job) -> bool:
    return job.rules.settings.metric in (TIME, MEMORY)


def _changed(rows: Mapping[str, Row]) -> dict[str, Row]:
    return {test: row for test, row in rows.items() if row.is_shown}


def explain(job: Job, rows: Mapping[str, Row], referee: Referee, most: int) -> Why:
    """`rows` are from comparing the job's commits. Those that changed most are explained."""
    ranked = most_changed_first(_changed(rows) or rows)
    chosen = {test: rows[test] for test in ranked[:most]}
    found = explain_selected(structs.replace(job, selection=Selection.of(chosen)), chosen, referee)
    if _is_explicable(job) and (rest := len(ranked) - len(chosen)):
        found.notes.append(f"Not profiled: {count(rest, 'benchmark')} that changed less.")
    return found


def explain_selected(job: Job, rows: Mapping[str, Row], referee: Referee) -> Why:
    """What goes wrong here is only a note, and changes no verdict."""
    if not _is_explicable(job):
        metric = job.rules.settings.metric
        return Why([], [f"A profile explains time and peak_memory, and the metric is {metric}."])
    ranked = {test: rows[test] for test in most_changed_first(rows)}
    try:
        verdict = referee(job.as_kind(ExplanationJob, gate=GatePlace.NOWHERE, rows=ranked))
    except (AutoresearchError, OSError) as error:
        return Why([], [f"The sides could not be profiled. {error}"])
    if verdict.reason == Reason.INTERRUPTED:
        verdict.unless_refused()
    if verdict.status != Status.MEASURED:
        return Why([], [f"The sides could not be profiled. {verdict.message}"])
    return Why(verdict.causes, list(verdict.notes))


def explain_losses(job: Job, rows: Mapping[str, Row], referee: Referee) -> Why:
    """For a regression, unasked."""
    sign = 1 if job.rules.settings.direction == "lower" else -1
    worse = {t: row for t, row in _changed(rows).items() if sign * math.log(row.ratio or 1) > 0}
    return (
        explain(job, worse, referee, _MOST_UNASKED)
        if worse and _is_explicable(job)
        else Why([], [])
    )
