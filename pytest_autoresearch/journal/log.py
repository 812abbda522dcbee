"""The one reader and the one writer of a log's lines."""

import codecs
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from pytest_autoresearch import passwords
from pytest_autoresearch.journal import password_store
from pytest_autoresearch.journal.records import TYPED, Header, Judged, Other, Record, RunRecord
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import as_number

FORMAT = 1
MAX_BYTES = 256 * 2**20
_BY_TYPE = {str(kind.__struct_config__.tag): kind for kind in TYPED}
_RESULT_TYPES = ("result", "run", "experiment", "iteration", "baseline")
_HEADER_KEYS = {"metricname": "metricName", "metricunit": "metricUnit", "unit": "metricUnit"}
_HEADER_KEYS |= dict.fromkeys(("bestdirection", "direction"), "bestDirection")
# What people look for first comes first.
_LEADING = ("type", "run", "commit", "metric", "metrics", "status", "description", "timestamp")
# The keys that are written as null, and those that are left out when they have nothing to say.
_NULLABLE = ("ratio", "interval", "confidence", "branch", "base")
_OPTIONAL = {"unconfirmed", "unfinished", "same_commit", "values", "drift", "notes", "output"}
_OPTIONAL |= {"failed", "checks", "commit", "timestamp", "fingerprint"}
# What a run has in place of the keys that another tool left out. The session numbers it.
_BARE_RUN = {"run": -1, "timestamp": 0} | dict.fromkeys(
    ("status", "reason", "description", "commit", "session", "base", "candidate"), ""
)
# In milliseconds: 1973 and 5138. Read as seconds, the first is that same far future.
_EARLIEST, _LATEST = 1e11, 1e14
_OWN_RUNS = msgspec.json.Decoder(RunRecord)


def now() -> int:
    return time.time_ns() // 1_000_000


def read(path: Path) -> Iterator[tuple[int, Record | None]]:
    """Each line's number and its record; None where it is no JSON object."""
    if not path.exists():
        return
    if (size := path.stat().st_size) > MAX_BYTES:
        raise AutoresearchError(
            f"{path} has {size // 2**20} MiB, and the limit is {MAX_BYTES // 2**20} MiB. "
            "Run `autoresearch clear` to archive it and start a new session."
        )
    with path.open("rb", buffering=2**18) as lines:
        for number, line in enumerate(lines, 1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, parse(text)


def parse(line: bytes) -> Record | None:
    """With masks for its passwords, also if it was written without."""
    if record := _parse(line):
        password_store.recall(record)
        if passwords.may_be_in(line):
            with suppress(RecursionError):
                entry = json.loads(line.decode(errors="replace"))
                if (masked := passwords.masked_entry(entry)) != entry:
                    return _parse(json.dumps(masked).encode())
    return record


def _parse(line: bytes) -> Record | None:
    # Most lines are runs that we wrote, which need none of the leniency below.
    if line.startswith(b'{"run":') and b'"type"' not in line:
        with suppress(ValueError, RecursionError, msgspec.MsgspecError):
            if _EARLIEST <= (run := _OWN_RUNS.decode(line)).timestamp < _LATEST:
                return structs.replace(run, line=line)
    try:
        entry = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(entry, dict):
        return None
    if "status" not in entry and "type" not in entry:
        entry = {key.lower(): value for key, value in entry.items()}
    kind = _kind_of(entry)
    if kind is Header:
        plain = {key.lower().replace("_", ""): value for key, value in entry.items() if value}
        entry = {_HEADER_KEYS.get(key, key): value for key, value in plain.items()}
    elif kind is Other and _word(entry.get("type")) in _RESULT_TYPES:
        del entry["type"]
    entry |= {"timestamp": _milliseconds(entry.get("timestamp")), "line": None}
    fields = _readable_fields(entry, kind)
    if kind is RunRecord:
        fields = _BARE_RUN | fields | {"status": _word(fields.get("status", ""))}
    return kind(**fields, line=line)


def _milliseconds(stated: object) -> int:
    """Other tools also write seconds, or an ISO date."""
    if (moment := as_number(stated)) is None:
        from datetime import datetime

        try:
            moment = datetime.fromisoformat(str(stated).strip()).timestamp()
        except (ValueError, OverflowError):
            return 0
    moment *= 1000 if moment < _EARLIEST else 1
    return round(moment) if _EARLIEST <= moment < _LATEST else 0


def _kind_of(entry: Json) -> type[Record]:
    name = _word(entry.get("type") or "run")
    has_result = "metric" in entry and ("status" in entry or "type" in entry)
    is_run = as_number(entry.get("run")) is not None or (name in _RESULT_TYPES and has_result)
    return RunRecord if is_run and name != "config" else _BY_TYPE.get(name, Other)


def _word(value: object) -> str:
    return str(value).strip().lower()


_fields = cache(structs.fields)


def _readable_fields(entry: Json, kind: type[Record]) -> Json:
    """Other tools put anything under any key. What does not fit its field is passed over."""
    found = {}
    for field in _fields(kind):
        if (value := entry.get(field.encode_name)) is not None:
            for spelling in (value, str(value)) if isinstance(value, int | float) else (value,):
                with suppress(ValueError, msgspec.ValidationError):
                    found[field.name] = msgspec.convert(spelling, field.type, strict=False)
                    break
    return found


def as_json(record: Record) -> Json:
    """A record with all that it was read with, as the log and `--autoresearch-json` have it."""
    fields = msgspec.to_builtins(structs.replace(record, line=b""))
    del fields["line"]
    if isinstance(record, Judged):
        table = {name: _without_blanks(row) for name, row in fields.pop("benchmarks").items()}
        fields = _without_blanks(fields) | ({"benchmarks": table} if table else {})
    fields = {key: fields[key] for key in _LEADING if key in fields} | fields
    if record.line:
        fields = _overlaid(json.loads(record.line.decode(errors="replace")), fields)
    return passwords.masked_entry(fields)


def _without_blanks(fields: Json) -> Json:
    nullable = (*_NULLABLE, "delta_interval") if fields["delta"] is not None else _NULLABLE
    return {
        key: value
        for key, value in fields.items()
        if (value is not None or key in nullable) and (value or key not in _OPTIONAL)
    }


def _overlaid(written: Any, known: Any) -> Any:
    if isinstance(written, dict) and isinstance(known, dict):
        return written | {key: _overlaid(written.get(key), value) for key, value in known.items()}
    return known


def encode(record: Record) -> bytes:
    fields = as_json(record)
    fields["format"] = fields.get("format") or FORMAT
    text = json.dumps(fields, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Some readers end a line at these; undecodable bytes in file names become JSON escapes too.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode(errors="backslashreplace") + b"\n"


def append(path: Path, *records: Record) -> None:
    """Add records durably, on a line of their own even after a torn one."""
    for record in records:
        password_store.keep(record)
    stamped = (structs.replace(each, timestamp=each.timestamp or now()) for each in records)
    lines = b"".join(map(encode, stamped))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as log:
        if log.tell():
            log.seek(-1, os.SEEK_END)
            if log.read(1) != b"\n":
                lines = b"\n" + lines
        log.write(lines)
        log.flush()
        os.fsync(log.fileno())
