"""An experiment: have the working tree judged against HEAD, then commit or revert it."""

from functools import partial

from msgspec import structs

from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.journal.session import Run
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Anchor, ComparisonJob, Job, Selection
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.pins import pack
from pytest_autoresearch.model.verdict import Figures, Verdict
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.referee.protected import Protected, is_named_as_test
from pytest_autoresearch.run import experience
from pytest_autoresearch.run.limits import require_room
from pytest_autoresearch.run.situation import Ending, Referee, Situation
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace import candidates, commits, settle
from pytest_autoresearch.workspace.snapshot import on_disk


def rehearse(situation: Situation, referee: Referee) -> Ending:
    """A dry run without a baseline. No rules are pinned, and changed tests run on both sides."""
    taken = situation.snapshot
    candidate, label = taken.as_commit(situation.repo), situation.label("experiment", taken.paths)
    job = situation.job(ComparisonJob, taken.head, candidate, label)
    verdict = referee(structs.replace(job, tests_from=candidate)).unless_refused()
    return situation.run_record("", job, verdict), verdict


def run(situation: Situation, referee: Referee, children: Children) -> Ending:
    repo, taken, session = situation.repo, situation.snapshot, situation.session
    require_room(situation)
    if situation.invocation.dry_run:
        return _judged(situation, referee, taken.as_commit(repo))

    # From here on the project's code runs, and may write to the very files that are the candidate.
    saved = candidates.ref_for(session.name, f"unjudged-{taken.fingerprint}")
    candidate = candidates.save(repo, saved, taken, "A candidate that was not judged to the end")
    as_found = on_disk(repo, taken.paths)
    try:
        record, verdict = _judged(situation, referee, candidate)
    except (Refusal, KeyboardInterrupt) as error:
        if on_disk(repo, taken.paths) == as_found:
            candidates.forget(repo, saved)
        else:
            error.add_note(f"The candidate as it was at the start is `{saved}`.")
        raise
    commit = partial(commits.commit, repo, children, situation.rules.timeout)
    users_own = session.pinned.users_own
    return settle.settle(repo, situation.files, taken, record, saved, users_own, commit), verdict


def _judged(situation: Situation, referee: Referee, candidate: str) -> tuple[RunRecord, Verdict]:
    job = make_job(situation, candidate)
    verdict = referee(job).unless_refused()
    if verdict.status == Status.KEEP:
        _require_whole(situation, verdict)
    return record_of(situation, job, verdict), verdict


def record_of(situation: Situation, job: Job, verdict: Verdict) -> RunRecord:
    session, fingerprint = situation.session, situation.snapshot.fingerprint
    record = situation.run_record(session.name, job, verdict)
    record = structs.replace(record, fingerprint=fingerprint)
    for twin in reversed(session.runs):
        if twin.record.fingerprint == fingerprint:
            outcome = f"{twin.status}, {twin.record.reason}"
            notes = [*record.notes, f"This is the same change as run {twin.number} ({outcome})."]
            return structs.replace(record, repeats=twin.number, notes=notes)
    return record


def make_job(situation: Situation, candidate: str) -> ComparisonJob:
    taken, session, rules = situation.snapshot, situation.session, situation.rules
    assert session.recorded
    # Test modules that earlier keeps added are protected too.
    kept = {path for run in session.segment.runs if run.kept for path in run.record.files}
    added = {path.removeprefix(rules.root) for path in kept if is_named_as_test(path, rules)}
    modules = pack(sorted(added.union(session.pinned.test_modules)))
    label = situation.label("experiment", taken.paths)
    return structs.replace(
        situation.job(ComparisonJob, taken.head, candidate, label),
        rules=structs.replace(rules, pinned=structs.replace(session.pinned, modules=modules)),
        selection=Selection.of(session.pinned.benchmarks),
        recorded=Figures(**session.recorded.record.figures()),
        anchor=_anchor(situation),
        failed_lately=experience.failed_lately(session.segment),
        spreads=experience.spreads(session.segment),
    )


def _anchor(situation: Situation) -> Anchor | None:
    """The segment's earliest baseline whose benchmarks are still those of today."""
    chain = [run for run in situation.session.segment.runs if run.kept and run.ours]
    start = None
    for position in reversed(range(len(chain))):
        if chain[position].is_baseline:
            start = position
            if not position or not _measures_alike(situation, chain[position - 1], chain[position]):
                break
    keeps = [run.record for run in chain[start:] if not run.is_baseline]
    if start is None or not keeps:
        return None
    ratios: dict[str, float] = {}
    for keep in keeps:
        for test, row in keep.benchmarks.items():
            ratios[test] = keep.drift.get(test) or ratios.get(test, 1.0) * (row.ratio or 1.0)
    baseline = chain[start].record
    return Anchor(baseline.candidate, Figures(**baseline.figures()), ratios)


def _measures_alike(situation: Situation, earlier: Run, baseline: Run) -> bool:
    """Whether the user's own commits between the two left every protected file alone."""
    repo, old, new = situation.repo, earlier.record.candidate, baseline.record.candidate
    if not (repo.resolve(old) and repo.resolve(new)):
        return False
    modules, tracked = situation.session.pinned.test_modules, situation.snapshot.tracked
    protected = Protected(situation.rules, modules, tracked, lambda path: b"")
    return not any(protected.covers(change.path) for change in repo.changes(old, new))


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
