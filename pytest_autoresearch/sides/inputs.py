"""Give a side what the project needs besides its tracked files: generated code, data, binaries."""

import hashlib
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.model.kinds import (
    BINARY_SUFFIXES,
    SOURCE_SUFFIXES,
    is_environment,
    is_litter,
    is_session_path,
    suffix,
)

# A copy keeps what a side writes away from the user's own files. Past these limits it gets a link.
COPY_BUDGET = 2**30
MOST_IN_A_FOLDER = 5_000
# A database is opened for writing even by those who only read it.
_ALWAYS_COPIED = (*SOURCE_SUFFIXES, *BINARY_SUFFIXES, ".db", ".duckdb", ".sqlite", ".sqlite3")
_WORTH_SPARING = 2**20
_BUILD_FOLDERS = ("build", "_build", "dist", "target", "_skbuild")

# A file's size and mtime.
Stamp = tuple[int, int]


def stamp_of(path: Path) -> Stamp | None:
    try:
        facts = path.stat() if _leads_out(path) else path.lstat()
    except OSError:
        return None
    return facts.st_size, facts.st_mtime_ns


def _leads_out(path: Path) -> bool:
    """A copy of such a link would lead to the user's own file, or to nothing."""
    return path.is_symlink() and path.exists() and str(path.readlink()).startswith((os.sep, ".."))


def stamps(top: Path, paths: Iterable[str], rebuilt: bool = False) -> dict[str, Stamp]:
    """Each file among or below the paths. A folder that is too big to list ends in a slash.

    Where sides are `rebuilt`, build output is left out.
    """
    found = ((path, stamp_of(top / path)) for path in _entries(top, set(paths), rebuilt))
    return {path: stamp for path, stamp in found if stamp}


@dataclass(frozen=True)
class SortedInputs:
    copied: list[str]
    linked: list[str]

    @classmethod
    def of(cls, files: dict[str, Stamp], session_files: Iterable[str] = ()) -> "SortedInputs":
        copied, linked, budget = list(session_files), [], COPY_BUDGET
        for path in sorted(files, key=lambda path: files[path][0]):
            budget -= files[path][0]
            if not path.endswith("/") and (budget >= 0 or path.lower().endswith(_ALWAYS_COPIED)):
                copied.append(path)
            else:
                linked.append(path.rstrip("/"))
        return cls(copied, linked)

    def place(self, top: Path, side: Path, spares: Path, again: bool) -> dict[str, int]:
        """Add them where the side has nothing. Returns what was placed, with its mtime.

        Session files count as they are on disk, so they replace a committed version. Placed
        `again` in one run, a file is as it was the first time, whatever the gate did since.
        """
        placed, linked = {}, set(self.linked)
        for path in (*self.linked, *self.copied):
            source, target = top / path, side / path
            if not _parent_is_ready(side, target):
                continue
            if is_session_path(path):
                target.unlink(missing_ok=True)
            if os.path.lexists(target):
                continue
            if path in linked:
                target.symlink_to(source, target_is_directory=source.is_dir())
            elif _is_empty_folder(source):
                target.mkdir()
            elif (spare := stamp_of(_spare(spares, path))) and (again or spare == stamp_of(source)):
                _spare(spares, path).rename(target)
            elif source.is_symlink() or source.is_file():
                shutil.copy2(
                    source, target, follow_symlinks=_leads_out(source) and source.is_file()
                )
                if suffix(path) in SOURCE_SUFFIXES and not target.is_symlink():
                    os.utime(target, (1e9, 1e9))  # Older than any source it may be generated from.
            else:
                continue
            placed[path] = target.lstat().st_mtime_ns
        return placed


def take_back(side: Path, placed: dict[str, int], spares: Path, again: bool) -> None:
    """Remove what was placed, but keep large files at hand. What a build rewrote is its own."""
    for path, mtime in placed.items():
        place = side / path
        if place.is_symlink():
            place.unlink()
        if not (stamp := stamp_of(place)) or stamp[1] != mtime:
            continue
        if _is_empty_folder(place):
            place.rmdir()
        elif again or stamp[0] >= _WORTH_SPARING:
            spares.mkdir(exist_ok=True)
            place.replace(_spare(spares, path))
        elif place.is_file():
            place.unlink()


def _spare(spares: Path, path: str) -> Path:
    return spares / hashlib.sha256(os.fsencode(path)).hexdigest()


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and not any(path.iterdir())


def _parent_is_ready(side: Path, target: Path) -> bool:
    """Make the folder, unless the other tree has a file there or a link that leads out."""
    try:
        if not target.parent.resolve().is_relative_to(side):
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        return False
    return True


def _entries(top: Path, paths: Iterable[str], rebuilt: bool, follows: bool = True) -> Iterator[str]:
    environments: dict[Path, bool] = {}
    folder = "\0"
    for listed in sorted(paths):
        path = listed.rstrip("/")
        place = top / path
        if listed.startswith(folder) or is_litter(path) or is_session_path(path):
            continue
        if follows and _leads_out(place) and place.is_dir():
            listed = f"{path}/"
        folders = [top / parent for parent in Path(listed + "x").parents[:-1]]
        for unknown in set(folders) - environments.keys():
            environments[unknown] = is_environment(unknown)
        if any(map(environments.get, folders)):
            continue
        if not listed.endswith("/"):
            if not (rebuilt and path.endswith(BINARY_SUFFIXES)):
                yield path
            continue
        folder = listed
        if rebuilt and place.name in _BUILD_FOLDERS:
            continue
        inside = list(itertools.islice(place.rglob("*"), MOST_IN_A_FOLDER))
        if len(inside) == MOST_IN_A_FOLDER or (place / ".git").exists():
            yield listed
        else:
            leaves = (
                p
                for p in (inside or [place])
                if p.is_file() or p.is_symlink() or _is_empty_folder(p)
            )
            yield from _entries(
                top, (p.relative_to(top).as_posix() for p in leaves), rebuilt, follows=False
            )
