"""Start `pytest --autoresearch` as a process, which a candidate may take down without us."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Judged
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.process.children import Children, Finished


def run_pytest(
    files: SessionFiles, flags: Sequence[str], children: Children, timeout: float = float("inf")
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
        )
        record = log.parse(result.read_bytes()) if result.exists() else None
    return record if isinstance(record, Judged) else None, finished
