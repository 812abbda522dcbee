"""Open a very long log quickly. Parsing 10,000 whole lines takes all the time `status` has."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session

SKIM_FROM_BYTES = 4 * 2**20
# How this plugin begins a run that was not kept. A discarded 0 may or may not be a value.
_HEAD = re.compile(
    rb'\{"run":(\d{1,18}),"commit":"\w*","metric":(-?\d+(?:\.\d+)?),"metrics":\{[^{}]*\},'
    rb'"status":"(discard|crash|checks_failed)",'
)
# How it ends one, which a torn line does not.
_ENDS = (b"}}}\n", b',"format":%d}\n' % log.FORMAT, b',"benchmarks":{}}\n')


def skim(path: Path) -> Session:
    """A session whose runs that were not kept are read in full only when asked for."""
    if not path.exists() or not SKIM_FROM_BYTES <= path.stat().st_size <= log.MAX_BYTES:
        return Session(path)
    return Session(path, _skimmed(path))


def _skimmed(path: Path) -> Iterator[tuple[int, int, Entry | None]]:
    offset = 0
    with path.open("rb", buffering=2**18) as lines:
        for number, line in enumerate(lines, 1):
            head = _HEAD.match(line) if line.endswith(_ENDS) else None
            if head and ((value := float(head[2])) or head[3] != b"discard"):
                yield (
                    number,
                    offset,
                    {"run": int(head[1]), "metric": value, "status": head[3].decode()},
                )
            elif text := line.decode(errors="replace").removeprefix("\ufeff").strip():
                yield number, offset, _parse(text)
            offset += len(line)


def _parse(text: str) -> Entry | None:
    try:
        entry = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None
