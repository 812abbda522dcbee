"""Keep a folder outside the project equal to a git tree, rewriting only what differs."""

import shutil
from pathlib import Path

from pytest_autoresearch.git.repo import Change, GitError, Repo, nul_separated

_PLAIN_INDEX = ("-c", "core.fsmonitor=false", "-c", "core.splitIndex=false")


def check_out(
    repo: Repo, tree: str, folder: Path, index: Path, sweep: bool, held: str | None = None
) -> None:
    """With `sweep`, also remove all that is not in the tree, apart from its bytecode.

    Given the tree that it `held`, edits to a few files cost no work on the others.
    """
    folder.mkdir(parents=True, exist_ok=True)
    # Only the holder of the cache's lock gets here, so this is what a killed run left.
    index.with_name(index.name + ".lock").unlink(missing_ok=True)
    env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(folder), "GIT_DIR": str(repo.git_dir)}
    there = ("-C", str(folder), *_PLAIN_INDEX)
    if not (held and index.exists() and _apply_edits(repo, held, tree, there, env)):
        repo.run(*there, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree, env=env)
    if sweep:
        for path in repo.fields(*there, "ls-files", "-z", "-o", "--directory", env=env):
            if not f"/{path}".endswith("/__pycache__/"):
                remove(folder / path)


def _apply_edits(
    repo: Repo, held: str, tree: str, there: tuple[str, ...], env: dict[str, str]
) -> bool:
    """False where more has changed than the content of files, in the tree or in the folder."""
    try:
        changes = repo.changes(held, tree)
    except GitError:  # It has been pruned.
        return False
    if not all(_is_edit(change) for change in changes):
        return False
    if repo.raw(*there, "diff-files", "--name-only", "--ignore-submodules=all", env=env):
        return False
    if changes:
        entries = nul_separated(f"{new.mode} {new.sha}\t{path}" for path, _, new in changes)
        repo.run(*there, "update-index", "-z", "--index-info", stdin=entries, env=env)
        paths = nul_separated(change.path for change in changes)
        repo.run(*there, "checkout-index", "-f", "-u", "-z", "--stdin", stdin=paths, env=env)
    return True


def _is_edit(change: Change) -> bool:
    is_file = change.old.mode.startswith("100") and change.new.mode.startswith("100")
    return is_file and not change.path.endswith(".gitattributes")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
