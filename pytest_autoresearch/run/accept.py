"""Where every verdict on a candidate ends: that of `pytest --autoresearch`, a loop, or `try`."""

import re
from functools import partial

from msgspec import structs

from pytest_autoresearch.git.repo import ABSENT, Blob
from pytest_autoresearch.journal import ideas
from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import ComparisonJob, Job
from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.run.limits import require_iterations_left
from pytest_autoresearch.stats.rule import moved_on
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace import commits, settle

_PYTEST_SECTION = re.compile(rb"^\s*\[(tool[.:])?pytest\b", re.MULTILINE)


def accept(
    context: RunContext,
    job: Job,
    verdict: Verdict,
    candidate: settle.Candidate | None,
    children: Children,
) -> RunRecord:
    """Keep or discard the candidate and log that, or refuse. A dry run gives no `candidate`."""
    verdict.unless_refused()
    if verdict.status == Status.KEEP and context.has_baseline:
        _require_whole(context, verdict)
        _require_same_configuration(context)
    record = record_of(context, job, verdict)
    if not candidate:
        return record
    require_iterations_left(context)
    repo, files = context.repo, context.files
    commit = partial(commits.commit, children, context.rules.timeout, repo)
    record = settle.settle(repo, files, record, candidate, commit)
    if record.status != Status.KEEP:
        ideas.add_idea(files.ideas, record.asi.get("next_action_hint", ""))
    return record


def record_of(context: RunContext, job: Job, verdict: Verdict) -> RunRecord:
    session, fingerprint = context.session, context.snapshot.fingerprint
    name = session.name if context.has_baseline else ""
    record = context.run_record(name, job, _on_the_logs_scale(context, job, verdict))
    record = structs.replace(record, fingerprint=fingerprint)
    for twin in reversed(session.runs):
        if twin.record.fingerprint == fingerprint:
            outcome = f"{twin.status}, {twin.record.reason}"
            notes = [*record.notes, f"This is the same change as run {twin.number} ({outcome})."]
            return structs.replace(record, repeats=twin.number, notes=notes)
    return record


def _on_the_logs_scale(context: RunContext, job: Job, verdict: Verdict) -> Verdict:
    """A noisy value goes on from its base's, which may have been logged since it was measured."""
    found, head = verdict.measurement, context.snapshot.head
    runs = reversed(context.session.segment.runs)
    base = next((run.value for run in runs if run.kept and run.record.candidate == head), None)
    is_timed = context.rules.settings.metric == TIME and found.ratio
    is_noisy = isinstance(job, ComparisonJob) and job.noise and found.delta is not None
    if not (base and (is_timed or is_noisy)):
        return verdict
    value = moved_on(base, found.ratio, found.delta or 0.0)
    found = structs.replace(found, metric=float(f"{value:.6g}"))
    return structs.replace(verdict, measurement=found)


def _require_whole(context: RunContext, verdict: Verdict) -> None:
    """A commit must not lean on a module that would not be in it."""
    taken, gate = context.snapshot, verdict.gate
    by_gate = gate.imported - {context.rules.root + m for m in gate.test_modules}
    newly = by_gate.difference(context.session.pinned.imported)
    untracked = newly.union(verdict.measurement.newly_loaded).difference(taken.tracked)
    if outside := [p for p in untracked if p in taken.left_out or _is_hand_made(context, p)]:
        raise Refusal(
            Reason.OUT_OF_SCOPE,
            f"The candidate imports {some(sorted(outside))}, which git does not track, so the "
            "commit would lack it. `git add` it (with -f if it is ignored), then run again.",
        )


def _is_hand_made(context: RunContext, ignored: str) -> bool:
    """Written since the baseline, and by neither a build nor this run's tests."""
    path, baseline = context.repo.top / ignored, context.session.last_baseline
    if context.rules.settings.build or path.suffix != ".py" or not path.is_file() or not baseline:
        return False
    return (baseline.timestamp or 0) / 1000 < path.stat().st_mtime < context.began


def _require_same_configuration(context: RunContext) -> None:
    """The copies are told which file to read, but the next run would find a new one by itself."""

    def configures_pytest(name: str, blob: Blob) -> bool:
        if blob.mode == ABSENT or "pytest" in name:
            return blob.mode != ABSENT
        return bool(_PYTEST_SECTION.search(context.repo.raw("cat-file", "blob", blob.sha)))

    names = {context.rules.root + name: name for name in PYTEST_CONFIG_NAMES}
    if new := [
        path
        for path, before, after in context.snapshot.changes
        if path in names
        and configures_pytest(names[path], after)
        and not configures_pytest(names[path], before)
    ]:
        raise Refusal(
            Reason.REFEREE_CHANGED,
            f"{some(new)} would configure pytest, so it cannot be part of the experiment. Undo "
            "that change, or commit it by itself and record a baseline.",
            files=new,
        )
