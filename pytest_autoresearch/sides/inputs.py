"""Give a copy what the project needs besides its tracked files: generated code, data, binaries."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.job import Rules
from pytest_autoresearch.sides import cache, large_inputs
from pytest_autoresearch.sides.listing import Listing, link_in_a_copy, stamp_of, walk
from pytest_autoresearch.text import some

_MOST_SCRIPT_BYTES = 2**20
# Past this, in all, the largest files are large inputs.
COPY_BUDGET = 2**30
_WORTH_SPARING = 2**20


def linked_paths(top: Path, rules: Rules) -> list[str]:
    """What the user has asked to be linked and not copied."""
    paths = (Path(os.path.normpath(rules.root + path)).as_posix() for path in rules.settings.link)
    return [path for path in paths if (top / path).exists()]


def is_withheld(top: Path, path: str, rules: Rules) -> bool:
    """A secret that neither an agent nor another machine is to have."""
    is_named = rules.settings.is_shared_secret(path.removeprefix(rules.root))
    return not is_named and kinds.looks_like_a_secret(top, path)


def withheld_note(who: str, paths: Iterable[str]) -> str:
    return (
        f"{who} gets no file that looks like a secret: {some(sorted(paths))}. "
        "To hand one over, name it in autoresearch_share_secrets."
    )


@dataclass
class Placed:
    # By path, its mtime in the copy. A large folder ends in a slash.
    mtimes: dict[str, int] = field(default_factory=dict)
    # Those whose files other copies have too, by hard links.
    shared: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    # Committed links, in whose place is what they lead to.
    replaced: list[str] = field(default_factory=list)


class UntrackedFiles:
    """Some of those in `top`. Large ones go by way of the `store`."""

    def __init__(
        self,
        top: Path,
        found: Listing,
        store: Path,
        linked: Iterable[str] = (),
        session_files: Iterable[str] = (),
        withholds: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._top, self._found, self._store, self._withholds = top, found, store, withholds
        self._linked, self._copied = list(linked), list(session_files)
        self._large: list[str] = []
        budget = COPY_BUDGET
        for path in sorted(found.files, key=lambda path: found.files[path][0]):
            budget -= found.files[path][0]
            fits = budget >= 0 or path.lower().endswith(large_inputs.NEVER_SHARED)
            (self._copied if fits and not path.endswith("/") else self._large).append(path)

    def place(self, copy: Path, folder: Path, again: bool = False) -> Placed:
        """Add them where the copy has nothing. `folder` is for what belongs to it but is not in it.

        Session files count as they are on disk, so they replace a committed version. Placed
        `again` in one run, a file is as it was the first time, whatever the gate did since.
        """
        top, placed = self._top, Placed()
        for path in self._found.unsafe_links:
            # A committed one is already there, and leads to the user's own files.
            theirs, link = top / path, copy / path
            are_links = _is_inside(copy, link) and link.is_symlink() and theirs.is_symlink()
            if are_links and link.readlink() == theirs.readlink():
                link.unlink()
                placed.replaced.append(path)
        copied = [path for path in self._copied if self._admits(path, placed)]
        secrets = (path for path in copied if kinds.looks_like_a_secret(top, path))
        cache.remove_after_the_run(folder, (copy / path for path in secrets))
        for path in self._large:
            if _make_way(copy, path):
                self._place_large(path, copy, folder, placed)
        for path in self._linked:
            if _make_way(copy, path):
                (copy / path).symlink_to(top / path, target_is_directory=(top / path).is_dir())
                placed.mtimes[path] = 0
        for path in copied:
            if _make_way(copy, path) and self._copy(path, copy / path, folder, again):
                placed.mtimes[path] = (copy / path).lstat().st_mtime_ns
        for path in self._found.environments:
            # It is not taken back, as a build that is kept may have installed into it.
            if _make_way(copy, path):
                _make_stand_in(top / path, copy / path)
                placed.environments.append(path)
        copies.remove(folder / "spares")
        return placed

    def _admits(self, path: str, placed: Placed) -> bool:
        if is_refused := self._withholds(path):
            placed.withheld.append(path)
        return not is_refused

    def _place_large(self, listed: str, copy: Path, folder: Path, placed: Placed) -> None:
        path = listed.rstrip("/")
        files = {n: f for n, f in walk(self._top, path, self._linked) if self._admits(n, placed)}
        secrets = filter(kinds.is_named_like_a_secret, files)
        cache.remove_after_the_run(folder, (copy / name for name in secrets))
        if os.path.lexists(spare := _spare(folder, listed)):
            spare.rename(copy / path)
        if large_inputs.give(self._top, path, files, copy, self._store):
            placed.shared.append(path)
        if os.path.lexists(copy / path):
            placed.mtimes[listed] = (copy / path).lstat().st_mtime_ns

    def _copy(self, path: str, target: Path, folder: Path, again: bool) -> bool:
        source, spare = self._top / path, _spare(folder, path)
        if source.is_symlink() and (text := link_in_a_copy(self._top, path)):
            target.symlink_to(text, target_is_directory=source.is_dir())
        elif source.is_dir():
            target.mkdir()
        elif _is_unshared_file(spare) and (again or stamp_of(spare) == stamp_of(source)):
            spare.rename(target)
        elif source.is_file():
            shutil.copy2(source, target)
            if kinds.suffix(path) in kinds.SOURCE_SUFFIXES:
                os.utime(target, (1e9, 1e9))  # Older than any source it may be generated from.
        else:
            return False
        return True


def take_back(copy: Path, folder: Path, mtimes: dict[str, int], again: bool = False) -> None:
    """Remove what was placed, but keep large things at hand. What a build rewrote is its own."""
    for path, mtime in mtimes.items():
        # Through a link that was put in a folder's place, this would remove the user's file.
        if not _is_inside(copy, place := copy / path):
            continue
        if place.is_symlink():
            place.unlink()
        is_large_folder = path.endswith("/")
        if not (stamp := stamp_of(place)) or not (is_large_folder or stamp[1] == mtime):
            continue
        if is_large_folder or (place.is_file() and (again or stamp[0] >= _WORTH_SPARING)):
            (spare := _spare(folder, path)).parent.mkdir(exist_ok=True)
            copies.remove(spare)
            place.replace(spare)
        elif place.is_file():
            copies.remove(place)
        elif place.is_dir() and not any(place.iterdir()):
            place.rmdir()


def _spare(folder: Path, path: str) -> Path:
    return folder / "spares" / hashlib.sha256(os.fsencode(path)).hexdigest()


def _is_unshared_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_nlink == 1


def _is_inside(copy: Path, place: Path) -> bool:
    return Path(os.path.realpath(place.parent)).is_relative_to(copy)


def _make_way(copy: Path, path: str) -> bool:
    """Make its folder. False if the copy has something there, or a file or link in the way."""
    if not _is_inside(copy, target := copy / path):
        return False
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        return False
    if kinds.is_session_path(path):
        target.unlink(missing_ok=True)
    return not os.path.lexists(target)


def _make_stand_in(original: Path, stand_in: Path) -> None:
    """For a virtual environment: the same packages and programs, and a place for new ones."""
    stand_in.mkdir(parents=True)
    if (original / "pyvenv.cfg").is_file():
        shutil.copyfile(original / "pyvenv.cfg", stand_in / "pyvenv.cfg")
    else:  # A conda environment is a whole installation of Python.
        home = original / "bin" if os.name == "posix" else original
        (stand_in / "pyvenv.cfg").write_bytes(b"home = " + os.fsencode(home) + b"\n")
    for packages in (*original.glob("lib*/*/site-packages"), *original.glob("Lib/site-packages")):
        (own := stand_in / packages.relative_to(original)).mkdir(parents=True, exist_ok=True)
        line = f"import site; site.addsitedir({str(packages)!a})\n"
        (own / "_autoresearch.pth").write_text(line)
    for program in (*original.glob("bin/*"), *original.glob("Scripts/*")):
        if program.is_file():
            (target := stand_in / program.relative_to(original)).parent.mkdir(exist_ok=True)
            _add_program(program, target, original, stand_in)


def _add_program(program: Path, target: Path, original: Path, stand_in: Path) -> None:
    is_interpreter = program.name.startswith(("python", "pypy"))
    with program.open("rb") as file:
        start = file.read(_MOST_SCRIPT_BYTES)
    if b"\0" not in start and len(start) < _MOST_SCRIPT_BYTES:
        # Entry points and `activate` name their environment by its path.
        for spelling in {original, original.resolve()}:
            start = start.replace(os.fsencode(spelling), os.fsencode(stand_in))
        target.write_bytes(start)
    elif os.name != "posix":
        shutil.copyfile(program, target)
    elif is_interpreter:
        # Python finds its environment by the path that it was started under.
        target.symlink_to(program.resolve())
        return
    else:
        target.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'))
    shutil.copymode(program, target)
