"""List the user's untracked files as a copy is to have them, with no link that leads back."""

import itertools
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_autoresearch.model.kinds import (
    BINARY_SUFFIXES,
    is_environment,
    is_litter,
    is_session_path,
)
from pytest_autoresearch.sides import cache

MOST_IN_A_FOLDER = 5_000
BUILD_FOLDERS = ("build", "_build", "dist", "target", "_skbuild")
# Nobody's own files are in these, and a program that is copied out of them may not work.
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/bin/", "/usr/bin/", "/usr/lib/", "/usr/include/", "/nix/")

# A file's size and mtime.
Stamp = tuple[int, int]


@dataclass
class Listing:
    # A folder that is too big to list, or a nested repository, ends in a slash.
    files: dict[str, Stamp] = field(default_factory=dict)
    environments: set[str] = field(default_factory=set)
    # Of the paths that were asked for, the links that a copy cannot have as they are.
    unsafe_links: list[str] = field(default_factory=list)


def stamp_of(path: Path) -> Stamp | None:
    try:
        facts = path.stat() if path.exists() else path.lstat()
    except OSError:
        return None
    return facts.st_size, facts.st_mtime_ns


def link_in_a_copy(top: Path, path: str) -> str | None:
    """The text for a copy of this link. None if it leads to the user's files outside `top`."""
    link = top / path
    real = Path(os.path.realpath(link))
    spelt = Path(os.path.normpath(link.parent / link.readlink()))
    for target in (spelt, real):
        if target.is_relative_to(top) and Path(os.path.realpath(target)) == real:
            return os.path.relpath(target, link.parent)
    return str(real) if str(real).startswith(_SYSTEM) else None


def is_unsafe_link(top: Path, path: str) -> bool:
    link = top / path
    return link.is_symlink() and link_in_a_copy(top, path) != os.path.normpath(link.readlink())


def listing(
    top: Path, paths: Iterable[str], rebuilt: bool = False, skipped: Collection[str] = ()
) -> Listing:
    """What is among or below the paths. Where copies are `rebuilt`, build output is left out."""
    found, folder = Listing(), "\0"
    is_environment_by_folder: dict[str, bool] = {}
    for listed in sorted(set(paths)):
        path = listed.rstrip("/")
        if listed.startswith(folder) or is_litter(path) or is_session_path(path):
            continue
        above = [parent.as_posix() for parent in Path(path).parents[:-1]]
        for each in set(above) - is_environment_by_folder.keys():
            is_environment_by_folder[each] = is_environment(top / each)
        if environments := list(filter(is_environment_by_folder.get, above)):
            found.environments.add(environments[-1])
            continue
        if is_unsafe_link(top, path):
            found.unsafe_links.append(path)
        if listed.endswith("/"):
            folder = listed
        is_output = rebuilt and Path(path).name in BUILD_FOLDERS and (top / path).is_dir()
        if is_output or any(each in skipped for each in above):
            continue
        below = walk(top, path, skipped, found.environments)
        inside = [name for name, _ in itertools.islice(below, MOST_IN_A_FOLDER)]
        if len(inside) == MOST_IN_A_FOLDER or any("/.git/" in name for name in inside):
            inside = [f"{path}/"]
        for name in inside:
            if not (rebuilt and name.endswith(BINARY_SUFFIXES)) and (stamp := stamp_of(top / name)):
                found.files[name] = stamp
    return found


def walk(
    top: Path, path: str, skipped: Collection[str] = (), environments: set[str] | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """The files, empty folders and safe links at a path, through the links that lead out.

    Virtual environments are not entered, but added to `environments`.
    """
    # With the folders that were entered through links, as a link may lead in a circle.
    pending: list[tuple[str, tuple[Path, ...]]] = [(path, (top, cache.home()))]
    while pending:
        path, entered = pending.pop()
        if path in skipped or is_litter(path) or is_session_path(path):
            continue
        with suppress(OSError):  # It is gone, leads nowhere, or is not the user's to read.
            facts = os.lstat(place := os.path.join(top, path))
            if stat.S_ISLNK(facts.st_mode) and (
                link_in_a_copy(top, path) is None or is_environment(Path(place))
            ):
                real = Path(os.path.realpath(place))
                if any(folder.is_relative_to(real) for folder in entered):
                    continue
                facts, entered = os.stat(place), (*entered, real)
            if not stat.S_ISDIR(facts.st_mode):
                # A file called .git leads to the repository that this is a work tree of.
                is_file = stat.S_ISREG(facts.st_mode) and not path.endswith("/.git")
                if is_file or stat.S_ISLNK(facts.st_mode):
                    yield path, facts
            elif is_environment(Path(place)):
                if environments is not None:
                    environments.add(path)
            elif names := os.listdir(place):
                pending += ((f"{path}/{name}", entered) for name in names)
            else:
                yield path, facts
