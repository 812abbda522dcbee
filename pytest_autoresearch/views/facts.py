"""Runs and segments as plain JSON values, the same for every view and whoever wrote the log."""

import math
from collections import Counter
from typing import Any

from msgspec import to_builtins

from pytest_autoresearch.journal.session import STATUSES, Run, Segment, Session, confidence
from pytest_autoresearch.model.verdict import Change
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import as_number
from pytest_autoresearch.views import checked

_DEEPEST = 20


def segment_facts(segment: Segment) -> Json:
    counts = Counter([run.status for run in segment.runs])
    baseline, best = segment.baseline, segment.best
    best_run = None if best is None else next(run for run in segment.runs if run.standing == best)
    return {
        "objective": segment.name,
        "metric": segment.metric,
        "unit": segment.unit,
        "direction": segment.direction,
        "segment": segment.index,
        "runs": len(segment.runs),
        "kept": counts["keep"],
        "counts": dict.fromkeys(STATUSES, 0) | counts,
        "experiments": _experiments(segment),
        "baseline": baseline,
        "best": best,
        "best_run": best_run and best_run.number,
        "is_best_derived": bool(best_run and (is_derived(best_run) or best_run.value != best)),
        "change": relative_change(baseline, best),
        "confidence": confidence(segment.runs, segment.direction),
        "stale": segment.stale,
    }


def _experiments(segment: Segment) -> dict[str, int]:
    """By status, without the baselines. These are the counts for people."""
    tried = (run for run in segment.runs if run.is_experiment)
    found = Counter("reverted" if run.is_reverted else run.status for run in tried)
    return dict.fromkeys(STATUSES, 0) | found


def cost_facts(session: Session) -> Json:
    cost, keeps = session.cost, sum(run.kept and not run.is_baseline for run in session.runs)
    return {
        "cost_usd": cost,
        "cost_per_keep_usd": cost / keeps if cost is not None and keeps else None,
    }


def run_facts(run: Run) -> Json:
    record, revisits = run.record, as_number(run.asi.get("revisits_run"))
    ratio = record.ratio
    return {
        "run": run.number,
        "segment": run.segment,
        "status": run.status,
        "reason": record.reason or None,
        "is_baseline": not run.is_experiment,
        "reverted": run.is_reverted,
        "description": record.description,
        "metric": run.value,
        "is_derived": is_derived(run),
        "change": relative_change(run.previous, run.value) if ratio is None else ratio - 1,
        **{key: getattr(record, key) for key in Change.__struct_fields__},
        "unconfirmed": record.unconfirmed,
        "commit": record.commit or None,
        "agent": record.agent,
        "timestamp": record.timestamp or None,
        "revisits_run": None if revisits is None else int(revisits),
    }


def is_derived(run: Run) -> bool:
    """A time, or a noisy value, is logged as the last keep's, moved by the measured change."""
    record = run.record
    if not run.ours or run.previous is None or run.value is None:
        return False
    if record.delta is None:
        return record.ratio is not None or run.value == run.previous
    return bool(record.spread)


def run_details(run: Run) -> Json:
    """What only the view of a single run shows, less its benchmarks and diff."""
    record = run.record
    example = next((each.counterexample for each in record.checks if each.counterexample), None)
    return {
        "test": example and example.test,
        "message": record.message or None,
        "notes": record.notes,
        "checks": to_builtins(record.checks) or None,
        "checked": checked.of_one(record.checks) or None,
        "output": record.output or None,
        "files": record.files,
        "metrics": valid_json(record.metrics),
        "asi": valid_json(run.asi),
        "pairs": record.pairs,
        "duration": record.duration,
    }


def relative_change(before: float | None, after: float | None) -> float | None:
    """Signed, as a fraction of `before`: -0.25 is a quarter lower."""
    return as_number((after - before) / abs(before)) if before and after is not None else None


def valid_json(value: Any, depth: int = 0) -> Any:
    """Python reads NaN and Infinity from a log, but browsers and `jq` would not."""
    if isinstance(value, dict | list) and depth > _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return {key: valid_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [valid_json(item, depth + 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
