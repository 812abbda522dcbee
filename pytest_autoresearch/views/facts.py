"""Runs and segments as plain JSON values, the same for every view and whoever wrote the log."""

import math
from collections import Counter
from typing import Any

from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import STATUSES, Run, Segment, as_number

_DEEPEST = 20


def segment_facts(segment: Segment) -> Entry:
    counts = Counter([run.status for run in segment.runs])
    baseline, best = segment.baseline, segment.best
    best_runs = (run for run in segment.runs if run.value == best and run.kept)
    return {
        "objective": segment.name,
        "metric": segment.metric,
        "unit": segment.unit,
        "direction": segment.direction,
        "segment": segment.index,
        "runs": len(segment.runs),
        "kept": counts["keep"],
        "counts": dict.fromkeys(STATUSES, 0) | counts,
        "baseline": baseline,
        "best": best,
        "best_run": None if best is None else next(best_runs).number,
        "change": relative_change(baseline, best),
        "confidence": as_number(segment.confidence),
        "stale": segment.stale,
    }


def run_facts(run: Run) -> Entry:
    entry = run.entry
    ratio = as_number(entry.get("ratio"))
    if ratio is not None:
        change: float | None = ratio - 1
    else:
        change = relative_change(run.previous, run.value)
    revisits = as_number(run.asi.get("revisits_run"))
    return {
        "run": run.number,
        "segment": run.segment,
        "status": run.status,
        "reason": _text(entry.get("reason")),
        "description": run.description,
        "metric": run.value,
        "change": change,
        "ratio": ratio,
        "interval": _interval(entry.get("interval")),
        "delta": as_number(entry.get("delta")),
        "delta_interval": _interval(entry.get("delta_interval")),
        "unconfirmed": entry.get("unconfirmed") is True,
        "commit": _text(entry.get("commit")),
        "timestamp": run.timestamp,
        "revisits_run": None if revisits is None else int(revisits),
    }


def run_details(run: Run) -> Entry:
    """What only the view of a single run shows, less its benchmarks and diff."""
    entry = run.entry
    files, metrics = entry.get("files"), entry.get("metrics")
    return {
        "message": _text(entry.get("message")),
        "output": _text(entry.get("output")),
        "files": [str(file) for file in files] if isinstance(files, list) else [],
        "metrics": _valid_json(metrics) if isinstance(metrics, dict) else {},
        "asi": _valid_json(run.asi),
        "pairs": _valid_json(entry.get("pairs")),
        "duration": as_number(entry.get("duration")),
    }


def benchmark_facts(run: Run) -> dict[str, Entry]:
    return {
        name: {key: as_number(row.get(key)) for key in ("base", "candidate", "ratio", "delta")}
        | {key: _interval(row.get(key)) for key in ("interval", "delta_interval")}
        | {"role": _text(row.get("role"))}
        for name, row in run.benchmarks().items()
        if isinstance(row, dict)
    }


def relative_change(before: float | None, after: float | None) -> float | None:
    """Signed, as a fraction of `before`: -0.25 is a quarter lower."""
    return as_number((after - before) / abs(before)) if before and after is not None else None


def _text(value: object) -> str | None:
    return None if value is None or value == "" else str(value)


def _interval(value: object) -> list[float] | None:
    ends = [as_number(end) for end in value] if isinstance(value, list) else []
    known = [end for end in ends if end is not None]
    return known if len(known) == len(ends) == 2 else None


def _valid_json(value: Any, depth: int = 0) -> Any:
    """Python reads NaN and Infinity from a log, but browsers and `jq` would not."""
    if isinstance(value, dict | list) and depth > _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return {key: _valid_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_valid_json(item, depth + 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
