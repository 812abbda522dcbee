"""The private folder, one for each work tree, that holds its two sides between runs."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.process import locks
from pytest_autoresearch.storage import is_writable

MOST_WORK_TREES = 16
MOST_IDLE_DAYS = 14
_PREFIX, _TEMPORARY = "autoresearch-", "temporary"


@contextmanager
def claim(repo: Repo, what: str, shelf: str = "") -> Iterator[Path]:
    """Lock this work tree's folder, with an empty `scratch` inside. A `shelf` has its own."""
    home = platformdirs.user_cache_path("pytest-autoresearch").resolve()
    if home.is_relative_to(repo.top):  # As on CI runners that can cache nothing else.
        home = repo.git_dir.resolve() / "autoresearch"
    with ExitStack() as cleanup:
        if not is_writable(home):  # As in an agent's sandbox. Nothing outlasts the run then.
            spare = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
            home = Path(cleanup.enter_context(spare)).resolve()
        yield cleanup.enter_context(_claim_in(home, repo, what, shelf))


@contextmanager
def _claim_in(home: Path, repo: Repo, what: str, shelf: str) -> Iterator[Path]:
    home.chmod(0o700)
    folder = home / hashlib.sha256(os.fsencode(repo.top)).hexdigest()[:12]
    folder = folder.with_name(folder.name + shelf)
    with locks.hold(folder / "lock", what):
        (folder / "owner").write_bytes(os.fsencode(repo.top))
        _prune(home)
        scratch = folder / "scratch"
        _clear(scratch)
        scratch.mkdir(exist_ok=True)
        # Not in the cache: the path of a socket in there would be too long.
        temporary = tempfile.mkdtemp(prefix=_PREFIX)
        os.chmod(temporary, 0o711)  # A test's server may run as another user.
        (scratch / _TEMPORARY).write_bytes(os.fsencode(os.path.realpath(temporary)))
        try:
            yield folder
        finally:
            _clear(scratch)


def temporary_folder(scratch: Path) -> Path:
    """It holds each side's own, and lasts as long as the claim."""
    return Path(os.fsdecode((scratch / _TEMPORARY).read_bytes()))


def _clear(scratch: Path) -> None:
    with suppress(FileNotFoundError):
        if (temporary := temporary_folder(scratch)).name.startswith(_PREFIX):
            shutil.rmtree(temporary, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)


def _prune(home: Path) -> None:
    # Other runs prune at the same time, and a folder in use refuses its lock.
    with suppress(FileNotFoundError):
        used = sorted(((o.stat().st_mtime, o) for o in home.glob("*/owner")), reverse=True)
        for rank, (when, owner) in enumerate(used):
            idle = time.time() - when > MOST_IDLE_DAYS * 86400
            if idle or rank >= MOST_WORK_TREES or not os.path.isdir(owner.read_bytes()):
                with suppress(Refusal), locks.hold(owner.with_name("lock"), "A clean-up"):
                    _clear(owner.with_name("scratch"))
                    shutil.rmtree(owner.parent, ignore_errors=True)
