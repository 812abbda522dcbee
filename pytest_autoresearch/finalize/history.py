"""The stretch of history that a session covers, cut into the runs' steps and the user's."""

from dataclasses import dataclass

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.position import is_commit_id
from pytest_autoresearch.git.repo import Change, Repo
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.model.errors import AutoresearchError


@dataclass(frozen=True)
class History:
    start: str
    final: str
    # What each kept run changed, by number, oldest first.
    kept: dict[int, list[Change]]
    # What everyone else changed, between the runs and after them, oldest first.
    own: list[Change]
    # Kept runs whose commits have since been reset, rebased or amended away.
    lost: list[int]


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
    present = [run for run in recorded if _is_in(repo, final, run)]
    if all(run.is_baseline for run in present):
        raise AutoresearchError(
            f"No kept run's commit is in the history of {final[:7]}: the session's branch was "
            "reset or rebased. `git reflog` finds the old commits; put the branch back on them."
        )
    # A session begins at its first baseline, unless a rebase left that one behind.
    start = at = present[0].record.candidate if present[0].is_baseline else present[0].record.base
    kept, own = {}, []
    for run in present:
        if not run.is_baseline:
            base, candidate = run.record.base, run.record.candidate
            own += repo.changes(at, base)
            kept[run.number] = repo.changes(base, candidate)
            at = candidate
    lost = [run.number for run in recorded if not run.is_baseline and run.number not in kept]
    return History(start, final, kept, own + repo.changes(at, final), lost)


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


def _is_in(repo: Repo, final: str, run: Run) -> bool:
    base, candidate = run.record.base, run.record.candidate
    sound = is_commit_id(candidate) and (run.is_baseline or is_commit_id(base))
    return sound and contains(repo, final, candidate)
