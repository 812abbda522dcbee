"""What people send to a loop: messages for its next agent, and the request to stop."""

import os
import time
from pathlib import Path

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import printable

# The share of a brief that messages may take. Those that do not fit wait for the next one.
MESSAGE_BYTES = 3000
_MOST_MESSAGES = 50


def send(files: SessionFiles, text: str) -> None:
    message = printable(text).strip()
    if not message:
        raise AutoresearchError("The message is empty. Say what the next agent should do.")
    if (size := len(message.encode())) > MESSAGE_BYTES:
        raise AutoresearchError(
            f"The message has {size} bytes, and a brief has room for {MESSAGE_BYTES}. "
            "Put the text in a file, and steer the agent to that file."
        )
    write_atomically(files.runtime / "steer" / f"{time.time_ns()}-{os.getpid()}.txt", message)


def waiting(files: SessionFiles) -> dict[Path, str]:
    """The oldest messages, as many as one brief holds. Unlink a path once it is delivered."""
    messages, room = {}, MESSAGE_BYTES
    for path in sorted((files.runtime / "steer").glob("[0-9]*.txt"))[:_MOST_MESSAGES]:
        message = printable(path.read_text(encoding="utf-8-sig", errors="replace"))
        room -= len(message.encode())
        if room < 0:
            break
        messages[path] = message
    return messages


def stop_request(files: SessionFiles) -> Path:
    """Exists from `autoresearch stop` until a person starts a loop again."""
    return files.runtime / "stop"
