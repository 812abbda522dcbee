"""Each benchmark from the session's start to its last keep, as a chain of paired measurements."""

import math
from dataclasses import dataclass, field

from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.storage import Json
from pytest_autoresearch.views import checked


@dataclass
class _Chain:
    first: float
    last: float
    # The squares of each step's half-width, in logarithms.
    doubt: float = 0.0
    # Each run's number, with the value after it.
    steps: list[tuple[int, float]] = field(default_factory=list)


def totals(session: Session) -> Json | None:
    """None for a session of another tool, and where no figure is that of HEAD."""
    runs = [run for each in session.comparable for run in each.runs if run.kept and run.ours]
    chains: dict[str, _Chain] = {}
    for run in (
        runs := [run for run in runs if not run.is_outdated or _is_seen(session, run.number)]
    ):
        for name, row in run.record.benchmarks.items():
            if row.candidate is None:
                continue
            start = row.candidate if row.base is None else row.base
            chain = chains.setdefault(name, _Chain(start, start))
            chain.last = (
                chain.last * (row.ratio or 1) if session.segment.metric == TIME else row.candidate
            )
            if row.interval and row.interval[0] > 0:
                chain.doubt += (math.log(row.interval[1] / row.interval[0]) / 2) ** 2
            chain.steps.append((run.number, chain.last))
    if not runs or session.awaits_baseline:
        return None
    return {
        "base": runs[0].record.candidate,
        "candidate": runs[-1].record.candidate,
        "ratio": session.total_ratio,
        "unit": session.segment.unit,
        "machine": session.pinned.machine,
        "checked": checked.of_each([run.record.checks for run in runs if not run.is_baseline]),
        "benchmarks": {name: _row(chain) for name, chain in chains.items()},
    }


def _is_seen(session: Session, number: int) -> bool:
    """Whether a later baseline has measured the step back from this run's gain."""
    return any(
        run.number > number and run.is_baseline and not run.is_outdated for run in session.runs
    )


def _row(chain: _Chain) -> Json:
    ratio = chain.last / chain.first if min(chain.first, chain.last) > 0 else None
    width = math.exp(math.sqrt(chain.doubt))
    return {
        "base": chain.first,
        "candidate": chain.last,
        "ratio": ratio,
        "interval": [ratio / width, ratio * width] if ratio and chain.doubt else None,
        "delta": None if ratio else chain.last - chain.first,
        "delta_interval": None,
        "steps": chain.steps,
    }
