"""What the log says about where to look next: directions tried, repeats and near misses."""

import re
from dataclasses import dataclass, field

from pytest_autoresearch.journal.records import Attempt
from pytest_autoresearch.journal.session import Run, Segment, Session
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.text import as_number, change, one_line, quantity
from pytest_autoresearch.views.facts import is_derived

_FILLER = frozenset("a again an and by for in it of on the to try use using with".split())  # noqa: SIM905
_SAME_DIRECTION = 0.75


@dataclass
class Direction:
    name: str
    runs: list[Run] = field(default_factory=list)

    def describe(self) -> str:
        kept = sum(run.kept and not run.is_reverted for run in self.runs)
        last = self.runs[-1]
        status = "reverted" if last.is_reverted else last.status
        tally = f"{len(self.runs)} runs, {kept} kept, last" if self.runs[1:] else f"{status},"
        return f"{one_line(self.name, 110)} ({tally} run {last.number})"


def experiments(segment: Segment) -> list[Run]:
    return [run for run in segment.runs if not run.is_baseline]


def directions(*segments: Segment) -> list[Direction]:
    """The experiments grouped by direction: the most tried first, then the most recent."""
    groups: dict[frozenset[str], Direction] = {}
    for run in (run for segment in segments for run in experiments(segment)):
        name = _direction(run)
        groups.setdefault(_words(name), Direction(name or "no description")).runs.append(run)
    return sorted(groups.values(), key=lambda group: (-len(group.runs), -group.runs[-1].number))


def repetition(segment: Segment) -> str | None:
    """A sentence on how the last run went over old ground, if it did and was not kept."""
    if not segment.runs:
        return None
    *earlier, last = segment.runs
    if last.kept or "revisits_run" in last.asi:
        return None
    if twin := last.record.repeats:
        return f"Run {last.number} repeated the patch of run {twin}."
    words = _words(_direction(last))
    # Without a note, the description is a list of files, which says nothing of the idea.
    if not words - _words(" ".join(last.record.files)) - {"more"}:
        return None
    for run in reversed(earlier):
        if not run.kept:
            other = _words(_direction(run))
            if len(words & other) >= _SAME_DIRECTION * len(words | other):
                name = one_line(_direction(last), 110)
                return f"Run {last.number} repeated the direction of run {run.number}: {name}."
    return None


def near_misses(segment: Segment) -> list[Run]:
    """Discards that leaned the right way, on code that a keep has changed since. Best first."""
    changed = max((run.number for run in segment.runs if run.kept), default=0)
    settled = {
        as_number(run.asi.get("revisits_run"))
        for run in segment.runs
        if run.kept or run.number > changed
    }
    misses = [
        run
        for run in segment.runs
        if run.status == "discard"
        and run.number < changed
        and run.number not in settled
        and run.record.reason not in (Reason.CACHED, Reason.VETOED)
        and _gain(run, segment) > 0
    ]
    return sorted(misses, key=lambda run: (-_gain(run, segment), -run.number))


def unjudged(session: Session) -> list[Attempt]:
    """This segment's attempts that said what they were after and got no verdict, newest first."""
    earlier_runs = len(session.runs) - len(session.segment.runs)
    return [
        entry
        for runs_before, entry in reversed(session.events)
        if isinstance(entry, Attempt) and runs_before > earlier_runs and entry.description
    ]


def last_attempt(session: Session) -> Attempt | None:
    """The loop's latest iteration, if it got no verdict and nothing has been judged since."""
    latest = (event for runs, event in reversed(session.events) if runs == len(session.runs))
    return next((event for event in latest if isinstance(event, Attempt)), None)


def outcome(run: Run, segment: Segment) -> str:
    """Such as `discard (no_effect), -0.4%`."""
    reason = one_line(run.record.reason or "", 30)
    words = f"{run.status} ({reason})" if reason else run.status
    words = "kept, and since reverted" if run.is_reverted else words
    if (ratio := run.record.ratio) is not None:
        return f"{words}, {change(ratio)}"
    if run.value is not None:
        about = "about " if is_derived(run) else ""
        return f"{words}, {about}{quantity(run.value, one_line(segment.unit, 20))}"
    return words


def _gain(run: Run, segment: Segment) -> float:
    ratio, delta = run.record.ratio, run.record.delta
    rise = ratio - 1 if ratio is not None else delta or 0.0
    return -rise if segment.direction == "lower" else rise


def _direction(run: Run) -> str:
    return str(run.asi.get("direction") or run.record.description)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.casefold())) - _FILLER
