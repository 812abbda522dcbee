"""The one way to run git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason

# What git hands down to its hooks, and would point every command at the wrong place.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_PLAIN = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", "LANGUAGE": "C"}
_OWN_GROUP_ON_WINDOWS = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


class GitError(Refusal):
    def __init__(self, command: str, stderr: str) -> None:
        super().__init__(Reason.GIT_STATE, f"`git {command}` failed: {stderr.strip()}")
        self.stderr = stderr.strip()


def run_git(
    folder: Path, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None
) -> bytes:
    """Run a command that takes paths literally, and return its output."""
    # Out of reach of signals meant for us, and never killed, git leaves no lock behind.
    process = start_git(folder, *args, env={**_PLAIN, **(env or {})}, is_detached=True)
    output, errors = process.communicate(stdin)
    if process.returncode:
        command = next(arg for arg in args if arg[0] != "-" and "=" not in arg)
        raise GitError(command, errors.decode(errors="replace"))
    return output


def start_git(
    folder: Path, *args: str, env: Mapping[str, str], is_detached: bool = False
) -> subprocess.Popen[bytes]:
    """Unless it is detached it keeps the terminal, which the user's hooks and signing may need."""
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    try:
        return subprocess.Popen(
            ["git", "-C", str(folder), *args],
            env={**inherited, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=is_detached,
            creationflags=_OWN_GROUP_ON_WINDOWS if is_detached else 0,
        )
    except FileNotFoundError:
        raise Refusal(Reason.GIT_STATE, "git was not found. Install it, on PATH.") from None
