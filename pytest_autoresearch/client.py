"""Start `pytest --autoresearch` as a process. There is one referee, and every command uses it."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.processes import Children


@dataclass(frozen=True)
class Answer:
    code: int
    # What `--autoresearch-json` wrote; None if pytest died before the plugin could speak.
    entry: Entry | None
    tail: str


def ask_referee(
    files: SessionFiles,
    flags: Sequence[str],
    children: Children,
    on_line: Callable[[str], object] | None = None,
    timeout: float = float("inf"),
    baseline: Run | None = None,
) -> Answer:
    """Run the referee the way the baseline was run (folder and pytest arguments), plus `flags`."""
    baseline = baseline or Session(files.log).last_baseline
    rules = baseline.entry.get("rules", {}) if baseline else {}
    with tempfile.TemporaryDirectory(prefix="autoresearch-") as scratch:
        result = Path(scratch, "result.json")
        own = ["--autoresearch", f"--autoresearch-json={result}", *flags]
        finished = children.run(
            [sys.executable, "-m", "pytest", *own, *rules.get("args", [])],
            cwd=files.root / rules.get("folder", ""),
            env=os.environ,
            timeout=timeout,
            on_line=on_line,
        )
        entry = json.loads(result.read_bytes()) if result.exists() else None
    return Answer(finished.code, entry, finished.tail)
