"""Start a run or a command as a process, which a candidate may take down without us."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Judged
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process.children import Children, Finished, describe_exit


def run_pytest(
    files: SessionFiles,
    flags: Sequence[str],
    children: Children,
    timeout: float = float("inf"),
    on_line: Callable[[str], object] | None = None,
) -> tuple[Judged | None, Finished]:
    """Run it the way the baseline was run, plus `flags`. No record means that pytest died."""
    pinned = Session(files.log).pinned
    with tempfile.TemporaryDirectory(prefix="autoresearch-") as scratch:
        result = Path(scratch, "result.json")
        own = ["--autoresearch", f"--autoresearch-json={result}", *flags]
        finished = children.run(
            [sys.executable, "-m", "pytest", *own, *pinned.args],
            cwd=files.root / pinned.folder,
            env=os.environ,
            timeout=timeout,
            on_line=on_line,
        )
        record = log.parse(result.read_bytes()) if result.exists() else None
    return record if isinstance(record, Judged) else None, finished


def run_command(files: SessionFiles, words: Sequence[str], children: Children) -> Judged:
    """What `autoresearch WORDS --json` prints."""
    command = [sys.executable, "-P", "-m", "pytest_autoresearch", words[0], "--json", *words[1:]]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = children.start(command, cwd=files.root, **streams)
    try:
        output, errors = process.communicate()
    finally:
        children.end(process)
    record = log.parse(output.strip().rpartition(b"\n")[2])
    if process.returncode or not isinstance(record, Judged):
        said = errors.decode(errors="replace").strip()[-4000:]
        raise AutoresearchError(said or f"It ended with {describe_exit(process.returncode)}.")
    return record
