"""Where one agent works: a clone, with the session's files and an environment that points to it."""

import functools
import os
from pathlib import Path

from pytest_autoresearch.agents import note
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.sides import cache, inputs
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.inputs import UntrackedFiles
from pytest_autoresearch.sides.listing import listing
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.workspace.clones import Clone


class AgentClone:
    def __init__(self, start: RunContext, folder: Path) -> None:
        self._repo, self._rules, self._inputs = start.repo, start.rules, start.draft.inputs
        self._users_files = start.files
        self._clone = Clone(start.repo, folder, self._is_held_out)
        self._store = cache.store_beside(folder.parent)
        # It looks into each small file, of which a data set may have millions.
        self._withholds = functools.cache(self._is_withheld)
        self._environments: list[str] = []
        root = self._clone.top / start.rules.root
        places = (root / path.relative_to(start.files.root) for path in start.files[1:])
        self.files = SessionFiles(root, *places)

    def reset(self, commit: str) -> list[str]:
        """Returns the user's secrets that it was not given."""
        top, linked = self._repo.top, inputs.linked_paths(self._repo.top, self._rules)
        found = listing(top, self._inputs.untracked, skipped=linked)
        files = self._users_files
        session = {*self._inputs.session_files}
        session.update(p.relative_to(top).as_posix() for p in (files.prompt, files.ideas))
        untracked = UntrackedFiles(
            top, found, self._store, linked, sorted(session), self._withholds
        )
        placed = self._clone.reset(commit, untracked)
        self._environments = placed.environments
        self.files.runtime.mkdir(parents=True, exist_ok=True)
        # With the log, a dry run in the clone has the session's rules. It names all tests, though.
        if not self._rules.settings.holdout:
            lines = (record.line for _, record in log.read(files.log) if record)
            write_atomically(self.files.log, b"\n".join([*lines, b""]))
        return [path for path in placed.withheld if not self._is_held_out(path)]

    def environment(self, commit: str) -> dict[str, str]:
        """What the agent's is to have besides ours."""
        repo, top = self._repo, self._clone.top
        # An editable install would serve the user's own code.
        roots = Imports.find([str(repo.top)], self._rules, repo.paths(commit)).roots
        places = [*(str(top / root) for root in roots), os.environ.get("PYTHONPATH")]
        return self._activated() | {
            "PYTHONPATH": os.pathsep.join(filter(None, places)),
            "PWD": str(self.files.root),
            "GIT_CEILING_DIRECTORIES": str(top.parent),
            note.VARIABLE: str(note.note_path(self.files)),
        }

    def is_lost(self) -> bool:
        return self._clone.is_lost()

    def read_note(self) -> note.Note:
        return note.read_note(note.note_path(self.files))

    def proposal(self, base: str, iteration: int, agent: str) -> Proposal | None:
        """What the files hold now, with the agent's note. None if they are as they were."""
        told = self.read_note()
        if not (commit := self._clone.change(base, told.hypothesis or "An agent's change")):
            return None
        asi = {key: int(text) if key == "revisits_run" else text for key, text in told.asi.items()}
        return Proposal(base, commit, told.hypothesis, asi, iteration, agent)

    def _is_held_out(self, path: str) -> bool:
        root, settings = self._rules.root, self._rules.settings
        return path.startswith(root) and settings.is_held_out(path.removeprefix(root))

    def _is_withheld(self, path: str) -> bool:
        return self._is_held_out(path) or inputs.is_withheld(self._repo.top, path, self._rules)

    def _activated(self) -> dict[str, str]:
        """Where the project's virtual environment is active, the clone's stand-in takes over."""
        moved = {
            (self._repo.top / path / part).resolve(): str(self._clone.top / path / part)
            for path in self._environments
            for part in ("", "bin", "Scripts")
        }
        return {
            name: os.pathsep.join(
                moved.get(Path(entry).resolve(), entry) for entry in value.split(os.pathsep)
            )
            for name in ("PATH", "VIRTUAL_ENV")
            if moved and (value := os.environ.get(name))
        }
