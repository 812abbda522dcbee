"""Measure HEAD: as a baseline that pins the rules, or once more when there is nothing to judge."""

import secrets
import time

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.experiment import blame, entries, judging, referee, settle
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.compare import Outcome, measure
from pytest_autoresearch.measure.meter import Meter
from pytest_autoresearch.measure.pairing import Selection
from pytest_autoresearch.repo import candidates
from pytest_autoresearch.settings import TIME
from pytest_autoresearch.text import count, quantity


def _measure_head(stage: Stage, kind: str) -> Outcome:
    taken = stage.snapshot
    stage.announce(kind, taken.head, [])
    stage.lay_out({"candidate": stage.repo.tree_of(taken.head)})
    try:
        if taken.changes:
            gate = stage.start_gate(stage.side("candidate"))
        else:
            stage.refresh_checkout([])
            gate = stage.start_gate(stage.project.checkout)
        blame.require_green(stage, gate, has_base=False)
        meter = Meter(stage.tools, [stage.side("candidate")], stage.selection())
        return stage.keep_outcome(measure(meter, stage.rule(), stage.progress))
    except Failure as failure:
        recorded = (
            "so no baseline was recorded" if kind == "baseline" else "so nothing was measured"
        )
        where = "in a copy of HEAD (`git stash` first to test HEAD in place)"
        where = where if taken.changes else "on HEAD itself"
        raise blame.base_fails(failure, f"{where}, {recorded}") from None


def _summary(stage: Stage, outcome: Outcome, fields: Entry) -> str:
    value = quantity(fields["metric"], stage.settings.unit)
    return f"{stage.settings.metric} is {value} over {count(len(outcome.scored), 'benchmark')}."


def remeasure(stage: Stage) -> Entry:
    outcome = _measure_head(stage, "measurement")
    if differences := referee.changed_rules(stage):
        stage.notes.append(
            f"The rules differ from the baseline's ({'; '.join(differences)}). "
            "`--autoresearch-new-segment` adopts them."
        )
    fields = entries.measured(outcome)
    return {
        "type": "measurement",
        "status": "measured",
        "reason": "unchanged",
        "commit": stage.snapshot.head[:7],
        "message": f"{_summary(stage, outcome, fields)} Nothing changed since the last keep.",
        **fields,
    }


def record(stage: Stage) -> Entry:
    session, taken, settings = stage.session, stage.snapshot, stage.settings
    outcome = _measure_head(stage, "baseline")
    assert stage.gate
    seconds = time.monotonic() - stage.began
    fields = entries.measured(outcome)
    message = _summary(stage, outcome, fields)
    benchmarks = outcome.meter.tests
    going_on = _continued_series(stage, benchmarks)
    dry_run = stage.invocation.dry_run
    untracked = taken.left_out if dry_run else settle.require_unchanged(stage).left_out
    last = session.last_baseline
    name = last.entry["session"] if last else f"{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}"
    header = {
        "type": "config",
        "format": log.FORMAT,
        "name": settings.objective or f"{settings.direction} {settings.metric}",
        "metricName": settings.metric,
        "metricUnit": settings.unit,
        "bestDirection": settings.direction,
        "session": name,
        "defaults": stage.defaults,
        "timestamp": log.now(),
    }
    if going_on is None:
        session.add(header)
    entry = stage.run_entry(
        name, fields | (going_on or {}) | {"status": "keep", "reason": "baseline"}
    )
    entry |= {
        "description": stage.invocation.options.autoresearch_note or "baseline",
        "message": message,
        "files": [],
        "rules": referee.pin(stage, stage.gate, benchmarks, untracked)
        | {"seconds": round(seconds, 1)},
    }
    if taken.changes:
        stage.notes.append("Your changes are still in the tree. Run again to have them judged.")
    if not dry_run:
        stage.repo.run("update-ref", candidates.ref_for(name, entry["run"]), taken.head)
        log.append(stage.files.log, *([header] if going_on is None else []), entry)
    return entry


def _continued_series(stage: Stage, benchmarks: list[str]) -> Entry | None:
    """The fields that tie this baseline to the last keep, if they are measured alike."""
    session, repo, pinned = stage.session, stage.repo, stage.rules
    last = session.recorded
    if stage.invocation.options.autoresearch_new_segment or not last or last.value is None:
        return None
    now = stage.settings.pinned()
    previous = repo.resolve(last.entry["candidate"])
    alike = (
        previous
        and last.segment == session.segment.index
        and session.segment.header.get("defaults") == stage.defaults
        and all(pinned["settings"][name] == now[name] for name in ("metric", "direction", "unit"))
        and sorted(pinned["benchmarks"]) == sorted(benchmarks)
        and referee.same_measuring_script(stage)
    )
    if not previous or not alike:
        return None
    changes = repo.changes(previous, stage.snapshot.head)
    modules = {stage.prefix + test.partition("::")[0] for test in benchmarks}
    if any(change.path in modules for change in changes):
        return None
    if stage.settings.metric != TIME:
        return {"base": previous}
    if not changes:
        return {"base": previous, "metric": last.value}
    try:
        stage.require_buildable(changes)
        stage.lay_out({"base": repo.tree_of(previous)})
        outcome = judging.compare(stage, Selection.of(benchmarks), stage.rule(is_comparison=True))
    except (Failure, Refusal):
        return None
    if outcome.meter.tests != benchmarks:
        return None
    fields = entries.measured(outcome)
    return fields | {"base": previous, "metric": entries.rounded(last.value * fields["ratio"])}
