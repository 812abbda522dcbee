"""Say why an agent's program cannot start, where the system would give only an error number."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.model.errors import AutoresearchError

_HEAD_BYTES = 256


def runnable(root: Path, words: list[str], placeholder: str) -> list[str]:
    """The command as the system needs it."""
    if trouble := _trouble(root, words[0]):
        raise AutoresearchError(f"--agent: {trouble}")
    if sys.platform != "win32":
        return words
    # Windows itself looks only for an .exe, and not in the folder that a program is started in.
    program = str(shutil.which(_place(root, words[0])))
    if program.lower().endswith((".bat", ".cmd")) and any(placeholder in word for word in words):
        raise AutoresearchError(
            f"--agent: cmd.exe would run parts of {placeholder} as commands. Leave it out, and "
            f"{words[0]} gets the brief on standard input."
        )
    return [program, *words[1:]]


def _place(root: Path, name: str) -> str:
    return str(root / name) if os.path.dirname(name) else name


def _trouble(root: Path, name: str) -> str | None:
    wanted = _place(root, name)
    if found := shutil.which(wanted):
        return None if sys.platform == "win32" else _script_trouble(root, Path(found))
    if found := shutil.which(wanted, os.F_OK):
        return f"{found} is not executable. Run `chmod +x {shlex.quote(found)}`."
    if (root / name).is_file():
        return f"{name!r} is not on PATH. For the file in {root}, write ./{name}."
    return (
        f"there is no program {name!r} on PATH or in {root}. The command runs without a shell; "
        "for pipes or variables, use `sh -c '...'`."
    )


def _script_trouble(root: Path, program: Path) -> str | None:
    head = b""
    with suppress(OSError), program.open("rb") as source:
        head = source.read(_HEAD_BYTES)
    if not head or b"\0" in head:
        return None  # Unreadable or compiled, which is for the system to judge.
    first = os.fsdecode(head.partition(b"\n")[0])
    if not first.startswith("#!") or not (words := first[2:].split()):
        return (
            f"{program} does not begin with a `#!` line. Add one, such as `#!/bin/sh`, or put its "
            "interpreter in front of it in the command."
        )
    if first.endswith("\r"):
        return f"{program} has CRLF line endings, which break its `#!` line. Save it with LF."
    if not shutil.which(root / words[0]):
        return f"the `#!` line of {program} names {words[0]}, which is no program. Correct it."
    return None
