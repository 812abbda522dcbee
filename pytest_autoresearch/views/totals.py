"""What a session has gained, as a chain of paired measurements. A pure function of the session."""

import math
from dataclasses import dataclass, field

from pytest_autoresearch.journal.session import Run, Segment, Session, without_gains
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.storage import Json
from pytest_autoresearch.views import checked


@dataclass
class _Chain:
    first: float
    last: float
    # The squares of each step's half-width, in logarithms.
    doubt: float = 0.0
    # What undone keeps had taken off it, which the later ones were measured without.
    undone: float = 0.0
    # Each run's number, with the value after it.
    steps: list[tuple[int, float]] = field(default_factory=list)


def total_ratio(session: Session) -> float | None:
    """From the session's start to today. None if code changed unmeasured between two segments."""
    segments = _unbroken(session)
    return _ratio(session, segments) if segments == session.comparable else None


def totals(session: Session) -> Json | None:
    """Since the last unmeasured change of code. None for a session of another tool."""
    segments = _unbroken(session)
    kept = [run for segment in segments for run in segment.runs if run.kept and run.ours]
    left_out = _left_out(session, kept)
    if not (runs := [run for run in kept if run not in left_out]):
        return None
    without = [each.number for each in left_out if each.is_unnoticed_by(runs[-1].number)]
    is_time = session.segment.metric == TIME
    chains = _chains(kept[: kept.index(runs[-1]) + 1], left_out, is_time)
    return {
        "base": runs[0].record.candidate,
        "candidate": runs[-1].record.candidate,
        # The keeps that this commit has, and that were undone after it.
        "without": without,
        "ratio": _ratio(session, segments),
        "segments": [segment.index for segment in segments],
        "unit": session.segment.unit,
        "machine": session.pinned.machine,
        "checked": checked.of_each([run.record.checks for run in runs if not run.is_baseline]),
        "benchmarks": {
            name: _row(chain, is_estimate=bool(without))
            | {"is_derived": bool(chain.undone) or (is_time and len(chain.steps) > 1)}
            for name, chain in chains.items()
        },
    }


def _chains(runs: list[Run], left_out: list[Run], is_time: bool) -> dict[str, _Chain]:
    chains: dict[str, _Chain] = {}
    for run in runs:
        for name, row in run.record.benchmarks.items():
            if row.candidate is None:
                continue
            start = row.candidate if row.base is None else row.base
            chain = chains.setdefault(name, _Chain(start, start))
            chain.undone = 0.0 if run.is_baseline else chain.undone
            measured = (chain.last - chain.undone) * (row.ratio or 1) if is_time else row.candidate
            if run in left_out:
                chain.undone = chain.last - measured
                continue
            chain.last = measured + chain.undone
            if row.interval and row.interval[0] > 0:
                chain.doubt += (math.log(row.interval[1] / row.interval[0]) / 2) ** 2
            chain.steps.append((run.number, chain.last))
    return chains


def _unbroken(session: Session) -> list[Segment]:
    segments = session.comparable
    starts = [n for n, each in enumerate(segments) if each.index not in session.git.joined]
    return segments[max(starts, default=0) :]


def _left_out(session: Session, runs: list[Run]) -> list[Run]:
    """The undone keeps for which no baseline has measured the step back."""
    firsts = {segment.runs[0].number for segment in session.segments if segment.runs}
    return [run for run in runs if run.is_reverted and run.missed_by in (None, *firsts)]


def _ratio(session: Session, segments: list[Segment]) -> float | None:
    """Each segment has a scale of its own."""
    steps = []
    for segment in segments:
        first, last = segment.baseline, segment.last_kept
        if first is None or last is None:
            return None
        left_out = _left_out(session, segment.runs)
        later = [run.record for run in segment.runs if run.kept and run not in left_out]
        last = without_gains(last, left_out, later, segment.metric)
        if min(first, last) <= 0:
            return None
        steps.append(last / first)
    return math.prod(steps) if steps else None


def _row(chain: _Chain, is_estimate: bool) -> Json:
    ratio = chain.last / chain.first if min(chain.first, chain.last) > 0 else None
    width = math.exp(math.sqrt(chain.doubt))
    return {
        "base": chain.first,
        "candidate": chain.last,
        "ratio": ratio,
        "interval": [ratio / width, ratio * width]
        if ratio and chain.doubt and not is_estimate
        else None,
        "delta": None if ratio else chain.last - chain.first,
        "delta_interval": None,
        "steps": chain.steps,
    }
