"""Where one agent works: a clone, with the session's files and an environment that points to it."""

import os
import shutil
from pathlib import Path

from pytest_autoresearch.agents import note
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.run.merge_queue import Proposal
from pytest_autoresearch.run.situation import Situation
from pytest_autoresearch.sides import inputs
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.workspace.clones import Clone


class AgentClone:
    def __init__(self, start: Situation, folder: Path) -> None:
        self._repo, self._rules, self._inputs = start.repo, start.rules, start.inputs
        self._users_files = start.files
        self._clone = Clone(start.repo, folder, self._is_held_out)
        root = self._clone.top / start.rules.root
        places = (root / path.relative_to(start.files.root) for path in start.files[1:])
        self.files = SessionFiles(root, *places)

    def reset(self, commit: str) -> None:
        given = inputs.SortedInputs.of(inputs.stamps(self._repo.top, self._inputs.untracked))
        self._clone.reset(commit, given.copied)
        self._copy_session()

    def environment(self, commit: str) -> dict[str, str]:
        """What the agent's is to have besides ours."""
        repo, top = self._repo, self._clone.top
        # An editable install would serve the user's own code.
        roots = Imports.find([str(repo.top)], self._rules, repo.paths(commit)).roots
        places = [*(str(top / root) for root in roots), os.environ.get("PYTHONPATH")]
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, places)),
            "PWD": str(self.files.root),
            "GIT_CEILING_DIRECTORIES": str(top.parent),
            note.VARIABLE: str(note.note_path(self.files)),
        }

    def read_note(self) -> note.Note:
        return note.read_note(note.note_path(self.files))

    def proposal(self, base: str, iteration: int) -> Proposal | None:
        """What the files hold now, with the agent's note. None if they are as they were."""
        told = self.read_note()
        if not (commit := self._clone.change(base, told.hypothesis or "An agent's change")):
            return None
        asi = {key: int(text) if key == "revisits_run" else text for key, text in told.asi.items()}
        return Proposal(base, commit, told.hypothesis, asi, iteration)

    def _is_held_out(self, path: str) -> bool:
        root, settings = self._rules.root, self._rules.settings
        return path.startswith(root) and settings.is_held_out(path.removeprefix(root))

    def _copy_session(self) -> None:
        files = self._users_files
        # With the log, a dry run in the clone has the session's rules. It names all tests, though.
        log = [] if self._rules.settings.holdout else [files.log]
        for path in filter(Path.is_file, (*log, files.prompt, files.ideas, *files.scripts())):
            copy = self.files.root / path.relative_to(files.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
        self.files.runtime.mkdir(parents=True, exist_ok=True)
