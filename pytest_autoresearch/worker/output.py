"""What a call prints, taken at the file descriptors and then passed on."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STREAMS = {"stdout": 1, "stderr": 2}
# Inside a tuple, where tools that fake the file system in every module's globals do not look.
_SYSTEM = (os.dup, os.dup2, os.close, os.write)


class Output:
    def __init__(self, folder: str) -> None:
        """On Windows its files have names, so `folder` is none in which written files count."""
        self._files = {
            name: tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
            for name in _STREAMS
        }

    @contextmanager
    def taken(self) -> Iterator[dict[str, str]]:
        """The texts are there when the block has ended."""
        dup, dup2, close, write = _SYSTEM
        printed: dict[str, str] = {}
        _flush()
        originals = {name: dup(number) for name, number in _STREAMS.items()}
        for name, file in self._files.items():
            dup2(file.fileno(), _STREAMS[name])
        try:
            yield printed
        finally:
            _flush()
            for name, file in self._files.items():
                dup2(originals[name], _STREAMS[name])
                close(originals[name])
                file.seek(0)
                content = file.read()
                write(_STREAMS[name], content)  # The test may be capturing it too.
                printed[name] = content.decode(errors="backslashreplace")
                file.seek(0)
                file.truncate()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
