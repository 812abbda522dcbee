"""Move a change onto another commit."""

from pytest_autoresearch.git.branches import merge_blobs
from pytest_autoresearch.git.repo import Repo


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
