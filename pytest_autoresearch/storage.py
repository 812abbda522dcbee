"""Small files, and typed values as JSON."""

import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

Json = dict[str, Any]
T = TypeVar("T")
_READERS_SECONDS = 5.0


def to_json(value: object) -> str:
    # msgspec's own encoder refuses the surrogates that stand for undecodable bytes in file names.
    return json.dumps(msgspec.to_builtins(value))


def from_json(text: str | bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)


def converted(value: T, change: Callable[[Any], Any]) -> T:
    """A typed value, after a change to its JSON."""
    return msgspec.convert(change(msgspec.to_builtins(value)), type(value))


class Results(Generic[T]):
    """Those that a repository remembers under one key. `run.remembered` makes the keys."""

    def __init__(self, git_dir: Path, key: str, kind: type[T]) -> None:
        self._kind, self._path = kind, git_dir / "autoresearch-results" / f"{key}.jsonl"

    def __iter__(self) -> Iterator[T]:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, msgspec.ValidationError):  # Torn by an interruption.
                yield from_json(line, self._kind)

    def add(self, result: T) -> None:
        """Where nothing may be written, as in a sandbox, it is worked out again next time."""
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab", buffering=0) as lines:
                lines.write(f"\n{to_json(result)}".encode())


def read_state(path: Path) -> Json | None:
    """None where the file is missing or holds no JSON object."""
    try:
        state = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return state if isinstance(state, dict) else None


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers, and the run after a kill, see the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if path.exists():
            shutil.copymode(path, draft)
        replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def replace(source: Path, target: Path) -> None:
    """Windows refuses this for as long as a reader has either file open."""
    until = time.monotonic() + (_READERS_SECONDS if sys.platform == "win32" else 0)
    while True:
        try:
            source.replace(target)
        except PermissionError:
            if time.monotonic() >= until:
                raise
            time.sleep(0.01)
        else:
            return


def is_writable(folder: Path) -> bool:
    """By trying, since a sandbox refuses what the permissions allow. It is made if need be."""
    import tempfile

    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
