"""The private folder, one for each work tree, that holds its two sides between runs."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo, nul_separated
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process import locks
from pytest_autoresearch.storage import is_writable

MOST_WORK_TREES = 16
MOST_IDLE_DAYS = 14
_PREFIX, _TEMPORARY, _SECRETS = "autoresearch-", "temporary", "secrets"


def home() -> Path:
    return platformdirs.user_cache_path("pytest-autoresearch").resolve()


@contextmanager
def claim(repo: Repo, what: str, name: str = "") -> Iterator[Path]:
    """Lock this work tree's folder, with an empty `scratch` inside. Each `name` has its own."""
    place = home()
    if place.is_relative_to(repo.top):  # As on CI runners that can cache nothing else.
        place = repo.git_dir.resolve() / "autoresearch"
    with ExitStack() as cleanup:
        if not is_writable(place):  # As in an agent's sandbox. Nothing outlasts the run then.
            spare = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
            place = Path(cleanup.enter_context(spare)).resolve()
        yield cleanup.enter_context(_claim_in(place, repo, what, name))


@contextmanager
def _claim_in(home: Path, repo: Repo, what: str, name: str) -> Iterator[Path]:
    home.chmod(0o700)
    key = hashlib.sha256(os.fsencode(repo.top)).hexdigest()[:12]
    folder = home / (f"{key}-{name.lstrip('-')}" if name else key)
    with locks.hold(folder / "lock", what):
        (folder / "owner").write_bytes(os.fsencode(repo.top))
        _prune(home)
        scratch = folder / "scratch"
        _clear(folder)
        scratch.mkdir(exist_ok=True)
        # Not in the cache: the path of a socket in there would be too long.
        temporary = tempfile.mkdtemp(prefix=_PREFIX)
        os.chmod(temporary, 0o711)  # A test's server may run as another user.
        (scratch / _TEMPORARY).write_bytes(os.fsencode(os.path.realpath(temporary)))
        try:
            yield folder
        finally:
            _clear(folder)
            copies.remove(Path(temporary))


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """If a claimed folder is deleted meanwhile, no result or error of the block counts."""
    try:
        yield
    finally:
        if not ((folder / "owner").is_file() and (folder / "scratch" / _TEMPORARY).is_file()):
            message = f"The cache, {folder.parent}, was deleted during the run. Run again."
            raise Refusal(Reason.GIT_STATE, message) from None


def main_folder(folder: Path) -> Path:
    """Of a work tree's claimed folders, that of `pytest --autoresearch`."""
    return folder.with_name(folder.name.partition("-")[0])


def store_beside(folder: Path, name: str = "large-inputs") -> Path:
    """For what all of a work tree's claimed folders share."""
    return folder.with_name(f"{main_folder(folder).name}-{name}")


@contextmanager
def hold_store(store: Path, top: Path) -> Iterator[None]:
    """Waits for whoever else is filling it."""
    store.mkdir(0o700, parents=True, exist_ok=True)
    with filelock.FileLock(store / "lock"):
        (store / "owner").write_bytes(os.fsencode(top))
        yield


def remove_after_the_run(folder: Path, secrets: Iterable[Path]) -> None:
    """`folder` is right inside a claimed one. After a kill, any next run removes them."""
    if listed := nul_separated(map(str, secrets)):
        with (folder / _SECRETS).open("ab") as note:
            note.write(listed)


def temporary_folder(scratch: Path) -> Path:
    """It holds each side's own, and lasts as long as the claim."""
    return Path(os.fsdecode((scratch / _TEMPORARY).read_bytes()))


def _clear(folder: Path) -> None:
    for note in folder.glob(f"*/{_SECRETS}"):
        for secret in os.fsdecode(note.read_bytes()).split("\0")[:-1]:
            # A link may have been put in its folder's place, and lead to the user's own.
            if Path(os.path.realpath(Path(secret).parent)).is_relative_to(folder):
                copies.remove(Path(secret))
        note.unlink()
    with suppress(FileNotFoundError):
        if (temporary := temporary_folder(folder / "scratch")).name.startswith(_PREFIX):
            copies.remove(temporary)
    copies.remove(folder / "scratch")


def _prune(home: Path) -> None:
    # Other runs prune at the same time, and a folder in use refuses its lock.
    with suppress(FileNotFoundError):
        used = sorted(((o.stat().st_mtime, o) for o in home.glob("*/owner")), reverse=True)
        for rank, (when, owner) in enumerate(used):
            idle = time.time() - when > MOST_IDLE_DAYS * 86400
            is_spent = idle or rank >= MOST_WORK_TREES or not os.path.isdir(owner.read_bytes())
            if is_spent or any(owner.parent.glob(f"*/{_SECRETS}")):
                with suppress(Refusal), locks.hold(owner.with_name("lock"), "A clean-up"):
                    _clear(owner.parent)
                    if is_spent:
                        copies.remove(owner.parent)
