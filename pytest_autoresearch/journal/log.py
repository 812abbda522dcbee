"""Read and append the lines of a log."""

import codecs
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_autoresearch.errors import AutoresearchError

Entry = dict[str, Any]

FORMAT = 1
MAX_BYTES = 256 * 2**20
# The table by benchmark is most of a line and is seldom needed. It is written last, after this
# mark, so that a reader can skip it.
_TABLE_MARK = b',"format":%d,"benchmarks":{' % FORMAT
_decode = json.JSONDecoder().decode


def now() -> int:
    return time.time_ns() // 1_000_000


def read(path: Path) -> Iterator[tuple[int, int, Entry | None]]:
    """Yield line number, byte offset and entry (None if unreadable), less its `benchmarks`."""
    if not path.exists():
        return
    if (size := path.stat().st_size) > MAX_BYTES:
        raise AutoresearchError(
            f"{path} has {size // 2**20} MiB, and the limit is {MAX_BYTES // 2**20} MiB. "
            "Run `autoresearch clear` to archive it and start a new session."
        )
    offset = 0
    with path.open("rb", buffering=2**18) as lines:
        for number, line in enumerate(lines, 1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                mark = text.find(_TABLE_MARK) if text.endswith(b"}}}") else -1
                head = _parse(text[:mark] + b"}") if mark > 0 else None
                yield number, offset, head or _parse(text)
            offset += len(line)


def read_at(path: Path, offset: int) -> Entry:
    """The whole entry that starts at a byte offset."""
    with path.open("rb") as lines:
        lines.seek(offset)
        return _parse(lines.readline().removeprefix(codecs.BOM_UTF8)) or {}


def _parse(line: bytes) -> Entry | None:
    try:
        entry = _decode(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None


def encode(entry: Entry) -> bytes:
    ordered = {key: value for key, value in entry.items() if key != "benchmarks"}
    ordered["format"] = FORMAT
    if "benchmarks" in entry:
        del ordered["format"]
        ordered |= {"format": FORMAT, "benchmarks": entry["benchmarks"]}
    text = json.dumps(ordered, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Some readers end a line at these; undecodable bytes in file names become JSON escapes too.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode(errors="backslashreplace") + b"\n"


def append(path: Path, *entries: Entry) -> None:
    """Add entries durably, on a line of their own even after a torn one."""
    lines = b"".join(map(encode, entries))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as log:
        if log.tell():
            log.seek(-1, os.SEEK_END)
            if log.read(1) != b"\n":
                lines = b"\n" + lines
        log.write(lines)
        log.flush()
        os.fsync(log.fileno())
