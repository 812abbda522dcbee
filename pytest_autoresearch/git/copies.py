"""Keep a folder outside the project equal to a git tree, rewriting only what differs."""

import shutil
from pathlib import Path

from pytest_autoresearch.git.repo import Repo

_PLAIN_INDEX = ("-c", "core.fsmonitor=false", "-c", "core.splitIndex=false")


def check_out(repo: Repo, tree: str, folder: Path, index: Path, sweep: bool) -> None:
    """With `sweep`, also remove all that is not in the tree, apart from its bytecode."""
    folder.mkdir(parents=True, exist_ok=True)
    # Only the holder of the cache's lock gets here, so this is what a killed run left.
    index.with_name(index.name + ".lock").unlink(missing_ok=True)
    env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(folder), "GIT_DIR": str(repo.git_dir)}
    there = ("-C", str(folder), *_PLAIN_INDEX)
    repo.run(*there, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree, env=env)
    if sweep:
        for path in repo.fields(*there, "ls-files", "-z", "-o", "--directory", env=env):
            if not f"/{path}".endswith("/__pycache__/"):
                remove(folder / path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
