"""The stretch of history that a session covers, cut into the runs' steps and the user's."""

from dataclasses import dataclass

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.position import is_commit_id
from pytest_autoresearch.git.repo import Change, Repo
from pytest_autoresearch.journal import keeps
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.testfiles import looks_like_a_test


@dataclass(frozen=True)
class History:
    start: str
    final: str
    # What each kept run changed, by number, oldest first.
    kept: dict[int, list[Change]]
    # What everyone else changed, between the runs and after them, oldest first.
    own: list[Change]
    # Kept runs whose commits have since been reset or squashed away.
    lost: list[int]
    reverted: list[int]
    own_tests: set[str]


def read_history(repo: Repo, session: Session) -> History:
    recorded = [run for run in session.runs if run.kept and run.ours]
    if all(run.is_baseline for run in recorded):
        raise AutoresearchError(
            "Another tool logged this session, and finalize needs the commits that "
            "`pytest --autoresearch` records. Pick its commits with `git cherry-pick`."
            if not recorded and session.runs
            else "No experiment has been kept, so there is nothing to finalize."
        )
    final = _final_commit(repo, recorded[-1])
    traced = keeps.trace(repo.top, session, final)
    commits = {run: keep.commit for run, keep in traced.items() if keep.commit}
    present = sorted(commits, key=lambda run: -traced[run].depth)
    reverted = sorted(run for run in present if traced[run].is_undone)
    if waiting := keeps.waiting(repo.top, session):
        raise AutoresearchError(keeps.how_to_merge(session, waiting))
    if not present:
        raise AutoresearchError(
            f"No kept run's change is in the history of {final[:7]}: the session's branch was "
            "reset or squashed. `git reflog` finds the old commits; put the branch back on them."
        )
    # A session begins at its first baseline, unless a rebase has moved the keeps off that.
    first, began = commits[present[0]], recorded[0].record.candidate
    has_moved = first.parent != session.run(present[0]).record.base
    is_there = is_commit_id(began) and contains(repo, first.parent, began)
    start = at = began if is_there and not has_moved else first.parent
    kept, own = {}, []
    for run in present:
        if run not in reverted:
            commit, parent, *_ = commits[run]
            own += repo.changes(at, parent)
            kept[run], at = repo.changes(parent, commit), commit
    lost = [run.number for run in recorded if not run.is_baseline and run.number not in present]
    own += repo.changes(at, final)
    return History(start, final, kept, own, lost, reverted, _own_tests(repo, start, final))


def _own_tests(repo: Repo, start: str, final: str) -> set[str]:
    """The test files that the user has committed to, and that no merge brought in."""
    email = (repo.ask("var", "GIT_AUTHOR_IDENT") or "").partition("<")[2].partition(">")[0]
    mine = ("--first-parent", "--no-merges", "--fixed-strings", f"--author=<{email}>")
    paths = repo.fields("log", "-z", "--format=", "--name-only", *mine, f"{start}..{final}", "--")
    return {path for path in map(str.strip, paths) if looks_like_a_test(path)}


def _final_commit(repo: Repo, last: Run) -> str:
    """The tip of the session's branch, wherever HEAD is now."""
    branch, commit = last.record.branch, last.record.candidate
    if branch and (tip := repo.resolve(f"refs/heads/{branch}")):
        return tip
    if not (is_commit_id(commit) and repo.resolve(commit)):
        raise AutoresearchError(
            f"The commit of run {last.number} is not in this clone. "
            "Fetch the session's branch, or finalize where the session ran."
        )
    return repo.head() if contains(repo, "HEAD", commit) else commit
