"""Make a verdict real: save the candidate, commit or revert it, and log the run.

The intent is written first. Whoever finds it later, after a kill or a full disk, finishes the step
or undoes it, so that log and git agree.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct, structs

from pytest_autoresearch.git.position import never_on_branch
from pytest_autoresearch.git.repo import ABSENT, Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.storage import Json, from_json, read_state, to_json, write_atomically
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import candidates, commits, following, snapshot
from pytest_autoresearch.workspace.snapshot import Snapshot

# Commits a snapshot in a work tree with a message, and returns what git said if that failed.
Commit = Callable[[Repo, Snapshot, str], str | None]


class _Intent(Struct, frozen=True):
    entry: Json
    tree: str
    # The ref that holds the candidate until its run has one.
    saved: str = ""
    # Files that joined the candidate only by being staged, and outlast its revert.
    spare: list[str] = []

    @property
    def record(self) -> RunRecord:
        record = log.parse(to_json(self.entry).encode())
        assert isinstance(record, RunRecord)
        return record


@dataclass(frozen=True)
class InWorkingTree:
    """The candidate of `pytest --autoresearch`. It is committed where it is, or reverted."""

    taken: Snapshot
    saved: str
    users_own: frozenset[str]

    def intent(self, repo: Repo, record: RunRecord) -> _Intent:
        added = {change.path for change in self.taken.changes if change.old.mode == ABSENT}
        spare = added and added & self.users_own.union(snapshot.tracked_but_ignored(repo))
        return _Intent(log.as_json(record), self.taken.tree, self.saved, sorted(spare))

    def act(self, repo: Repo, record: RunRecord, commit: Commit) -> str | None:
        candidates.save(repo, _ref_of(record), self.taken, _subject(record))
        return commit(repo, self.taken, _message(record)) if record.status == Status.KEEP else None

    @property
    def way_out(self) -> str:
        return (
            "It is still in the tree, as any hook left it. Fix what git reports, if anything, and "
            f"run again. The candidate as it was is `{self.saved}`."
        )


@dataclass(frozen=True)
class InQueue:
    """A candidate of the merge queue. It is committed in a copy, and the branch follows."""

    taken: Snapshot
    job: Job
    folder: Path
    way_out = ""

    def intent(self, repo: Repo, record: RunRecord) -> _Intent:
        return _Intent(log.as_json(record), self.taken.tree)

    def act(self, repo: Repo, record: RunRecord, commit: Commit) -> str | None:
        taken, ref = self.taken, _ref_of(record)
        if record.status != Status.KEEP:
            candidates.save(repo, ref, taken, _subject(record))
            return None
        with commits.hook_copy(repo, self.folder, taken.head, taken.tree, self.job) as copy:
            complaint = commit(copy, taken, _message(record))
            made = next(commits.since(copy, taken.head), None)
            if made and not complaint and _is_as_judged(copy, made, record.base, taken.tree):
                repo.run("update-ref", ref, made.sha)
        return complaint


Candidate = InWorkingTree | InQueue


def settle(
    repo: Repo, files: SessionFiles, record: RunRecord, candidate: Candidate, commit: Commit
) -> RunRecord:
    """Returns what was logged."""
    ref = _ref_of(record)
    if earlier := repo.resolve(ref):  # Its line is gone from the log.
        repo.run("update-ref", candidates.ref_for(record.session, f"unlogged-{earlier}"), earlier)
        candidates.forget(repo, ref)
    intent = candidate.intent(repo, record)
    write_atomically(runtime.intent_path(files), to_json(intent))
    try:
        complaint = candidate.act(repo, record, commit)
    except BaseException:
        if record.status != Status.KEEP:
            runtime.intent_path(files).unlink()
        elif logged := _finish(repo, files, intent):
            return logged
        raise
    if logged := _finish(repo, files, intent, is_fresh=True, is_committed=not complaint):
        return logged
    what = "git did not commit it" if complaint else "a commit hook changed what was measured"
    message = f"The candidate won, but {what}. {candidate.way_out}".strip()
    raise Refusal(Reason.COMMIT_FAILED, message, complaint or "")


def recover(repo: Repo, files: SessionFiles, session: Session) -> str | None:
    """Deal with a step that an earlier run left half done, and say what became of it."""
    following.take_back_half_done(repo, files)
    path = runtime.intent_path(files)
    if not read_state(path):
        return None
    intent = from_json(path.read_bytes(), _Intent)
    record = intent.record
    if session.name != record.session or session.next_number > record.run:
        path.unlink()
        return None
    repo.require_settled()
    if _finish(repo, files, intent):
        return f"Run {record.run} was cut short. It is now logged, as {record.status}."
    return "The last run was cut short before it had any effect; its candidate was left alone."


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


def _ref_of(record: RunRecord) -> str:
    return candidates.ref_for(record.session, str(record.run))


def _message(record: RunRecord) -> str:
    return f"{_subject(record)}\n\n{one_line(record.message)}\n\n{_trailer(record)}\n"


def _subject(record: RunRecord) -> str:
    return f"perf(autoresearch): {one_line(record.description, 200)}"


def _trailer(record: RunRecord) -> str:
    return f"Autoresearch-Run: {record.run} of {record.session}"


def _is_as_judged(
    repo: Repo, made: commits.Commit, base: str, tree: str, saved: str | None = None
) -> bool:
    """A hook may have changed what was committed, or only the files."""
    if (made.parent, made.tree) != (base, tree):
        return False
    return not candidates.edited_since(repo, repo.changes(base, tree), saved or made.sha)


def _finish(
    repo: Repo,
    files: SessionFiles,
    intent: _Intent,
    is_fresh: bool = False,
    is_committed: bool = False,
) -> RunRecord | None:
    """Complete the step and log it, or return None with nothing left of it."""
    record = intent.record
    ref, is_keep = _ref_of(record), record.status == Status.KEEP
    commit = repo.resolve(ref)
    if commit and record.proposal:
        # After a kill, the user may have dropped what the branch had followed already.
        if is_keep and record.branch and commit in never_on_branch(repo.top, ref, record.branch):
            following.follow(repo, files, record.session, record.branch, commit)
    elif commit and is_keep:
        commit = _finish_commit(repo, intent, is_fresh, is_committed)
    elif commit and not _finish_revert(repo, intent, is_fresh):
        message = f"{record.message} The revert was cut short, and newer work was left alone."
        record = structs.replace(record, message=message)
    if commit:
        record = structs.replace(record, candidate=commit, commit=commit[:7])
        log.append(files.log, record)
    runtime.intent_path(files).unlink()
    if spare := intent.saved if commit else ref:
        with suppress(Refusal):  # It does no harm.
            candidates.forget(repo, spare)
    return record if commit else None


def _finish_commit(repo: Repo, intent: _Intent, is_fresh: bool, is_committed: bool) -> str | None:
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
    if not (made := next(ours, None)):
        return None
    commit, is_tip = made.sha, repo.head() == made.sha
    if is_fresh and is_tip:
        is_sound = _is_as_judged(repo, made, base, intent.tree, ref)
    else:  # By now, an edit is the user's.
        is_sound = (made.parent, made.tree) == (base, intent.tree)
    if not is_sound:
        if is_tip:
            repo.run("update-ref", candidates.ref_for(record.session, f"undone-{commit}"), commit)
            repo.run("update-ref", "-m", "autoresearch: take back", "HEAD", made.parent, commit)
        return None
    if is_tip:
        repo.stage({change.path: change.new for change in repo.changes(base, intent.tree)})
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
