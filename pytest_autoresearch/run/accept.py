"""Where every verdict on a candidate ends: that of `pytest --autoresearch`, a loop, or `try`."""

import re
from functools import partial

from msgspec import structs

from pytest_autoresearch.git.repo import ABSENT, Blob
from pytest_autoresearch.journal import ideas
from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run.limits import require_iterations_left
from pytest_autoresearch.run.situation import Situation
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace import commits, settle

_PYTEST_SECTION = re.compile(rb"^\s*\[(tool[.:])?pytest\b", re.MULTILINE)


def accept(
    situation: Situation,
    job: Job,
    verdict: Verdict,
    candidate: settle.Candidate | None,
    children: Children,
) -> RunRecord:
    """Keep or discard the candidate and log that, or refuse. A dry run gives no `candidate`."""
    verdict.unless_refused()
    if verdict.status == Status.KEEP and situation.has_baseline:
        _require_whole(situation, verdict)
        _require_same_configuration(situation)
    record = record_of(situation, job, verdict)
    if not candidate:
        return record
    require_iterations_left(situation)
    repo, files = situation.repo, situation.files
    commit = partial(commits.commit, children, situation.rules.timeout, repo)
    record = settle.settle(repo, files, record, candidate, commit)
    if record.status != Status.KEEP:
        ideas.add_idea(files.ideas, record.asi.get("next_action_hint", ""))
    return record


def record_of(situation: Situation, job: Job, verdict: Verdict) -> RunRecord:
    session, fingerprint = situation.session, situation.snapshot.fingerprint
    name = session.name if situation.has_baseline else ""
    record = situation.run_record(name, job, _on_the_logs_scale(situation, verdict))
    record = structs.replace(record, fingerprint=fingerprint)
    for twin in reversed(session.runs):
        if twin.record.fingerprint == fingerprint:
            outcome = f"{twin.status}, {twin.record.reason}"
            notes = [*record.notes, f"This is the same change as run {twin.number} ({outcome})."]
            return structs.replace(record, repeats=twin.number, notes=notes)
    return record


def _on_the_logs_scale(situation: Situation, verdict: Verdict) -> Verdict:
    """A time goes on from its base's, which need not have been logged when it was measured."""
    found, head = verdict.measurement, situation.snapshot.head
    runs = reversed(situation.session.segment.runs)
    base = next((run.value for run in runs if run.kept and run.record.candidate == head), None)
    if not (situation.rules.settings.metric == TIME and base and found.ratio):
        return verdict
    found = structs.replace(found, metric=float(f"{base * found.ratio:.6g}"))
    return structs.replace(verdict, measurement=found)


def _require_whole(situation: Situation, verdict: Verdict) -> None:
    """A commit must not lean on a module that would not be in it."""
    taken, gate = situation.snapshot, verdict.gate
    by_gate = gate.imported - {situation.rules.root + m for m in gate.test_modules}
    newly = by_gate.difference(situation.session.pinned.imported)
    untracked = newly.union(verdict.measurement.newly_loaded).difference(taken.tracked)
    if outside := [p for p in untracked if p in taken.left_out or _is_hand_made(situation, p)]:
        raise Refusal(
            Reason.OUT_OF_SCOPE,
            f"The candidate imports {some(sorted(outside))}, which git does not track, so the "
            "commit would lack it. `git add` it (with -f if it is ignored), then run again.",
        )


def _is_hand_made(situation: Situation, ignored: str) -> bool:
    """Written since the baseline, and by neither a build nor this run's tests."""
    path, baseline = situation.repo.top / ignored, situation.session.last_baseline
    if situation.rules.settings.build or path.suffix != ".py" or not path.is_file() or not baseline:
        return False
    return (baseline.timestamp or 0) / 1000 < path.stat().st_mtime < situation.began


def _require_same_configuration(situation: Situation) -> None:
    """The copies are told which file to read, but the next run would find a new one by itself."""

    def configures_pytest(name: str, blob: Blob) -> bool:
        if blob.mode == ABSENT or "pytest" in name:
            return blob.mode != ABSENT
        return bool(_PYTEST_SECTION.search(situation.repo.raw("cat-file", "blob", blob.sha)))

    names = {situation.rules.root + name: name for name in PYTEST_CONFIG_NAMES}
    if new := [
        path
        for path, before, after in situation.snapshot.changes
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
