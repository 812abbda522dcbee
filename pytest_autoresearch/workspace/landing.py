"""Move a change onto another commit, and let the user's checkout follow the keeps."""

from pytest_autoresearch.git.branches import merge_blobs
from pytest_autoresearch.git.repo import GitError, Repo
from pytest_autoresearch.sides import bytecode


class Conflict(Exception):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


def moved(repo: Repo, base: str, commit: str, onto: str) -> str:
    """The tree of `onto` with the change from `base` to `commit`."""
    since = {change.path: change.new for change in repo.changes(base, onto)}
    blobs, conflicts = {}, []
    for path, old, new in repo.changes(base, commit):
        if merged := merge_blobs(repo, old, since.get(path, old), new):
            blobs[path] = merged
        else:
            conflicts.append(path)
    # A file on one side may be a folder on the other.
    conflicts += [p for p in blobs for q in since if q.startswith(f"{p}/") or p.startswith(f"{q}/")]
    if conflicts:
        raise Conflict(conflicts)
    return repo.edit_tree(onto, blobs)


def follow(repo: Repo, branch: str, commit: str) -> bool:
    """Fast-forward the branch, unless that would touch the user's edits or commits."""
    before = repo.resolve(f"refs/heads/{branch}")
    if before == commit:
        return True
    try:
        if repo.branch() == branch:
            repo.run("merge", "-q", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
            bytecode.drop_stale(repo.top, [c.path for c in repo.changes(before or commit, commit)])
        else:
            # This also refuses a branch that another work tree has checked out.
            repo.run(
                "fetch",
                "-q",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                ".",
                f"{commit}:refs/heads/{branch}",
            )
    except GitError:
        return False
    return True
