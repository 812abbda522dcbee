"""Keep up with a log that is being written, reading it again only when it has changed."""

import threading
from pathlib import Path

from pytest_autoresearch.git.position import position
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.journal.standing import read_session


class Follower:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._stamp: object = None
        self._session: Session | None = None

    def current(self) -> tuple[SessionFiles, Session]:
        """The same Session object for as long as the log and HEAD stay the same."""
        with self._lock:
            files = SessionFiles.at(self._root)
            try:
                stat = files.log.stat()
                stamp: object = (stat.st_ino, stat.st_size, stat.st_mtime_ns)
            except FileNotFoundError:
                stamp = None
            stamp = (stamp, position(files.root))  # A revert changes the story, and not the log.
            if self._session is None or stamp != self._stamp:
                self._session, self._stamp = read_session(files), stamp
            return files, self._session
