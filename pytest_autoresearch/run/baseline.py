"""Measure HEAD: as a baseline that pins the rules, or once more when there is nothing to judge."""

import os
import secrets
import time
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from pytest_autoresearch.journal import keeps, log
from pytest_autoresearch.journal.records import Header, Measured, RunRecord, fields_of
from pytest_autoresearch.journal.session import Run
from pytest_autoresearch.measure.program import programs_of
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import (
    BaselineJob,
    ComparisonJob,
    GatePlace,
    Job,
    Policy,
    Selection,
)
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.pins import Pins, pack
from pytest_autoresearch.model.settings import BY_NOISE, TIME, Answers
from pytest_autoresearch.model.verdict import Figures, Row, Verdict
from pytest_autoresearch.process.cpus import machine
from pytest_autoresearch.referee.pinning import changed_rules
from pytest_autoresearch.run.context import Ending, Referee, RunContext
from pytest_autoresearch.run.remembered import seed_store
from pytest_autoresearch.stats.seed_rule import fitting_min_effect
from pytest_autoresearch.text import change, short, some
from pytest_autoresearch.workspace import candidates, settle


def _job(context: RunContext, kind: str) -> Job:
    taken = context.snapshot
    label, options = context.label(kind, []), _init_options(context)
    job = context.job(BaselineJob, taken.head, taken.head, label, init_options=options)
    job = structs.replace(job, store=seed_store(context) if programs_of(context.rules) else "")
    return structs.replace(job, gate=GatePlace.COPY) if taken.changes else job


def _init_options(context: RunContext) -> list[str]:
    options = context.configuration.typed_left_out()
    for name, value in context.defaults.items():
        if name not in ("objective", "benchmarks", "command") and value != BY_NOISE:
            options += (f"--set={name}={line}" for line in value.splitlines())
    return options


def measure_again(context: RunContext, referee: Referee) -> Ending:
    job, pinned = _job(context, "measurement"), context.session.pinned
    if not (differences := changed_rules(context.rules, pinned)):
        job = structs.replace(job, selection=Selection.of(pinned.benchmarks))
    verdict = referee(job).unless_refused()
    notes = list(verdict.notes)
    if differences:
        notes.append(
            f"The rules differ from the baseline's ({'; '.join(differences)}). "
            "`--autoresearch-new-segment` adopts them."
        )
    message = f"{verdict.message} Nothing changed since the last keep."
    told = structs.replace(
        verdict, status=Status.MEASURED, reason=Reason.UNCHANGED, message=message, notes=notes
    )
    return Measured(**fields_of(told), commit=context.snapshot.head[:7]), verdict


def record(context: RunContext, referee: Referee) -> tuple[RunRecord, Verdict]:
    flags, session, taken = context.flags, context.session, context.snapshot
    if not flags.dry_run and (waiting := keeps.waiting(context.repo.top, session)):
        raise Refusal(Reason.GIT_STATE, keeps.how_to_merge(session, waiting))
    job, settings = _job(context, "baseline"), context.rules.settings
    verdict = referee(job).unless_refused()
    if context.defaults.get("min_effect") == BY_NOISE:
        context, verdict = _with_fitting_min_effect(context, verdict)
    assert verdict.pins
    # The timeout follows from this, and remembered runs took no time.
    seconds = round(max(time.time() - context.began, verdict.pins.seconds), 1)
    name = session.name or f"{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}"
    headers = []
    if continued := _continued_series(context, referee, job, verdict):
        job, figures = continued
    else:
        title = settings.objective or f"{settings.direction} {settings.metric}"
        header = Header(
            name=title,
            metric=settings.metric,
            unit=settings.unit,
            direction=settings.direction,
            session=name,
            defaults=context.defaults,
        )
        headers, figures = [header], verdict
        session.add(header)
    if not (flags.dry_run or context.is_queued):
        taken = settle.require_unchanged(context.repo, taken)
    cwd, rootdir = context.configuration.cwd, context.configuration.rootdir
    folder = Path(os.path.relpath(cwd, rootdir)).as_posix()
    pins = structs.replace(
        verdict.pins,
        args=context.configuration.args,
        folder=folder if folder != "." and cwd.is_relative_to(context.repo.top) else "",
        untracked=pack(taken.left_out),
        seconds=seconds,
        machine=machine(),
    )
    run = structs.replace(context.run_record(name, job, figures), rules=pins)
    if not flags.dry_run:
        context.repo.run("update-ref", candidates.ref_for(name, str(run.run)), taken.head)
        log.append(context.files.log, *headers, run)
    return run, verdict


def _with_fitting_min_effect(context: RunContext, verdict: Verdict) -> tuple[RunContext, Verdict]:
    assert verdict.pins
    defaults, found, pins = dict(context.defaults), verdict.measurement, verdict.pins
    del defaults["min_effect"]
    if (
        found.spread
        and found.metric is not None
        and "min_effect" not in context.configuration.written
    ):
        defaults["min_effect"] = chosen = str(fitting_min_effect(found.metric, found.spread))
        note = (
            f"{verdict.message} From that noise, min_effect is set to {chosen}. "
            "`--set min_effect=` chooses another."
        )
        pins = structs.replace(pins, settings=pins.settings | {"min_effect": chosen})
        verdict = structs.replace(verdict, pins=pins, notes=[note, *verdict.notes])
    return replace(context, defaults=defaults), verdict


def _continued_series(
    context: RunContext, referee: Referee, job: Job, verdict: Verdict
) -> tuple[Job, Verdict] | None:
    """This baseline as a step from the last keep, if the two are measured alike."""
    last, pins = context.session.recorded, verdict.pins
    if context.flags.new_segment or not last or last.value is None:
        return None
    previous = context.repo.resolve(last.record.candidate)
    if not (previous and pins and _is_measured_alike(context, pins)):
        return None
    changed = {change.path for change in context.repo.changes(previous, job.candidate)}
    if any(job.rules.root + module_of(test) in changed for test in pins.benchmarks):
        return None
    job, found = structs.replace(job, base=previous), verdict.measurement
    if job.rules.settings.metric == TIME and not changed:
        found = structs.replace(found, metric=last.value)
    elif job.rules.settings.metric == TIME:
        step = job.as_kind(
            ComparisonJob,
            rules=structs.replace(
                job.rules, settings=structs.replace(job.rules.settings, answers=Answers.OFF)
            ),
            policy=Policy.COMPARE,
            gate=GatePlace.NOWHERE,
            selection=Selection.of(pins.benchmarks),
            recorded=Figures(metric=last.value),
        )
        found = referee(step).measurement
        if [benchmark.id for benchmark in found.measured] != pins.benchmarks:
            return None
    notes = _worse_than_last(job, last, found, bool(changed))
    if notes and (reverted := _reverted_since(context, previous)):
        notes[0] += f" Since then, you have reverted run {some(map(str, reverted))}."
    notes += verdict.notes
    return job, structs.replace(verdict, measurement=found, notes=notes)


def _reverted_since(context: RunContext, commit: str) -> list[int]:
    def undone(tip: str) -> set[int]:
        traced = keeps.trace(context.repo.top, context.session, tip).items()
        return {number for number, keep in traced if keep.is_undone}

    return sorted(undone(context.snapshot.head) - undone(commit))


def _worse_than_last(job: Job, last: Run, found: Figures, has_changed: bool) -> list[str]:
    """Times are from a comparison with that run's commit, and other metrics against its values."""
    settings, worse = job.rules.settings, []
    for test, row in found.benchmarks.items() if has_changed else ():
        before = row.base or last.record.benchmarks.get(test, Row()).candidate
        if before is None or row.candidate is None:
            continue
        loss = (row.candidate - before) * (1 if settings.direction == "lower" else -1)
        limit = settings.max_regression
        # The two commits had other seeds.
        is_shown = row.is_shown if row.interval else loss > 2 * (found.spread or 0)
        if is_shown and loss > limit.value * (abs(before) if limit.relative else 1):
            by = change(row.candidate / before) if min(before, row.candidate) > 0 else f"{loss:.4g}"
            worse.append(f"{short(test, 120)} ({by})")
    how = "slower" if settings.metric == TIME else "worse"
    note = f"Warning: HEAD is {how} than run {last.number}, the last keep, in {some(worse, 10)}."
    return [note] if worse else []


def _is_measured_alike(context: RunContext, now: Pins) -> bool:
    session, then = context.session, context.session.pinned
    script = context.files.measure.relative_to(context.repo.top).as_posix()
    return (
        session.recorded in session.segment.runs
        and session.segment.header.defaults == context.defaults
        and all(
            then.settings.get(key) == now.settings[key] for key in ("metric", "direction", "unit")
        )
        and sorted(then.benchmarks) == sorted(now.benchmarks)
        and then.scripts.get(script) == now.scripts.get(script)
    )
