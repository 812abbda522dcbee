"""Where a session's files are, in the `.auto/` layout or the older flat one."""

import os
from pathlib import Path
from typing import NamedTuple

FOLDER = ".auto"
_FLAT_NAMES = {
    "log.jsonl": "autoresearch.jsonl",
    "prompt.md": "autoresearch.md",
    "ideas.md": "autoresearch.ideas.md",
    "measure.sh": "autoresearch.sh",
    "checks.sh": "autoresearch.checks.sh",
    "config.json": "autoresearch.config.json",
}
PYTEST_CONFIG_NAMES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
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
        current = [root / FOLDER / name for name in _FLAT_NAMES]
        flat = [root / name for name in _FLAT_NAMES.values()]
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
        for folder in folders:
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
        """The shell scripts that are part of the referee."""
        return sorted(
            {*(self.root / FOLDER).glob("*.sh"), *filter(Path.is_file, (self.measure, self.checks))}
        )


def is_session_path(path: str) -> bool:
    """Whether a repository path belongs to a session, this project's or a sibling's."""
    return f"/{FOLDER}/" in f"/{path}/" or path.rpartition("/")[2] in _FLAT_NAMES.values()


def write_atomically(path: Path, text: str) -> None:
    """Readers, and the run after a kill, see the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
