"""Where HEAD stands. `status` asks this, and importing GitPython would take a third of its time."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple, TypeGuard

_COMMIT_ID = re.compile(r"[0-9a-fA-F]{7,64}")


class Position(NamedTuple):
    commit: str
    branch: str | None


def is_commit_id(value: object) -> TypeGuard[str]:
    """Whether a value from a log may be handed to git."""
    return isinstance(value, str) and bool(_COMMIT_ID.fullmatch(value))


def position(folder: Path) -> Position | None:
    """None outside a repository, and before its first commit."""
    answer = _ask(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if answer is None:
        return None
    commit, ref = answer.split("\n")[:2]
    return Position(commit, None if ref == "HEAD" else ref.removeprefix("refs/heads/"))


def distance(folder: Path, commit: str) -> tuple[int, int] | None:
    """How many commits HEAD is behind and ahead of another. None if this clone lacks that one."""
    answer = _ask(folder, "rev-list", "--left-right", "--count", f"{commit}...HEAD", "--")
    if answer is None:
        return None
    behind, ahead = answer.split()
    return int(behind), int(ahead)


def _ask(folder: Path, *args: str) -> str | None:
    # Inside a git hook these would point at the hook's repository.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_COMMON_DIR")}
    try:
        done = subprocess.run(["git", *args], cwd=folder, env=env, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)
