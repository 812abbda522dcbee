"""The files that a call writes, whoever writes them: Python, compiled code or another process."""

import io
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from urllib.parse import quote

from pytest_autoresearch.worker.answers.reader import TOO_LARGE, Unread

_NO_OUTPUT = frozenset({"__pycache__", ".git", ".hypothesis", ".pytest_cache"})
_DATABASE = b"SQLite format 3\0"
_TABLES = "select name from sqlite_master where type = 'table' and name not like 'sqlite%'"
_BESIDE_A_DATABASE = ("-journal", "-wal", "-shm")
# Two writes this close may get one time stamp.
_TICK_NANOSECONDS = 20_000_000
# Inside a tuple, where tools that fake files and clocks in every module's globals do not look.
_SYSTEM = (os.scandir, io.FileIO, time.time_ns, time.sleep)

# When a file last changed, and its size.
Stamp = tuple[int, int]


def stamps(folders: Iterable[str]) -> Iterator[tuple[str, Stamp]]:
    scandir, unseen = _SYSTEM[0], list(folders)
    while unseen:
        with suppress(OSError), scandir(unseen.pop()) as entries:
            for entry in entries:
                if entry.name in _NO_OUTPUT:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    unseen.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        facts = entry.stat()
                        yield entry.path, (max(facts.st_mtime_ns, facts.st_ctime_ns), facts.st_size)


class WrittenFiles:
    """Those in some folders that have changed since this was made."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders
        self._before = dict(stamps(folders))
        _, _, now, sleep = _SYSTEM
        if any(abs(now() - changed) < _TICK_NANOSECONDS for changed, _ in self._before.values()):
            sleep(_TICK_NANOSECONDS / 1e9)

    def contents(self, most_bytes: int) -> dict[str, object]:
        """By path. A file that was deleted has None."""
        after, found = dict(stamps(self._folders)), dict[str, object]()
        changed = {path for path, _ in after.items() ^ self._before.items()}
        for path in sorted({_database_of(path, after) for path in changed}):
            if path in after:
                most_bytes -= after[path][1]
                found[path] = _content(path) if most_bytes >= 0 else Unread(TOO_LARGE)
            else:
                found[path] = None
        return found


def _database_of(path: str, files: dict[str, Stamp]) -> str:
    stem = path.rpartition("-")[0]
    return stem if path.endswith(_BESIDE_A_DATABASE) and stem in files else path


def _content(path: str) -> object:
    try:
        with _SYSTEM[1](path) as file:
            data = file.readall()
        return _rows(path) if data.startswith(_DATABASE) else data.decode()
    except UnicodeDecodeError:
        return data
    except OSError as error:
        return Unread(f"reading it raised {type(error).__name__}")


def _rows(path: str) -> object:
    """The bytes of a database also tell of its indexes and transactions."""
    import sqlite3

    try:
        with closing(
            sqlite3.connect(f"file:{quote(path)}?mode=ro", timeout=0, uri=True)
        ) as database:
            names = sorted(name.replace('"', '""') for (name,) in database.execute(_TABLES))
            return {name: database.execute(f'select * from "{name}"').fetchall() for name in names}
    except sqlite3.Error as error:
        return Unread(f"SQLite says: {error}")
