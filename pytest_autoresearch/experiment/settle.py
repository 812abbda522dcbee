"""Commit or revert, and log it: the one place where a run changes the user's repository.

The intent is written first. Whoever finds it later, after a kill or a full disk, finishes the step
or undoes it, so that log and git agree.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal import log, rules, runtime
from pytest_autoresearch.journal.files import SessionFiles, write_atomically
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.processes import deadline
from pytest_autoresearch.reaper import GRACE_SECONDS, end_tree
from pytest_autoresearch.repo import candidates, commits, snapshot
from pytest_autoresearch.repo.git import ABSENT, Repo
from pytest_autoresearch.repo.snapshot import Snapshot
from pytest_autoresearch.text import one_line, some


def require_unchanged(stage: Stage, saved: str | None = None) -> Snapshot:
    """Refuse if the repository is no longer what was measured. Newer files are just left out."""
    before = stage.snapshot
    stage.repo.require_settled()
    known = set(before.paths)
    now = snapshot.take(stage.repo, lambda path: path not in known)
    if (now.head, now.branch) != (before.head, before.branch):
        what = "A commit was made, or the branch switched, while the run was going. Run again."
    elif (now.tree, now.raw) != (before.tree, before.raw):
        paths = [change.path for change in stage.repo.changes(before.tree, now.tree)]
        what = (
            f"{some(paths or now.raw or before.raw)} changed while the run was going. Run again; "
            "if a test or the build writes there, stop it or untrack the file."
        )
    else:
        return now
    raise Refusal(
        "tree_changed", what + (f" The candidate as it was is `{saved}`." if saved else "")
    )


def settle(stage: Stage, entry: Entry, saved: str) -> None:
    """Carry out the entry's verdict on the candidate, which is under the ref `saved`."""
    repo, files = stage.repo, stage.files
    taken = require_unchanged(stage, saved)
    ref = candidates.ref_for(entry["session"], entry["run"])
    if earlier := repo.resolve(ref):  # Its line is gone from the log.
        repo.run("update-ref", candidates.ref_for(entry["session"], f"unlogged-{earlier}"), earlier)
    intent = {
        "entry": entry,
        "tree": taken.tree,
        "saved": saved,
        "spare": _users_own(stage, taken),
    }
    write_atomically(runtime.intent_path(files), json.dumps(intent))
    try:
        candidates.forget(repo, ref)
        candidates.save(repo, ref, taken, subject(entry))
        complaint = _commit(stage, entry, taken) if entry["status"] == "keep" else None
    except BaseException:
        if entry["status"] != "keep":
            runtime.intent_path(files).unlink()
        elif _finish(repo, files, intent):
            return
        raise
    if not _finish(repo, files, intent | {"committed": not complaint}, is_fresh=True):
        if complaint:
            raise Refusal(
                "commit_failed",
                "git did not commit the candidate, which is still in the tree. Fix what it "
                "reports, then run again.",
                complaint,
            )
        raise Refusal(
            "commit_failed",
            "A commit hook changed what was measured, so the commit was taken back. Run again to "
            f"judge the tree as the hook left it; the candidate as it was is `{saved}`.",
        )


def _users_own(stage: Stage, taken: Snapshot) -> list[str]:
    """Files that joined the candidate only by being staged, and outlast its revert."""
    added = {change.path for change in taken.changes if change.old.mode == ABSENT}
    ignored = snapshot.tracked_but_ignored(stage.repo) if added else ()
    return sorted(added & rules.users_own(stage.session).union(ignored))


def recover(repo: Repo, files: SessionFiles, session: Session) -> str | None:
    """Deal with a step that an earlier run left half done, and say what became of it."""
    path = runtime.intent_path(files)
    if not (intent := runtime.read_state(path)):
        return None
    entry = intent["entry"]
    recorded = session.recorded
    if (
        not recorded
        or recorded.entry["session"] != entry["session"]
        or session.next_number > entry["run"]
    ):
        path.unlink()
        return None
    repo.require_settled()
    if _finish(repo, files, intent):
        return f"Run {entry['run']} was cut short. It is now logged, as {entry['status']}."
    return "The last run was cut short before it had any effect; its candidate was left alone."


def subject(entry: Entry) -> str:
    return f"perf(autoresearch): {one_line(entry['description'], 200)}"


def _trailer(entry: Entry) -> str:
    return f"Autoresearch-Run: {entry['run']} of {entry['session']}"


def _commit(stage: Stage, entry: Entry, taken: Snapshot) -> str | None:
    @contextmanager
    def watched(pid: int) -> Iterator[None]:
        # Asked politely, git removes its lock files.
        stage.children.watch(pid, GRACE_SECONDS)
        try:
            with deadline(stage.timeout, pid):
                yield
        except BaseException:
            end_tree(pid, GRACE_SECONDS)
            raise
        finally:
            stage.children.forget(pid)

    stage.progress("committing")
    message = f"{subject(entry)}\n\n{one_line(entry['message'])}\n\n{_trailer(entry)}\n"
    return commits.commit(stage.repo, taken.tree, taken.changes, message, watched)


def _finish(repo: Repo, files: SessionFiles, intent: Entry, is_fresh: bool = False) -> bool:
    """Complete the step and log it, or return False with nothing left of it."""
    entry = intent["entry"]
    ref = candidates.ref_for(entry["session"], entry["run"])
    finish = _finish_keep if entry["status"] == "keep" else _finish_revert
    commit = finish(repo, intent, ref, is_fresh) if repo.resolve(ref) else None
    if commit:
        entry |= {"candidate": commit, "commit": commit[:7]}
        log.append(files.log, entry)
    runtime.intent_path(files).unlink()
    with suppress(Refusal):  # A spare ref does no harm.
        candidates.forget(repo, intent["saved"] if commit else ref)
    return commit is not None


def _finish_keep(repo: Repo, intent: Entry, ref: str, is_fresh: bool) -> str | None:
    entry, base = intent["entry"], intent["entry"]["base"]
    # Hooks may have rewritten the message, the content or both.
    ours = (
        found
        for found in commits.since(repo, base)
        if intent.get("committed")
        or _trailer(entry) in found.message
        or (found.parent, found.tree) == (base, intent["tree"])
    )
    if not (found := next(ours, None)):
        return None
    commit, parent, tree, _ = found
    changes = repo.changes(base, intent["tree"])
    is_tip = repo.head() == commit
    rewritten = is_fresh and is_tip and candidates.edited_since(repo, changes, ref)
    if (parent, tree) != (base, intent["tree"]) or rewritten:
        if is_tip:
            repo.run("update-ref", candidates.ref_for(entry["session"], f"undone-{commit}"), commit)
            repo.run("update-ref", "-m", "autoresearch: take back", "HEAD", parent, commit)
        return None
    if is_tip:
        repo.stage({change.path: change.new for change in changes})
        repo.refresh_index()
    repo.run("update-ref", ref, commit)
    return commit


def _finish_revert(repo: Repo, intent: Entry, ref: str, is_fresh: bool) -> str | None:
    entry = intent["entry"]
    changes = repo.changes(entry["base"], intent["tree"])
    moved_on = not is_fresh and (
        repo.head() != entry["base"] or candidates.edited_since(repo, changes, ref)
    )
    if moved_on:
        entry["message"] += " The revert was cut short, and newer work was left alone."
    else:
        candidates.revert(repo, changes, intent["spare"])
    return repo.resolve(ref)
