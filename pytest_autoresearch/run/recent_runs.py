"""What a session's last runs tell the next one. Their timings are never evidence in it."""

import math
from collections import defaultdict

from pytest_autoresearch.journal.session import Segment, Session
from pytest_autoresearch.model.cases import Counterexample
from pytest_autoresearch.model.seeds import Noise
from pytest_autoresearch.stats import seed_rule
from pytest_autoresearch.stats.evidence import PRIOR_FREEDOM, SCORE

_RUNS = 10


def failed_lately(segment: Segment) -> list[str]:
    runs = reversed(segment.runs[-_RUNS:])
    return list(dict.fromkeys(test for run in runs for test in run.record.failed))


def noise(segment: Segment) -> Noise | None:
    """Of a metric that the project reports."""
    paired, unpaired = list[Noise](), None
    for run in segment.runs:
        if (spread := run.record.spread) and (pairs := run.record.pairs or 0) > 1:
            if run.is_baseline:
                unpaired = Noise(spread, pairs - 1)
            else:
                paired.append(Noise(spread, pairs - 1))
    return seed_rule.pooled(paired, unpaired)


def counterexamples(session: Session) -> list[Counterexample]:
    """Of the whole session, newest first."""
    results = (each for run in reversed(session.runs) for each in run.record.checks or ())
    found = filter(None, (each.counterexample for each in results))
    return list({tuple(each.case.lines): each for each in found}.values())


def spreads(segment: Segment) -> dict[str, float]:
    """By benchmark and for the score, where there were enough pairs to tell."""
    squares: dict[str, float] = defaultdict(float)
    freedom: dict[str, int] = defaultdict(int)
    for run in segment.runs[-_RUNS:]:
        rows = [(name, row.spread, row.pairs) for name, row in run.record.benchmarks.items()]
        # The score is of the pairs that ran every benchmark.
        fewest = min((pairs or 0 for _, _, pairs in rows), default=0)
        for name, spread, pairs in [*rows, (SCORE, run.record.spread, fewest)]:
            if spread and pairs:
                squares[name] += (pairs - 1) * spread**2
                freedom[name] += pairs - 1
    known = (name for name in freedom if freedom[name] >= PRIOR_FREEDOM)
    return {name: math.sqrt(squares[name] / freedom[name]) for name in known}
