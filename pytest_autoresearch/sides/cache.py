"""The private folder, one for each work tree, that holds its two sides between runs."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.process import locks

MOST_WORK_TREES = 8
MOST_IDLE_DAYS = 14


@contextmanager
def claim(repo: Repo, what: str, shelf: str = "") -> Iterator[Path]:
    """Lock this work tree's folder, with an empty `scratch` inside. A `shelf` has its own."""
    home = platformdirs.user_cache_path("pytest-autoresearch").resolve()
    if home.is_relative_to(repo.top):  # As on CI runners that can cache nothing else.
        home = repo.git_dir.resolve() / "autoresearch"
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    folder = home / hashlib.sha256(os.fsencode(repo.top)).hexdigest()[:12]
    folder = folder.with_name(folder.name + shelf)
    with locks.hold(folder / "lock", what):
        (folder / "owner").write_bytes(os.fsencode(repo.top))
        _prune(home)
        scratch = folder / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        try:
            yield folder
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _prune(home: Path) -> None:
    # Other runs prune at the same time, and a folder in use refuses its lock.
    with suppress(FileNotFoundError):
        used = sorted(((o.stat().st_mtime, o) for o in home.glob("*/owner")), reverse=True)
        for rank, (when, owner) in enumerate(used):
            idle = time.time() - when > MOST_IDLE_DAYS * 86400
            if idle or rank >= MOST_WORK_TREES or not os.path.isdir(owner.read_bytes()):
                with suppress(Refusal), locks.hold(owner.with_name("lock"), "A clean-up"):
                    shutil.rmtree(owner.parent, ignore_errors=True)
