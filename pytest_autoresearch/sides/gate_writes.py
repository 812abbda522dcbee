"""The untracked files that a gate writes into the user's checkout, which no side may be given."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.sides.listing import Stamp, listing, stamp_of
from pytest_autoresearch.storage import read_state, write_atomically


class GateWrites:
    """A file stays a gate's, from run to run, until someone else changes it."""

    def __init__(
        self, repo: Repo, note: Path, tracked: Iterable[str], rebuilt: bool, linked: list[str]
    ) -> None:
        self._linked = linked
        self._repo, self._note, self._tracked, self._rebuilt = repo, note, set(tracked), rebuilt
        noted = {path: tuple(stamp) for path, stamp in (read_state(note) or {}).items()}
        self.made = {path for path, stamp in noted.items() if stamp_of(repo.top / path) == stamp}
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
