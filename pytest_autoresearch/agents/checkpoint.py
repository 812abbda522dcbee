"""What git does not protect from an agent: the session's own files, and whose files are whose."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.kinds import FOLDER
from pytest_autoresearch.sides.inputs import stamps
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace import candidates, rewind

_CHUNK = 2**20
MOST_SAVED_BYTES = 100 * 2**20


class Checkpoint:
    """Copies taken before an agent's turn. They lie in git's folder, safe from `git clean`."""

    def __init__(self, files: SessionFiles, repo: Repo) -> None:
        self._files, self._repo = files, repo
        project = hashlib.sha256(os.fsencode(repo.relative(files.root))).hexdigest()[:16]
        self._folder = repo.git_dir / "autoresearch-checkpoints" / project
        self._users_files = self._folder.with_name(f"{project}-untracked")

    def exists(self) -> bool:
        return (self._folder / "outside-git").exists() and self._copy_of(self._files.log).exists()

    def take(self) -> None:
        self.drop()
        (self._folder / FOLDER).mkdir(parents=True)
        for path in filter(Path.is_file, {*self._files[1:], *self._files.scripts()}):
            shutil.copy2(path, self._copy_of(path))
        outside = rewind.outside_git(self._repo)
        self._save_users_files(outside)
        (self._folder / "branches").write_text(json.dumps(self._branches()))
        (self._folder / "outside-git").write_text(json.dumps(outside))

    def _save_users_files(self, paths: list[str]) -> None:
        """The smallest first, and none that a build makes."""
        found, room, unsaved = stamps(self._repo.top, paths, rebuilt=True), MOST_SAVED_BYTES, []
        for path in sorted(found, key=lambda path: found[path][0]):
            source, copy = self._repo.top / path, self._users_files / path
            if source.is_file() and (room := room - found[path][0]) >= 0:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, copy, follow_symlinks=False)
            elif source.is_file() or path.endswith("/"):
                unsaved.append(path)
        (self._folder / "unsaved").write_text(json.dumps(unsaved))

    def _branches(self) -> dict[str, str]:
        listing = (
            "for-each-ref",
            "--format=%(refname:short) %(objectname)",
            "refs/heads/",
            "refs/stash",
        )
        return dict(line.split() for line in self._repo.run(*listing).splitlines())

    def put_back_users_files(self, own_branch: str) -> list[str]:
        """Those that are gone. Returns sentences on that, and on what else of the user's moved."""
        if not (self._folder / "branches").exists():
            return []
        top, back, told = self._repo.top, [], []
        for copy in sorted(self._users_files.rglob("*")):
            place = top / (path := copy.relative_to(self._users_files).as_posix())
            if (copy.is_symlink() or copy.is_file()) and not os.path.lexists(place):
                with suppress(FileExistsError, NotADirectoryError):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(copy, place, follow_symlinks=False)
                    back.append(path)
        if back:
            told.append(
                f"The agent removed the user's untracked {some(back, 5)}, which was put back."
            )
        unsaved = json.loads((self._folder / "unsaved").read_text())
        if lost := [path for path in unsaved if not os.path.lexists(top / path)]:
            told.append(f"It removed {some(lost, 5)}, which was too large to save, and is lost.")
        then, now = json.loads((self._folder / "branches").read_text()), self._branches()
        moved = [
            f"{name} (from {then[name][:7]})"
            for name in then
            if name != own_branch and now.get(name) != then[name]
        ]
        if moved:
            told.append(f"During its turn {some(moved, 5)} moved, which the loop does not undo.")
        (self._folder / "branches").write_text(json.dumps(now))
        (self._folder / "unsaved").write_text(json.dumps(sorted(set(unsaved) - set(lost))))
        return told

    def drop(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        shutil.rmtree(self._users_files, ignore_errors=True)

    def taken_at(self) -> float:
        return (self._folder / "outside-git").stat().st_mtime

    def was_there(self) -> Callable[[str], bool]:
        """Tells whether a path was an untracked or ignored file of the user's before the turn."""
        listed = set(json.loads((self._folder / "outside-git").read_text()))
        return lambda path: (
            path in listed or any(f"{folder}/" in listed for folder in PurePosixPath(path).parents)
        )

    def restore(self, session_id: str, first_new_run: int) -> tuple[list[Path], list[str]]:
        """Undo edits to the scripts, settings and log. Returns those files, and the saving ref."""
        files = self._files
        copied = (files.root / c.relative_to(self._folder) for c in self._folder.rglob("*.sh"))
        pinned = sorted({*files.scripts(), *copied, files.config})
        tampered = [path for path in pinned if _bytes(path) != _bytes(self._copy_of(path))]
        if not self._log_is_sound(session_id, first_new_run):
            tampered.append(files.log)
        saved = []
        if any(map(Path.is_file, tampered)):
            message = "Session files as an agent left them"
            present = filter(Path.is_file, tampered)
            saved.append(rewind.save_files(self._repo, session_id, present, message))
        # The document and the backlog are anyone's to edit, but not to lose.
        for path in (*tampered, *(p for p in (files.prompt, files.ideas) if not p.exists())):
            if self._copy_of(path).exists():
                path.parent.mkdir(exist_ok=True)
                shutil.copy2(self._copy_of(path), path)
            else:
                path.unlink(missing_ok=True)
        return tampered, saved

    def _log_is_sound(self, session_id: str, first_new_run: int) -> bool:
        """It has only grown, and by no run or header but those that a run has saved."""
        if not self._files.log.is_file():
            return False
        with self._copy_of(self._files.log).open("rb") as old, self._files.log.open("rb") as new:
            while chunk := old.read(_CHUNK):
                if new.read(len(chunk)) != chunk:
                    return False
            if not new.read(1):
                return True
        session, before = Session(self._files.log), Session(self._copy_of(self._files.log))
        # A run writes a header only together with a baseline.
        opened = session.segments[len(before.segments) :]
        return all(segment.runs and segment.runs[0].is_baseline for segment in opened) and all(
            self._repo.resolve(candidates.ref_for(session_id, run.number))
            for run in session.runs
            if run.number >= first_new_run
        )

    def _copy_of(self, path: Path) -> Path:
        return self._folder / path.relative_to(self._files.root)


def _bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
