"""A linked work tree that lasts for one commit, so that the user's hooks see the keep's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.sides import cache, inputs
from pytest_autoresearch.sides.listing import listing


@contextmanager
def hook_copy(repo: Repo, folder: Path, base: str, tree: str, job: Job) -> Iterator[Repo]:
    """Its HEAD is detached at `base`, and its files are those of `tree`."""
    remove(repo, folder)
    top = folder / repo.top.name
    try:
        repo.run("worktree", "add", "--quiet", "--detach", "--no-checkout", str(top), base)
        copy = Repo(top)
        copy.run("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
        # Hooks need the project's tools and their configuration, which git may not track.
        # `folder` lies in the scratch folder of a claim.
        scratch, linked = folder.parent, inputs.linked_paths(repo.top, job.rules)
        found = listing(repo.top, job.inputs.untracked, skipped=linked)
        store = cache.store_beside(scratch.parent)
        inputs.UntrackedFiles(repo.top, found, store, linked).place(top, scratch)
        yield copy
    finally:
        remove(repo, folder)


def remove(repo: Repo, folder: Path) -> None:
    """Also the entry in `git worktree list` of one that a kill left."""
    copies.remove(folder)
    repo.ask("worktree", "remove", "--force", "--force", str(folder / repo.top.name))
