"""The one model of a log that every view and every run derives its state from."""

import codecs
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.records import (
    Attempt,
    Cost,
    Header,
    Init,
    Note,
    Other,
    Record,
    RunRecord,
)
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.proposal import AT_LIMIT
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.text import as_number

STATUSES = ("keep", "discard", "checks_failed", "crash")
_FAILED = ("checks_failed", "crash")
STALE_NUDGE = 2
STALE_FLAG = 4
STALE_LIMIT = 20
_DIRECTIONS = {"low": "lower", "min": "lower", "hig": "higher", "max": "higher"}


class GitFacts(Struct, frozen=True):
    # The keeps that were reverted or dropped, each with the first baseline that lacks it.
    undone: dict[int, int | None] = {}
    # The segments that begin with the code that the one before ended with.
    joined: set[int] = set()


_NOTHING_ASKED = GitFacts()


class Run(Struct, frozen=True, eq=False):
    """One judged candidate in its place in the session, read alike whichever tool logged it."""

    record: RunRecord
    segment: int
    status: str
    value: float | None
    # The value that this run had to beat: the segment's last kept one.
    previous: float | None
    # With what later notes have added.
    asi: dict[str, Any]
    is_reverted: bool = False
    missed_by: int | None = None
    # Of a keep that counts: its value without the gains that have been undone under it.
    standing: float | None = None

    def is_unnoticed_by(self, number: int) -> bool:
        """Whether this undone keep's gain is still in the logged value of a later run."""
        return self.number < number and (self.missed_by is None or number < self.missed_by)

    @property
    def number(self) -> int:
        return self.record.run

    @property
    def timestamp(self) -> int:
        return self.record.timestamp

    @property
    def kept(self) -> bool:
        return self.status == "keep"

    @property
    def ours(self) -> bool:
        return self.record.is_ours

    @property
    def is_baseline(self) -> bool:
        return self.record.reason == Reason.BASELINE

    @property
    def is_experiment(self) -> bool:
        """The other tools do not mark their baseline, which is a segment's first keep."""
        return not self.is_baseline and (self.ours or not self.kept or self.previous is not None)


def without_gains(value: float, undone: list[Run], later: list[RunRecord], metric: str) -> float:
    """An estimate, which errs towards less gain. `later` are the keeps that `value` is after.

    Gains in different benchmarks multiply. Those in one may be of parts that add up.
    """
    for run in undone:
        if run.previous is None or run.value is None:
            continue
        after = (each for each in later if each.run > run.number)
        moved = {name for each in after for name in _moved(each)}
        if metric == TIME and run.value and moved.isdisjoint(_moved(run.record)):
            value *= run.previous / run.value
        else:
            value += run.previous - run.value
    return value


def _moved(record: RunRecord) -> set[str]:
    return {name for name, row in record.benchmarks.items() if row.is_shown}


class Segment:
    """A stretch of runs with the same metric and benchmarks."""

    def __init__(self, index: int, header: Header) -> None:
        self.index = index
        self.header = header
        self.runs: list[Run] = []
        # Runs, and loop iterations that never reached the referee, since the last keep.
        self.stale = 0
        self.last_kept: float | None = None
        self.undone: list[Run] = []

    def next_run(self, record: RunRecord, number: int, git: GitFacts = _NOTHING_ASKED) -> Run:
        status = record.status
        if record.run != number:
            record = structs.replace(record, run=number)
        # The other tools log a 0 for what failed. A discard of theirs was measured.
        is_measured = status == "keep" or (status == "discard" and not record.is_ours)
        value = None if record.metric == 0 and not (is_measured or record.pairs) else record.metric
        standing = None
        if status == "keep" and value is not None and number not in git.undone:
            undone = [run for run in self.undone if run.is_unnoticed_by(number)]
            # Once a baseline has measured what is left, no estimate stands beside it.
            if not any(run.missed_by for run in undone):
                later = [*(run.record for run in self.runs if run.kept), record] if undone else []
                standing = without_gains(value, undone, later, self.metric)
        status = status if status in STATUSES else "unknown"
        place = (record, self.index, status, value, self.last_kept, record.asi)
        return Run(*place, number in git.undone, git.undone.get(number), standing)

    @property
    def name(self) -> str:
        return self.header.name.strip()

    @property
    def metric(self) -> str:
        return self.header.metric.strip() or "metric"

    @property
    def unit(self) -> str:
        return self.header.unit.strip()

    @property
    def stated_direction(self) -> str | None:
        # Ports also write "minimize", "higher_is_better" and the like.
        return _DIRECTIONS.get(self.header.direction.strip().lower()[:3])

    @property
    def direction(self) -> str:
        return self.stated_direction or "lower"

    @property
    def baseline(self) -> float | None:
        return _first_value(self.runs)

    @property
    def best(self) -> float | None:
        return _best_value(self.runs, self.direction)


def confidence(runs: list[Run], direction: str) -> float | None:
    """The other tools' figure: the best gain in median absolute deviations. Advisory only."""
    values = [run.value for run in runs if run.value is not None and run.value > 0]
    baseline, best = _first_value(runs), _best_value(runs, direction)
    if len(values) < 3 or baseline is None or best is None:
        return None
    middle = _median(values)
    deviation = _median([abs(value - middle) for value in values])
    return as_number(abs(best - baseline) / deviation) if deviation else None


def _first_value(runs: list[Run]) -> float | None:
    return next(
        (run.value for run in runs if run.value is not None and run.status not in _FAILED), None
    )


def _best_value(runs: list[Run], direction: str) -> float | None:
    kept = [run.standing for run in runs if run.standing is not None]
    return (min if direction == "lower" else max)(kept, default=None)


class Session:
    """All that one log says. A missing log is a session with no runs."""

    def __init__(self, path: Path, git: GitFacts = _NOTHING_ASKED) -> None:
        self.path, self.git = path, git
        self.segments = [Segment(0, Header())]
        self.runs: list[Run] = []
        # Records that are neither runs nor headers, each with the number of runs before it.
        self.events: list[tuple[int, Record]] = []
        self.warnings: list[str] = []
        self._unrecognised = 0
        for line, record in log.read(path):
            self.add(record, line)
        if self._is_something_else():
            raise AutoresearchError(
                f"No line of {path} is a run: it is not an autoresearch log. "
                "It was left alone; move it away to start a session here."
            )
        if self.segment.runs and not self.segment.stated_direction:
            self.warnings.append("The log gives no direction, so lower is assumed to be better.")

    def _is_something_else(self) -> bool:
        if self.has_begun or not (self.warnings or self.events):
            return False
        if self.events:
            return all(
                isinstance(event, Other) and not event.format and event.type != "hook"
                for _, event in self.events
            )
        # A kill during the very first write leaves one torn line, and that is still a log.
        with self.path.open("rb") as content:
            torn = content.read(4).removeprefix(codecs.BOM_UTF8).startswith(b"{")
        return bool(self._unrecognised) or len(self.warnings) > 1 or not torn

    def add(self, record: Record | None, line: int = 0) -> None:
        """Take one more record into the model. This does not write to the log."""
        match record:
            case RunRecord():
                self._add_run(record, line)
            case Header():
                self._add_header(record)
            case None:
                self.warnings.append(
                    f"Line {line} of the log is not a JSON object and was skipped."
                )
            case Other(type=None):
                self._unrecognised += 1
                self.warnings.append(f"Line {line} of the log is not a run and was skipped.")
            case _:
                self._add_event(record)

    def followed_by(self, records: Sequence[Record]) -> "Session":
        """As it would be with these logged too."""
        later = Session(self.path)
        for record in records:
            later.add(record)
        return later

    def _add_header(self, header: Header) -> None:
        if not header.metric:
            # It goes on with the one before, as the other tools read it.
            stated = {name: value for name, value in structs.asdict(header).items() if value}
            header = structs.replace(self.segment.header, **stated)
        if self.segment.runs:
            self.segments.append(Segment(len(self.segments), header))
        self.segment.header = header

    def _add_run(self, record: RunRecord, line: int) -> None:
        # Other tools' numbers restart or are missing; ours must be unique and rising.
        segment, lowest = self.segment, self.runs[-1].number + 1 if self.runs else 0
        number = record.run if record.run >= lowest else max(lowest, 1)
        run = segment.next_run(record, number, self.git)
        self.runs.append(run)
        segment.runs.append(run)
        segment.undone += [run] if run.is_reverted else []
        segment.stale = 0 if run.kept else segment.stale + 1
        if run.status == "unknown":
            self.warnings.append(
                f"Line {line} of the log has the unknown status {record.status!r}, "
                "which does not count as a keep."
            )
        elif run.kept and run.value is None:
            self.warnings.append(f"Line {line} of the log is a keep with no number as its metric.")
        elif run.kept:
            segment.last_kept = run.value

    def _add_event(self, event: Record) -> None:
        self.events.append((len(self.runs), event))
        if isinstance(event, Attempt):
            self.segment.stale += event.reason != AT_LIMIT
        elif isinstance(event, Note):
            about = next((run for run in reversed(self.runs) if run.number == event.about), None)
            if about:
                noted = structs.replace(about, asi=about.asi | event.asi)
                for runs in (self.runs, self.segments[about.segment].runs):
                    runs[bisect_left(runs, about.number, key=attrgetter("number"))] = noted

    @property
    def has_begun(self) -> bool:
        return bool(self.runs) or self.segment.header != Header()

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
    def name(self) -> str:
        """The id in its refs. Empty until this plugin has recorded a baseline."""
        return self.recorded.record.session if self.recorded else ""

    @property
    def commit(self) -> str | None:
        """The recorded one."""
        return self.recorded.record.candidate if self.recorded else None

    @property
    def defaults(self) -> dict[str, str]:
        """The settings that `init` chose."""
        return self.segment.header.defaults if self.last_baseline else {}

    @property
    def pinned(self) -> Pins:
        """Empty without a baseline."""
        return (self.last_baseline and self.last_baseline.record.rules) or Pins()

    @property
    def branch(self) -> str | None:
        """That of this plugin's last run, unless `init` has moved the session since."""
        last = next((i for i in reversed(range(len(self.runs))) if self.runs[i].ours), None)
        if last is None:
            return None
        moves = [e for before, e in self.events if before > last and isinstance(e, Init)]
        return moves[-1].branch if moves else self.runs[last].record.branch

    @property
    def comparable(self) -> list[Segment]:
        """The segments with the last one's metric."""
        last = (self.segment.metric, self.segment.direction)
        return [
            each for each in self.segments if each.runs and (each.metric, each.direction) == last
        ]

    @property
    def awaits_baseline(self) -> bool:
        """A keep was undone from under later ones, so no logged value is that of HEAD."""
        last = next((run for run in reversed(self.runs) if run.kept and not run.is_reverted), None)
        return bool(last and any(run.is_unnoticed_by(last.number) for run in self.segment.undone))

    @property
    def cost(self) -> float | None:
        """In US dollars, as the agents reported it."""
        reported = [event.usd for _, event in self.events if isinstance(event, Cost)]
        return round(sum(reported), 6) if reported else None

    def run(self, number: int) -> Run:
        for run in self.runs:
            if run.number == number:
                return run
        raise AutoresearchError(f"There is no run {number}. `autoresearch log` lists the runs.")


def _median(values: list[float]) -> float:
    # `statistics` takes longer to import than `status` takes to read a typical log.
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
