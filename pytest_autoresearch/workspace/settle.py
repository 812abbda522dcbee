"""Commit or revert, and log it: the one place where a run changes the user's repository.

The intent is written first. Whoever finds it later, after a kill or a full disk, finishes the step
or undoes it, so that log and git agree.
"""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct, structs

from pytest_autoresearch.git.repo import ABSENT, Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.storage import Json, from_json, read_state, to_json, write_atomically
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import candidates, commits, snapshot
from pytest_autoresearch.workspace.snapshot import Snapshot


class _Intent(Struct, frozen=True):
    entry: Json
    tree: str
    # The ref that holds the candidate until its run has one.
    saved: str
    # Files that joined the candidate only by being staged, and outlast its revert.
    spare: list[str]

    @property
    def record(self) -> RunRecord:
        record = log.parse(to_json(self.entry).encode())
        assert isinstance(record, RunRecord)
        return record


def require_unchanged(repo: Repo, before: Snapshot, saved: str | None = None) -> Snapshot:
    """Refuse if the repository is no longer what was measured. Newer files are just left out."""
    repo.require_settled()
    known = set(before.paths)
    now = snapshot.take(repo, lambda path: path not in known)
    paths: list[str] = []
    if (now.head, now.branch) != (before.head, before.branch):
        what = "A commit was made, or the branch switched, while the run was going. Run again."
    elif (now.tree, now.raw) != (before.tree, before.raw):
        paths = [change.path for change in repo.changes(before.tree, now.tree)]
        paths = paths or list(now.raw or before.raw)
        what = (
            f"{some(paths)} changed while the run was going. Run again; "
            "if a test or the build writes there, stop it or untrack the file."
        )
    else:
        return now
    if saved:
        what += f" The candidate as it was is `{saved}`."
    raise Refusal(Reason.TREE_CHANGED, what, files=known.intersection(paths))


def settle(
    repo: Repo,
    files: SessionFiles,
    taken: Snapshot,
    record: RunRecord,
    saved: str,
    users_own: frozenset[str],
    commit: Callable[[Snapshot, str], str | None],
) -> RunRecord:
    """Keep or revert the candidate that is under the ref `saved`. Returns what was logged."""
    taken = require_unchanged(repo, taken, saved)
    ref, is_keep = _ref_of(record), record.status == Status.KEEP
    if earlier := repo.resolve(ref):  # Its line is gone from the log.
        repo.run("update-ref", candidates.ref_for(record.session, f"unlogged-{earlier}"), earlier)
    added = {change.path for change in taken.changes if change.old.mode == ABSENT}
    ignored = snapshot.tracked_but_ignored(repo) if added else ()
    intent = _Intent(
        log.as_json(record), taken.tree, saved, sorted(added & users_own.union(ignored))
    )
    write_atomically(runtime.intent_path(files), to_json(intent))
    try:
        candidates.forget(repo, ref)
        candidates.save(repo, ref, taken, _subject(record))
        complaint = commit(taken, commit_message(record)) if is_keep else None
    except BaseException:
        if not is_keep:
            runtime.intent_path(files).unlink()
        elif logged := _finish(repo, files, intent):
            return logged
        raise
    if logged := _finish(repo, files, intent, is_fresh=True, is_committed=not complaint):
        return logged
    if complaint:
        raise Refusal(
            Reason.COMMIT_FAILED,
            "git did not commit the candidate, which is still in the tree. Fix what it reports, "
            "then run again.",
            complaint,
        )
    raise Refusal(
        Reason.COMMIT_FAILED,
        "A commit hook changed what was measured, so the commit was taken back. Run again to "
        f"judge the tree as the hook left it; the candidate as it was is `{saved}`.",
    )


def recover(repo: Repo, files: SessionFiles, session: Session) -> str | None:
    """Deal with a step that an earlier run left half done, and say what became of it."""
    path = runtime.intent_path(files)
    if not read_state(path):
        return None
    intent = from_json(path.read_bytes(), _Intent)
    record = intent.record
    if session.name != record.session or session.next_number > (record.run or 0):
        path.unlink()
        return None
    repo.require_settled()
    if _finish(repo, files, intent):
        return f"Run {record.run} was cut short. It is now logged, as {record.status}."
    return "The last run was cut short before it had any effect; its candidate was left alone."


def _ref_of(record: RunRecord) -> str:
    return candidates.ref_for(record.session, str(record.run))


def commit_message(record: RunRecord) -> str:
    return f"{_subject(record)}\n\n{one_line(record.message)}\n\n{_trailer(record)}\n"


def _subject(record: RunRecord) -> str:
    return f"perf(autoresearch): {one_line(record.description, 200)}"


def _trailer(record: RunRecord) -> str:
    return f"Autoresearch-Run: {record.run} of {record.session}"


def _finish(
    repo: Repo,
    files: SessionFiles,
    intent: _Intent,
    is_fresh: bool = False,
    is_committed: bool = False,
) -> RunRecord | None:
    """Complete the step and log it, or return None with nothing left of it."""
    record = intent.record
    ref = _ref_of(record)
    commit = repo.resolve(ref)
    if commit and record.status == Status.KEEP:
        commit = _finish_keep(repo, intent, is_fresh, is_committed)
    elif commit and not _finish_revert(repo, intent, is_fresh):
        message = f"{record.message} The revert was cut short, and newer work was left alone."
        record = structs.replace(record, message=message)
    if commit:
        record = structs.replace(record, candidate=commit, commit=commit[:7])
        log.append(files.log, record)
    runtime.intent_path(files).unlink()
    with suppress(Refusal):  # A spare ref does no harm.
        candidates.forget(repo, intent.saved if commit else ref)
    return record if commit else None


def _finish_keep(repo: Repo, intent: _Intent, is_fresh: bool, is_committed: bool) -> str | None:
    record = intent.record
    base, ref = record.base, _ref_of(record)
    # Hooks may have rewritten the message, the content or both.
    ours = (
        found
        for found in commits.since(repo, base)
        if is_committed
        or _trailer(record) in found.message
        or (found.parent, found.tree) == (base, intent.tree)
    )
    if not (found := next(ours, None)):
        return None
    commit, parent, tree, _ = found
    changes = repo.changes(base, intent.tree)
    is_tip = repo.head() == commit
    rewritten = is_fresh and is_tip and candidates.edited_since(repo, changes, ref)
    if (parent, tree) != (base, intent.tree) or rewritten:
        if is_tip:
            repo.run("update-ref", candidates.ref_for(record.session, f"undone-{commit}"), commit)
            repo.run("update-ref", "-m", "autoresearch: take back", "HEAD", parent, commit)
        return None
    if is_tip:
        repo.stage({change.path: change.new for change in changes})
        repo.refresh_index()
    repo.run("update-ref", ref, commit)
    return commit


def _finish_revert(repo: Repo, intent: _Intent, is_fresh: bool) -> bool:
    """False where the user has moved on since."""
    base, ref = intent.record.base, _ref_of(intent.record)
    changes = repo.changes(base, intent.tree)
    if not is_fresh and (repo.head() != base or candidates.edited_since(repo, changes, ref)):
        return False
    candidates.revert(repo, changes, intent.spare)
    return True
