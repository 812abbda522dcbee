"""The one model of a log that every view and every run derives its state from."""

import codecs
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_autoresearch.errors import AutoresearchError
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.log import Entry

STATUSES = ("keep", "discard", "checks_failed", "crash")
STALE_NUDGE = 2
STALE_FLAG = 4
STALE_LIMIT = 20
_RESULT_TYPES = ("result", "run", "experiment", "iteration", "baseline")
_EVENT_TYPES = ("measurement", "comparison", "refusal", "note", "attempt", "hook")
_DIRECTIONS = {"low": "lower", "min": "lower", "hig": "higher", "max": "higher"}
# In milliseconds: 1973 and 5138. Read as seconds, the first is that same far future.
_EARLIEST, _LATEST = 1e11, 1e14


class Run:
    """One judged candidate. `entry` is its log line, less the table that `benchmarks()` reads."""

    __slots__ = ("_entry", "number", "offset", "path", "previous", "segment", "status", "value")

    def __init__(self, entry: Entry, number: int, segment: int, path: Path, offset: int) -> None:
        self._entry: Entry | None = entry
        self.number = number
        self.segment = segment
        self.path = path
        self.offset = offset
        # The value that this run had to beat: the segment's last kept one.
        self.previous: float | None = None
        status = entry.get("status")
        if status not in STATUSES:
            status = _word(status) if _word(status) in STATUSES else "unknown"
        self.status: str = status
        self.value = as_number(entry.get("metric"))
        if self.value == 0 and status != "keep" and not entry.get("pairs"):
            self.value = None

    @property
    def entry(self) -> Entry:
        if self._entry is None:
            self._entry = _lower_keys(log.read_at(self.path, self.offset))
            self._entry.pop("benchmarks", None)
        return self._entry

    def unload(self) -> None:
        """Let go of the entry. It is read from the log again if it is asked for."""
        self._entry = None

    @property
    def kept(self) -> bool:
        return self.status == "keep"

    @property
    def ours(self) -> bool:
        """Logged by this plugin, not by another tool."""
        return "session" in self.entry and "candidate" in self.entry and "reason" in self.entry

    @property
    def is_baseline(self) -> bool:
        return self.entry.get("reason") == "baseline"

    @property
    def description(self) -> str:
        return str(self.entry.get("description") or "")

    @property
    def asi(self) -> dict[str, Any]:
        asi = self.entry.get("asi")
        return asi if isinstance(asi, dict) else {}

    @property
    def timestamp(self) -> int | None:
        """In milliseconds, also if another tool wrote seconds or an ISO date."""
        stated = self.entry.get("timestamp")
        if (moment := as_number(stated)) is None:
            from datetime import datetime

            try:
                moment = datetime.fromisoformat(str(stated).strip()).timestamp()
            except (ValueError, OverflowError):
                return None
        moment *= 1000 if moment < _EARLIEST else 1
        return round(moment) if _EARLIEST <= moment < _LATEST else None

    def benchmarks(self) -> dict[str, Entry]:
        table = log.read_at(self.path, self.offset).get("benchmarks")
        return table if isinstance(table, dict) else {}


class Segment:
    """A stretch of runs with the same metric and benchmarks."""

    def __init__(self, index: int, header: Entry) -> None:
        self.index = index
        self.header = header
        self.runs: list[Run] = []
        # Runs, and loop iterations that never reached the referee, since the last keep.
        self.stale = 0
        self.last_kept: float | None = None

    def _field(self, *keys: str) -> str:
        fields = {_plain(key): value for key, value in self.header.items()}
        return next((str(fields[key]).strip() for key in keys if fields.get(key)), "")

    @property
    def name(self) -> str:
        return self._field("name")

    @property
    def metric(self) -> str:
        return self._field("metricname") or "metric"

    @property
    def unit(self) -> str:
        return self._field("metricunit", "unit")

    @property
    def stated_direction(self) -> str | None:
        # Ports also write "minimize", "higher_is_better" and the like.
        return _DIRECTIONS.get(self._field("bestdirection", "direction").lower()[:3])

    @property
    def direction(self) -> str:
        return self.stated_direction or "lower"

    @property
    def baseline(self) -> float | None:
        return next((run.value for run in self.runs if run.value is not None), None)

    @property
    def best(self) -> float | None:
        kept = [run.value for run in self.runs if run.status == "keep" and run.value is not None]
        return (min if self.direction == "lower" else max)(kept) if kept else None

    @property
    def confidence(self) -> float | None:
        """The other tools' figure: the best gain in median absolute deviations. Advisory only."""
        values = [run.value for run in self.runs if run.value is not None and run.value > 0]
        baseline, best = self.baseline, self.best
        if len(values) < 3 or baseline is None or best is None:
            return None
        middle = _median(values)
        deviation = _median([abs(value - middle) for value in values])
        return abs(best - baseline) / deviation if deviation else None


class Session:
    """All that one log says. A missing log is a session with no runs.

    `skimmed` stands in for `log.read(path)`. Its runs that were not kept may be incomplete, and are
    read again when their entry is asked for.
    """

    def __init__(
        self, path: Path, skimmed: Iterable[tuple[int, int, Entry | None]] | None = None
    ) -> None:
        self.path = path
        self._skimmed = skimmed is not None
        self.segments = [Segment(0, {})]
        self.runs: list[Run] = []
        # Entries that are neither runs nor headers, each with the number of runs before it.
        self.events: list[tuple[int, Entry]] = []
        self.warnings: list[str] = []
        self._unrecognised = 0
        for line, offset, entry in skimmed or log.read(path):
            self.add(entry, line, offset)
        if self._is_something_else():
            raise AutoresearchError(
                f"No line of {path} is a run: it is not an autoresearch log. "
                "It was left alone; move it away to start a session here."
            )
        if self.segment.runs and not self.segment.stated_direction:
            self.warnings.append("The log gives no direction, so lower is assumed to be better.")

    def _is_something_else(self) -> bool:
        if self.runs or self.segment.header or not (self.warnings or self.events):
            return False
        if self.events:
            return not any("format" in e or e["type"] in _EVENT_TYPES for _, e in self.events)
        # A kill during the very first write leaves one torn line, and that is still a log.
        with self.path.open("rb") as content:
            torn = content.read(4).removeprefix(codecs.BOM_UTF8).startswith(b"{")
        return bool(self._unrecognised) or len(self.warnings) > 1 or not torn

    def add(self, entry: Entry | None, line: int = 0, offset: int = 0) -> None:
        """Take one more entry into the model. This does not write to the log."""
        if entry is None:
            self.warnings.append(f"Line {line} of the log is not a JSON object and was skipped.")
            return
        entry = _lower_keys(entry)
        if "type" in entry and _word(entry["type"]) == "config":
            if self.segment.runs:
                self.segments.append(Segment(len(self.segments), self.segment.header))
            self.segment.header = _inherit(self.segment.header, entry)
        elif type(entry.get("run")) is int or _is_result(entry):
            self._add_run(entry, line, offset)
        elif "type" in entry and _word(entry["type"]) not in _RESULT_TYPES:
            self._add_event(entry)
        else:
            self._unrecognised += 1
            self.warnings.append(f"Line {line} of the log is not a run and was skipped.")

    def _add_run(self, entry: Entry, line: int, offset: int) -> None:
        # Other tools' numbers restart or are missing; ours must be unique and rising.
        stated = entry.get("run")
        lowest = self.runs[-1].number + 1 if self.runs else 0
        number = stated if type(stated) is int and stated >= lowest else max(lowest, 1)
        segment = self.segments[-1]
        run = Run(entry, number, segment.index, self.path, offset)
        if run.status == "unknown":
            self.warnings.append(
                f"Line {line} of the log has the unknown status {entry.get('status')!r}, "
                "which does not count as a keep."
            )
        run.previous = segment.last_kept
        self.runs.append(run)
        segment.runs.append(run)
        segment.stale = 0 if run.status == "keep" else segment.stale + 1
        if run.status == "keep" and run.value is None:
            self.warnings.append(f"Line {line} of the log is a keep with no number as its metric.")
        elif run.status == "keep":
            segment.last_kept = run.value
        elif self._skimmed and line:
            run.unload()

    def _add_event(self, entry: Entry) -> None:
        self.events.append((len(self.runs), entry))
        if entry["type"] == "attempt":
            self.segment.stale += 1
        elif entry["type"] == "note" and isinstance(entry.get("asi"), dict):
            about = next((r for r in reversed(self.runs) if r.number == entry.get("about")), None)
            if about:
                about.entry["asi"] = about.asi | entry["asi"]

    @property
    def segment(self) -> Segment:
        return self.segments[-1]

    @property
    def next_number(self) -> int:
        return self.runs[-1].number + 1 if self.runs else 1

    @property
    def recorded(self) -> Run | None:
        """The last baseline or keep that this plugin logged. Its `candidate` is the commit."""
        return next((run for run in reversed(self.runs) if run.kept and run.ours), None)

    @property
    def last_baseline(self) -> Run | None:
        """The run whose `rules` are in force."""
        return next((run for run in reversed(self.runs) if run.is_baseline and run.ours), None)

    @property
    def branch(self) -> str | None:
        """That of this plugin's last run, unless `init` has moved the session since."""
        last = next((i for i in reversed(range(len(self.runs))) if self.runs[i].ours), None)
        if last is None:
            return None
        moves = (e for before, e in reversed(self.events) if before > last and e["type"] == "init")
        branch = next(moves, self.runs[last].entry).get("branch")
        return branch if isinstance(branch, str) else None

    def run(self, number: int) -> Run:
        for run in self.runs:
            if run.number == number:
                return run
        raise AutoresearchError(f"There is no run {number}. `autoresearch log` lists the runs.")


def as_number(value: object) -> float | None:
    """A finite number, also if another tool wrote it as a string."""
    if isinstance(value, bool) or not isinstance(value, (float, int, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _is_result(entry: Entry) -> bool:
    """Whether an entry with no plain number is a run all the same."""
    if as_number(entry.get("run")) is not None:
        return True
    kind = _word(entry.get("type") or "run")
    return kind in _RESULT_TYPES and "metric" in entry and ("status" in entry or "type" in entry)


def _lower_keys(entry: Entry) -> Entry:
    if "status" in entry or "type" in entry:
        return entry
    return {key.lower(): value for key, value in entry.items()}


def _word(value: object) -> str:
    return str(value).strip().lower()


def _plain(key: str) -> str:
    """One spelling for `metricName`, `metric_name` and `MetricName`."""
    return key.lower().replace("_", "")


def _inherit(previous: Entry, header: Entry) -> Entry:
    """A header that names no metric goes on with the one before, as the other tools read it."""
    return header if "metricname" in map(_plain, header) else previous | header


def _median(values: list[float]) -> float:
    # `statistics` takes longer to import than `status` takes to read a typical log.
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
