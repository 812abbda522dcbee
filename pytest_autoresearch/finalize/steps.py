"""A branch as one commit for each keep."""

from collections.abc import Sequence

from pytest_autoresearch.finalize.history import History
from pytest_autoresearch.git.branches import merge_blobs
from pytest_autoresearch.git.repo import Blob, Repo


def trees_by_run(
    repo: Repo, history: History, runs: Sequence[int], base: str, whole: str, shipped: str
) -> dict[int, str]:
    """Oldest first. The last is `shipped`, which is `whole` less what was taken out.

    A keep that has nothing left gets no tree, and one that cannot stand apart joins the next.
    """
    ordered = [run for run in history.kept if run in runs]
    net = {change.path: change for change in repo.changes(base, whole)}
    trims = {change.path: change for change in repo.changes(whole, shipped)}
    blobs: dict[str, Blob] = {}
    trees: dict[int, str] = {}
    last = repo.tree_of(base)
    for run in ordered[:-1]:
        for path, old, new in (change for change in history.kept[run] if change.path in net):
            so_far = blobs.get(path, net[path].old)
            blobs[path] = merge_blobs(repo, old, so_far, new) or so_far
        trimmed = {
            path: merge_blobs(repo, trims[path].old, blob, trims[path].new) or blob
            for path, blob in blobs.items()
            if path in trims
        }
        if (tree := repo.edit_tree(base, blobs | trimmed)) != last:
            trees[run] = last = tree
    return trees if last == shipped else trees | {ordered[-1]: shipped}
