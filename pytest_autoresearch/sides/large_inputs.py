"""Give a copy a large file or folder. All copies share one copy of it, and none the user's own."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.sides import cache
from pytest_autoresearch.sides.listing import link_in_a_copy

# Of a folder up to this size, each copy has files of its own, which it may write to.
MOST_UNSHARED_BYTES = 2**28
# A database is opened for writing even by those who only read it.
NEVER_SHARED = (
    *(*kinds.SOURCE_SUFFIXES, *kinds.BINARY_SUFFIXES),
    *(".db", ".duckdb", ".sqlite", ".sqlite3"),
)
_BLOCK = 2**20

Files = Mapping[str, os.stat_result]


def give(top: Path, path: str, files: Files, copy: Path, store: Path) -> bool:
    """Make `path` in the copy hold these of the user's files. Returns whether any are shared."""
    is_large = path in files or sum(f.st_size for f in files.values()) > MOST_UNSHARED_BYTES
    shared = {
        name: facts
        for name, facts in files.items()
        if is_large
        and stat.S_ISREG(facts.st_mode)
        and not (name.lower().endswith(NEVER_SHARED) or kinds.is_named_like_a_secret(name))
    }
    own = {name: facts for name, facts in files.items() if name not in shared}
    _remove_others(copy, path, files)
    _add_missing(top, path, own, copy, _copy_file)
    if shared:
        with cache.hold_store(store, top):
            _forget_what_is_gone(top, store)
            stored = store / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
            stored.mkdir(exist_ok=True)
            stored.with_suffix(".path").write_bytes(os.fsencode(path))
            _remove_others(stored, path, shared)
            _add_missing(top, path, shared, stored, _copy_read_only)
            # With hard links, what one copy deletes or replaces stays whole in the others.
            for name in shared:
                if not os.path.lexists(target := copy / name):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    os.link(stored / name, target)
    return bool(shared)


def _remove_others(root: Path, path: str, wanted: Files) -> None:
    """Leave only the files whose size and mtime are those of the user's."""
    for name, facts in list(_present(root, path)):
        theirs = wanted.get(name)
        is_file = theirs and stat.S_ISREG(facts.st_mode) and stat.S_ISREG(theirs.st_mode)
        stamp = (facts.st_size, facts.st_mtime_ns)
        if not (is_file and theirs and stamp == (theirs.st_size, theirs.st_mtime_ns)):
            copies.remove(root / name)


def _present(root: Path, path: str) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError):
        facts = os.lstat(place := os.path.join(root, path))
        if stat.S_ISDIR(facts.st_mode) and (names := os.listdir(place)):
            for name in set(names) - {"__pycache__"}:
                yield from _present(root, f"{path}/{name}")
        else:
            yield path, facts


def _add_missing(
    top: Path, path: str, files: Files, root: Path, copy_file: Callable[[Path, Path], None]
) -> None:
    missing = {n: f for n, f in files.items() if not os.path.isfile(os.path.join(root, n))}
    needed = sum(min(f.st_size, getattr(f, "st_blocks", f.st_size) * 512) for f in missing.values())
    if needed > (free := shutil.disk_usage(root).free) / 2:
        raise Refusal(
            Reason.GIT_STATE,
            f"A copy of the untracked {path} would take {needed / 2**30:.1f} GiB of the "
            f"{free / 2**30:.1f} GiB that are free in {cache.home()}. Make room, move it out of "
            "the project, or name it in autoresearch_link, which lets a candidate change it.",
        )
    for name, facts in missing.items():
        (target := root / name).parent.mkdir(parents=True, exist_ok=True)
        copies.remove(target)
        if stat.S_ISDIR(facts.st_mode):
            target.mkdir()
        elif stat.S_ISLNK(facts.st_mode):
            target.symlink_to(link_in_a_copy(top, name) or os.devnull)
        else:
            copy_file(top / name, target)


def _copy_file(source: Path, target: Path) -> None:
    """Holes stay holes, as in a preallocated array or a disk image."""
    with source.open("rb", buffering=0) as old, target.open("wb") as new:
        size = os.fstat(old.fileno()).st_size
        while _skip_hole(old.fileno()) and (block := old.read(_BLOCK)):
            new.seek(old.tell() - len(block))
            new.write(block)
        new.truncate(size)
    shutil.copystat(source, target)


def _skip_hole(descriptor: int) -> bool:
    """False if nothing but a hole is left."""
    try:
        if hasattr(os, "SEEK_DATA"):
            os.lseek(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_DATA)
    except OSError as error:
        return error.errno != errno.ENXIO
    return True


def _copy_read_only(source: Path, target: Path) -> None:
    _copy_file(source, target)
    if os.name == "posix":  # Windows could not delete it again.
        target.chmod(target.stat().st_mode & ~0o222)


def _forget_what_is_gone(top: Path, store: Path) -> None:
    for note in store.glob("*.path"):
        if not (top / os.fsdecode(note.read_bytes())).exists():
            copies.remove(note.with_suffix(""))
            note.unlink()
