"""`status`, kept up to date in the terminal."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import wrap
from typing import NoReturn

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.views.follow import Follower
from pytest_autoresearch.views.overview import overview, render_overview

_INTERVAL = 0.5
# The alternate screen, with no cursor and no wrapping of long lines; and back.
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def watch(files: SessionFiles) -> NoReturn:
    """Runs until interrupted. A pipe gets one plain status for each change."""
    follower, terminal = Follower(files.root), sys.stdout.isatty()
    shown: object = None
    with _screen(terminal):
        while True:
            facts = overview(*follower.current())
            if terminal:
                print(_frame(render_overview(facts)), end="", flush=True)
            elif facts != shown:
                print(render_overview(facts), end="\n\n", flush=True)
            shown = facts
            time.sleep(_INTERVAL)


def _frame(status: str) -> str:
    width, height = shutil.get_terminal_size()
    lines = []
    for line in status.split("\n"):
        # A warning ends with its remedy, so it is the one kind of line that is not cut off.
        lines += wrap(line, width) if line.startswith("warning:") else [line[:width]]
    lines = [*lines[: height - 2], "", "Ctrl-C to leave"]
    return _HOME + "\n".join(_CLEAR_LINE + line for line in lines) + _CLEAR_BELOW


@contextmanager
def _screen(terminal: bool) -> Iterator[None]:
    print(_ENTER if terminal else "", end="")
    try:
        yield
    finally:
        print(_LEAVE if terminal else "", end="", flush=True)
