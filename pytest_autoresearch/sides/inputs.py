"""Give a side what the project needs besides its tracked files: generated code, data, binaries."""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.model.job import Inputs
from pytest_autoresearch.model.kinds import (
    BINARY_SUFFIXES,
    SOURCE_SUFFIXES,
    is_environment,
    is_litter,
    is_session_path,
    suffix,
)

# Up to here a copy is cheap, and keeps what a side writes away from the user's own files.
_COPY_BYTES = 4 * 2**20
_COPY_FILES = 200
_COPY_BUDGET = 128 * 2**20
_BUILD_FOLDERS = ("build", "_build", "dist", "target", "_skbuild")


@dataclass(frozen=True)
class SortedInputs:
    copied: list[str]
    linked: list[str]

    @classmethod
    def of(cls, top: Path, inputs: Inputs, rebuilt: bool) -> "SortedInputs":
        """Where sides are `rebuilt`, build output stays behind."""
        copied = list(inputs.session_files)
        linked = list(inputs.submodules)
        budget = _COPY_BUDGET
        for path, size in _entries(top, set(inputs.untracked), rebuilt):
            is_code = suffix(path) in SOURCE_SUFFIXES or path.endswith(BINARY_SUFFIXES)
            if size is not None and (is_code or size <= min(_COPY_BYTES, budget)):
                copied.append(path)
                budget -= size
            else:
                linked.append(path)
        return cls(copied, linked)

    def place(self, top: Path, side: Path) -> dict[str, int]:
        """Add them where the side has nothing. Returns what was placed, with its mtime.

        Session files count as they are on disk, so they replace a committed version.
        """
        placed = {}
        for path in (*self.linked, *self.copied):
            source, target = top / path, side / path
            if not _parent_is_ready(side, target):
                continue
            if _is_empty_folder(target):
                target.rmdir()  # As git leaves for a submodule.
            elif is_session_path(path):
                target.unlink(missing_ok=True)
            if os.path.lexists(target):
                continue
            if path in self.linked:
                target.symlink_to(source, target_is_directory=source.is_dir())
            elif _is_empty_folder(source):
                target.mkdir()
            elif source.is_symlink() or source.is_file():
                shutil.copy2(source, target, follow_symlinks=False)
                if suffix(path) in SOURCE_SUFFIXES and not target.is_symlink():
                    os.utime(target, (1e9, 1e9))  # Older than any source it may be generated from.
            else:
                continue
            placed[path] = target.lstat().st_mtime_ns
        return placed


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


def _entries(top: Path, paths: Iterable[str], rebuilt: bool) -> Iterator[tuple[str, int | None]]:
    """Files with their size, and with None the folders that are too big to copy."""
    environments: dict[Path, bool] = {}
    folder = "\0"
    for listed in sorted(paths):
        path = listed.rstrip("/")
        place = top / path
        if listed.startswith(folder) or is_litter(path) or is_session_path(path):
            continue
        folders = [top / parent for parent in Path(path, "x").parents[:-1]]
        if any(
            environments.setdefault(f, environments.get(f) or is_environment(f)) for f in folders
        ):
            continue
        if not listed.endswith("/"):
            if os.path.lexists(place) and not (rebuilt and path.endswith(BINARY_SUFFIXES)):
                yield path, place.lstat().st_size
            continue
        folder = listed
        if rebuilt and place.name in _BUILD_FOLDERS:
            continue
        inside = list(itertools.islice(place.rglob("*"), _COPY_FILES))
        if len(inside) == _COPY_FILES or (place / ".git").exists():
            yield path, None
        else:
            leaves = (
                p for p in (place, *inside) if p.is_file() or p.is_symlink() or _is_empty_folder(p)
            )
            yield from _entries(top, (p.relative_to(top).as_posix() for p in leaves), rebuilt)
