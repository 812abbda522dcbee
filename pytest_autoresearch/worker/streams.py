"""We read output as UTF-8, but on Windows Python writes to pipes and files in a code page."""

import io
import sys

# For the user's programs. PYTHONUTF8 would also change how they read their files.
UTF8_STREAMS = {"PYTHONIOENCODING": "utf-8:surrogateescape"}


def write_utf8() -> None:
    """For a process of ours. The programs that tests start are left as they are."""
    for stream in (sys.stdout, sys.stderr):
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
