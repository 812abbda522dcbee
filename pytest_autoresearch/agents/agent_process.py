"""One agent, from its start until neither it nor anything it started is left."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import psutil

from pytest_autoresearch.agents.program import runnable
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.text import shell_words
from pytest_autoresearch.worker.streams import UTF8_STREAMS

PLACEHOLDER = "{prompt}"
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.5
_MAX_OUTPUT_BYTES = 16 * 2**20
_TAIL_BYTES = 2000
_CUT = b"\n[output cut here]\n"


class NotStarted(AutoresearchError):
    """The agent's program could not be run."""


@dataclass(frozen=True)
class Turn:
    code: int
    timed_out: bool
    seconds: float
    tail: str


def split_command(files: SessionFiles, command: str) -> list[str]:
    try:
        words = shell_words(command)
    except ValueError as error:
        raise AutoresearchError(f"--agent cannot be split into words: {error}.") from None
    if not words:
        raise AutoresearchError("--agent is empty. Give the command that starts the agent.")
    return runnable(files.root, words, PLACEHOLDER)


def transcript_paths(files: SessionFiles) -> tuple[Path, Path]:
    """For the next brief, and for its agent's output."""
    folder = files.runtime / "agents"
    taken = (int(path.stem) for path in folder.glob("*.md") if path.stem.isdecimal())
    name = f"{max(taken, default=0) + 1:04}"
    return folder / f"{name}.md", folder / f"{name}.log"


def run_agent(
    files: SessionFiles,
    children: Children,
    command: str,
    folder: Path,
    variables: Mapping[str, str],
    brief: Path,
    output: Path,
    timeout: float,
    read: Callable[[bytes], object],
) -> Turn:
    """`read` gets all of its output, also what is cut from the file."""
    words, text = split_command(files, command), brief.read_text(encoding="utf-8")
    as_argument = any(PLACEHOLDER in word for word in words)
    inherited = {name: value for name, value in os.environ.items() if name != runtime.LOOPS_OWN_RUN}
    # A script beside the user's project need not be in the clone.
    words[0] = str(files.root / words[0]) if os.path.dirname(words[0]) else words[0]
    began = time.monotonic()
    # Files, not pipes: an agent that reads nothing, or writes without end, blocks nobody.
    with brief.open("rb") as source, output.open("a+b", buffering=0) as sink:
        try:
            process = children.start(
                [word.replace(PLACEHOLDER, text) for word in words],
                cwd=folder,
                env=inherited | UTF8_STREAMS | dict(variables),
                stdin=subprocess.DEVNULL if as_argument else source,
                stdout=sink,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise NotStarted(
                f"--agent: {words[0]!r} could not be started ({error.strerror}). "
                f"Check that it runs by hand in {files.root}."
            ) from None
        # Agents start their tools in process groups of their own, which outlive the agent's.
        offspring: set[psutil.Process] = set()
        transcript = _Transcript(sink, read)
        try:
            agent = psutil.Process(process.pid)
            while process.poll() is None and (left := began + timeout - time.monotonic()) > 0:
                with suppress(psutil.Error):
                    offspring.update(agent.children(recursive=True))
                offspring = set(filter(psutil.Process.is_running, offspring))
                transcript.cut_if_long()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(left, _POLL_SECONDS))
            timed_out = process.poll() is None
        finally:
            children.end(process, _GRACE_SECONDS)
            for straggler in offspring:
                with suppress(psutil.Error):
                    straggler.kill()
        tail = transcript.finish()
    return Turn(process.returncode, timed_out, time.monotonic() - began, tail)


class _Transcript:
    """The file that an agent appends to. Of a long one, the start and the end are kept."""

    def __init__(self, file: BinaryIO, read: Callable[[bytes], object]) -> None:
        self._file, self._read = file, read
        self._read_up_to = 0

    def cut_if_long(self) -> None:
        if os.fstat(self._file.fileno()).st_size > _MAX_OUTPUT_BYTES:
            unfinished = self._read_lines()
            ending = self._tail(_MAX_OUTPUT_BYTES // 16)
            self._file.truncate(_MAX_OUTPUT_BYTES // 2)
            self._file.write(_CUT + ending)
            self._read_up_to = (
                _MAX_OUTPUT_BYTES // 2 + len(_CUT + ending) - min(len(unfinished), len(ending))
            )

    def finish(self) -> str:
        self.cut_if_long()
        self._read(self._read_lines())
        return self._tail(_TAIL_BYTES).decode(errors="replace").strip()

    def _read_lines(self) -> bytes:
        """Returns the last one, if it has no end yet."""
        rest = b""
        self._file.seek(self._read_up_to)
        while piece := self._file.read(_MAX_OUTPUT_BYTES):
            lines, newline, rest = (rest[-_MAX_OUTPUT_BYTES:] + piece).rpartition(b"\n")
            self._read(lines + newline)
        return rest

    def _tail(self, size: int) -> bytes:
        self._file.seek(max(0, os.fstat(self._file.fileno()).st_size - size))
        return self._file.read(size)
