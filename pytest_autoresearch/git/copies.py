"""Keep a folder outside the project equal to a git tree, rewriting only what differs."""

import os
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.git.repo import Change, Repo, nul_separated
from pytest_autoresearch.git.runner import GitError, run_git
from pytest_autoresearch.model.kinds import is_session_path

_PLAIN_INDEX = ("-c", "core.fsmonitor=false", "-c", "core.splitIndex=false")
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")


def check_out(
    repo: Repo, tree: str, folder: Path, index: Path, spared_until: int = 0, held: str | None = None
) -> None:
    """Of what is not in the tree, only bytecode stays, and older files than a time in ns.

    Given the tree that it `held`, edits to a few files cost no work on the others.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    # Only the holder of the cache's lock gets here, so this is what a killed run left.
    index.with_name(index.name + ".lock").unlink(missing_ok=True)
    env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(folder), "GIT_DIR": str(repo.git_dir)}
    there = ("-C", str(folder), *_PLAIN_INDEX)
    if not (held and index.exists() and _apply_edits(repo, held, tree, there, env)):
        repo.run(*there, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree, env=env)
    if not is_new:
        whole_folders = () if spared_until else ("--directory",)
        for path in repo.fields(*there, "ls-files", "-z", "-o", *whole_folders, env=env):
            if (
                "/__pycache__/" not in f"/{path}"
                and os.lstat(folder / path).st_ctime_ns > spared_until
            ):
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


def add_repository(repo: Repo, folder: Path, index: Path, head: str) -> None:
    """Give a copy a `.git` of its own, with the project's history, branches and tags.

    What `index` has besides the commit `head` is staged there.
    """
    git_dir = _empty_repository(repo, folder, index)
    # Borrowed objects are only ever read.
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(repo.objects) + b"\n")
    if (shallow := repo.git_path("shallow")).is_file():
        shutil.copy(shallow, git_dir)
    # All in one file, as a project may have thousands of tags.
    listing = ("for-each-ref", "--format=%(objectname) %(refname)")
    refs = repo.raw(*listing, "refs/heads", "refs/remotes", "refs/tags")
    (git_dir / "packed-refs").write_bytes(refs)
    run_git(folder, *_NO_HOOKS, "update-ref", "HEAD", head)


def add_repository_without_history(repo: Repo, folder: Path, index: Path, tree: str) -> None:
    _empty_repository(repo, folder, index)
    commit = repo.commit(tree, None, "The project as it stands")
    pack = repo.raw("pack-objects", "-q", "--revs", "--stdout", stdin=f"{commit}\n".encode())
    run_git(folder, "index-pack", "--stdin", stdin=pack)
    run_git(folder, *_NO_HOOKS, "update-ref", "HEAD", commit)


def _empty_repository(repo: Repo, folder: Path, index: Path) -> Path:
    remove(git_dir := folder / ".git")
    branch = repo.branch() or "main"
    options = (f"--object-format={repo.object_format}", f"--initial-branch={branch}")
    run_git(folder, "init", "-q", "--template=", *options, env={"GIT_DEFAULT_REF_FORMAT": "files"})
    shutil.copy2(index, git_dir / "index")
    # Some agents refuse to read a file that git ignores, so the session's files are not.
    exclude = repo.git_path("info/exclude")
    patterns = exclude.read_bytes().splitlines() if exclude.is_file() else []
    (git_dir / "info").mkdir()
    kept = (line for line in patterns if not is_session_path(os.fsdecode(line)))
    (git_dir / "info/exclude").write_bytes(b"\n".join([*kept, b""]))
    return git_dir


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, onerror=_remove_read_only)
    else:
        _remove_read_only(os.unlink, str(path))
        path.unlink(missing_ok=True)


def _remove_read_only(failed: Callable[..., object], path: str, *_: object) -> None:
    """Windows refuses to, and git makes each of its objects so."""
    if sys.platform == "win32" and failed in (os.unlink, os.rmdir) and not os.path.islink(path):
        with suppress(OSError):
            os.chmod(path, stat.S_IWRITE)
            failed(path)
