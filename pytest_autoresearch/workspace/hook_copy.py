"""A linked work tree that lasts for one commit, so that the user's hooks see the keep's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.job import Inputs
from pytest_autoresearch.sides import inputs


@contextmanager
def hook_copy(repo: Repo, folder: Path, base: str, tree: str, given: Inputs) -> Iterator[Repo]:
    """Its HEAD is detached at `base`, and its files are those of `tree`."""
    remove(repo, folder)
    top = folder / repo.top.name
    try:
        repo.run("worktree", "add", "--quiet", "--detach", "--no-checkout", str(top), base)
        copy = Repo(top)
        copy.run("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
        # Hooks need the project's tools and their configuration, which git may not track.
        untracked = inputs.SortedInputs.of(inputs.stamps(repo.top, given.untracked))
        untracked.place(repo.top, top, folder / "spares", again=False)
        yield copy
    finally:
        remove(repo, folder)


def remove(repo: Repo, folder: Path) -> None:
    """Also the entry in `git worktree list` of one that a kill left."""
    copies.remove(folder)
    repo.ask("worktree", "remove", "--force", "--force", str(folder / repo.top.name))
