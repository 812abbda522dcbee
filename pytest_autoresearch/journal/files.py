"""Where a session's files are, in the `.auto/` layout or the older flat one."""

from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.model.kinds import FLAT_NAMES, FOLDER, PYTEST_CONFIG_NAMES
from pytest_autoresearch.model.testfiles import TEST_FOLDERS

# For git's exclude file: what never shows in `git status`.
UNLISTED = ("**/.auto/log.jsonl", "**/.auto/runtime/", "**/.auto/archive/", "autoresearch.jsonl")


class SessionFiles(NamedTuple):
    root: Path
    log: Path
    prompt: Path
    ideas: Path
    measure: Path
    checks: Path
    config: Path

    @classmethod
    def at(cls, root: Path) -> "SessionFiles":
        current = [root / FOLDER / name for name in FLAT_NAMES]
        flat = [root / name for name in FLAT_NAMES.values()]
        use_flat = not any(map(Path.is_file, current)) and any(map(Path.is_file, flat))
        return cls(root, *(flat if use_flat else current))

    @classmethod
    def find(cls, start: Path) -> "SessionFiles":
        """The session around `start`; without one, the folder pytest would take as rootdir."""
        start = start.resolve()
        folders = []
        for folder in (start, *start.parents):
            folders.append(folder)
            if (folder / ".git").exists():
                break
        # pytest's configuration, and so the session, may lie among the tests.
        below = [folder / name for folder in folders for name in sorted(TEST_FOLDERS)]
        for folder in (*folders, *below):
            files = cls.at(folder)
            if any(map(Path.is_file, files[1:])):
                return files
        for folder in folders:
            if any((folder / name).is_file() for name in (*PYTEST_CONFIG_NAMES, "setup.py")):
                return cls.at(folder)
        return cls.at(folders[-1] if (folders[-1] / ".git").exists() else start)

    @property
    def runtime(self) -> Path:
        return self.root / FOLDER / "runtime"

    @property
    def archive(self) -> Path:
        return self.root / FOLDER / "archive"

    def scripts(self) -> list[Path]:
        """The shell scripts that judge a candidate, and that it may not change."""
        return sorted(
            {*(self.root / FOLDER).glob("*.sh"), *filter(Path.is_file, (self.measure, self.checks))}
        )
