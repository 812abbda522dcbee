"""The files that tests write into the checkout or outside it, which are no inputs of a side."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.sides import cache
from pytest_autoresearch.sides.listing import Stamp, listing, stamp_of
from pytest_autoresearch.storage import read_state, write_atomically


def _unchanged(note: Path, top: Path) -> set[str]:
    noted = (read_state(note) or {}).items()
    return {path for path, stamp in noted if stamp_of(top / path) == tuple(stamp)}


class OutsideWrites:
    """The files outside the project that runs have written, and nobody has changed since."""

    def __init__(self, scratch: Path) -> None:
        self._note = cache.main_folder(scratch.parent) / "outside-writes.json"
        self._known = _unchanged(self._note, Path())
        self._new: set[str] = set()

    def has(self, path: str) -> bool:
        return path in self._known

    def add(self, path: str) -> None:
        self._new.add(path)

    def save(self) -> None:
        stamps = {path: stamp_of(Path(path)) for path in self._known | self._new}
        if any(map(stamps.get, self._new)):
            write_atomically(self._note, json.dumps({p: s for p, s in stamps.items() if s}))


class GateWrites:
    """A file stays a gate's, from run to run, until someone else changes it."""

    def __init__(
        self, repo: Repo, note: Path, tracked: Iterable[str], rebuilt: bool, linked: list[str]
    ) -> None:
        self._linked = linked
        self._repo, self._note, self._tracked, self._rebuilt = repo, note, set(tracked), rebuilt
        self.made = _unchanged(note, repo.top)
        # Those that this run's gate made, changed or removed.
        self.changed: list[str] = []
        self._before: dict[str, Stamp] = {}

    def before_gate(self, untracked: Iterable[str]) -> None:
        self._before = self._look(untracked)

    def after_gate(self) -> None:
        untracked = self._repo.fields("ls-files", "-z", "-o", "--directory")
        # git does not look inside a submodule.
        before, now = self._before, self._look([*untracked, *self._before])
        changed = {path for path in before | now if before.get(path) != now.get(path)}
        changed = {path for path in changed if not (self._repo.top / path).is_dir()}
        self.changed = sorted({*self.changed, *filter(self._is_no_report_of_ours, changed)})
        made = (self.made | (changed - before.keys())) & now.keys()
        if made or self.made:
            write_atomically(self._note, json.dumps({path: now[path] for path in made}))
        self.made = made

    def _look(self, untracked: Iterable[str]) -> dict[str, Stamp]:
        found = listing(self._repo.top, untracked, self._rebuilt, self._linked).files
        return {path: stamp for path, stamp in found.items() if path not in self._tracked}

    def _is_no_report_of_ours(self, path: str) -> bool:
        with suppress(OSError):
            facts = (self._repo.top / path).stat()
            return not any(os.path.samestat(facts, os.fstat(stream)) for stream in (1, 2))
        return True
