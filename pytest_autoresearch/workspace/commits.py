"""Commit exactly one tree, the way the user's git would: with its hooks and its signing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo, scratch_index
from pytest_autoresearch.git.runner import start_git
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.process.children import Children, deadline
from pytest_autoresearch.process.reaper import GRACE_SECONDS, end_tree
from pytest_autoresearch.sides import cache, inputs
from pytest_autoresearch.sides.listing import listing
from pytest_autoresearch.workspace.snapshot import Snapshot


def commit(
    children: Children, timeout: float, users: Repo, repo: Repo, taken: Snapshot, message: str
) -> str | None:
    """Commit in `repo`, which is the user's work tree or a linked one, through a private index.

    Returns what git said if it failed.
    """
    # A relative `core.hooksPath` may lead to files that only the user's work tree has.
    config: tuple[str, ...] = ()
    if repo is not users and (hooks := _hooks_folder(users)) != _hooks_folder(repo):
        config = ("-c", f"core.hooksPath={hooks}")
    with scratch_index() as env:
        index = Path(env["GIT_INDEX_FILE"])
        # Starting from the real index spares git reading every file again.
        if (real := repo.git_path("index")).exists():
            shutil.copy2(real, index)
        repo.run("read-tree", "--reset", taken.tree, env=env)
        repo.stage({change.path: change.new for change in taken.changes}, env)
        text = index.with_name("message")
        text.write_text(message, encoding="utf-8", errors="replace")
        command = ("commit", "--quiet", "--cleanup=whitespace", f"--file={text}")
        running = start_git(repo.top, *config, *command, env=env)
        # Asked politely, git removes its lock files.
        children.watch(pid := running.pid, GRACE_SECONDS)
        try:
            with deadline(timeout, pid):
                output, errors = running.communicate()
        except BaseException:
            end_tree(pid, GRACE_SECONDS)
            raise
        finally:
            children.forget(pid)
        said = (output + errors)[-4000:].decode(errors="replace").strip()
        return (said or "git gave no reason.") if running.returncode else None


def _hooks_folder(repo: Repo) -> Path:
    return repo.top / repo.run("rev-parse", "--git-path", "hooks")


class Commit(NamedTuple):
    sha: str
    parent: str
    tree: str
    message: str


def since(repo: Repo, base: str) -> Iterator[Commit]:
    """The commits after `base` up to HEAD, oldest first."""
    listing = ("log", "-z", "--reverse", "--no-show-signature", "--format=%H %T %P%n%B")
    for record in repo.fields(*listing, f"{base}..HEAD", "--"):
        facts, _, message = record.partition("\n")
        sha, tree, parent, *_ = (*facts.split(), "")
        yield Commit(sha, parent, tree, message)


@contextmanager
def hook_copy(repo: Repo, folder: Path, base: str, tree: str, job: Job) -> Iterator[Repo]:
    """A linked work tree for one commit, so that the user's hooks see the keep's files.

    Its HEAD is detached at `base`, and its files are those of `tree`.
    """
    remove_hook_copy(repo, folder)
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
        remove_hook_copy(repo, folder)


def remove_hook_copy(repo: Repo, folder: Path) -> None:
    """Also the entry in `git worktree list` of one that a kill left."""
    copies.remove(folder)
    repo.ask("worktree", "remove", "--force", "--force", str(folder / repo.top.name))
