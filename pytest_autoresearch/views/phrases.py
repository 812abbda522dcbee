"""The wording that the terminal and Markdown views share. The text is not escaped yet."""

import json
from collections.abc import Iterable, Sequence

from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import change, quantity

NOTHING = "-"
DERIVED = "~ is worked out from the baseline and the changes measured since."
_COUNTED = {
    "keep": "kept",
    "discard": "discarded",
    "checks_failed": "failed checks",
    "crash": "crashed",
    "reverted": "kept and reverted",
    "unknown": "of unknown status",
}


def value(number: float | None, unit: str, is_derived: bool = False) -> str:
    return NOTHING if number is None else "~" * is_derived + quantity(number, unit)


def legend(runs: Iterable[Json], segment: Json) -> list[str]:
    is_needed = segment["is_best_derived"] or any(run["is_derived"] for run in runs)
    return [DERIVED] if is_needed else []


def measured_change(facts: Json, unit: str) -> str:
    """The change of a run or a benchmark, with its interval where one was measured."""
    if facts.get("ratio") is not None:
        amount, ends = change(facts["ratio"]), [change(end) for end in facts["interval"] or ()]
    elif facts.get("delta") is not None:
        amount = _signed(facts["delta"], unit)
        ends = [_signed(end, unit) for end in facts["delta_interval"] or ()]
    else:
        return NOTHING if facts.get("change") is None else change(1 + facts["change"])
    if facts.get("unconfirmed"):
        return f"{amount} (unconfirmed)"
    return f"{amount} [{', '.join(ends)}]" if set(ends) - {amount} else amount


def _signed(delta: float, unit: str) -> str:
    return f"{'+' if delta > 0 else ''}{quantity(delta, unit)}"


def total_gain(segment: Json) -> str:
    baseline, best = segment["baseline"], segment["best"]
    if baseline is None or best is None:
        return NOTHING
    if best == baseline:
        return "none yet"
    if segment["change"] is None:
        return _signed(best - baseline, segment["unit"])
    percentage = change(1 + segment["change"])
    if segment["metric"] == "time" and segment["direction"] == "lower" and 0 < best < baseline:
        return f"{percentage} ({baseline / best:,.2f}x as fast)"
    return percentage


def counts(segment: Json) -> str:
    tally = segment["experiments"]
    parts = [f"{number} {_COUNTED[name]}" for name, number in tally.items() if number]
    return f"{sum(tally.values())}: {', '.join(parts)}" if parts else "0"


def outcome(run: Json) -> str:
    if run.get("reverted"):
        return "reverted"
    if run["reason"] == "baseline":
        return "baseline"
    return f"{run['status']} ({run['reason']})" if run["reason"] else str(run["status"])


def hypothesis(run: Json) -> str:
    badge = "" if run["revisits_run"] is None else f"[revisits {run['revisits_run']}] "
    return f"{badge}{run['description']}"


def note(content: object) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def summary(segment: Json) -> list[tuple[str, str]]:
    unit, confidence = segment["unit"], segment["confidence"]
    best_run = "" if segment["best_run"] is None else f" (run {segment['best_run']})"
    return [
        ("Metric", f"{segment['metric']}, {segment['direction']} is better"),
        ("Baseline", value(segment["baseline"], unit)),
        ("Best", value(segment["best"], unit, segment["is_best_derived"]) + best_run),
        ("Total gain", total_gain(segment)),
        ("Experiments", counts(segment)),
        ("Confidence", NOTHING if confidence is None else f"{confidence:,.1f} (advisory)"),
    ]


def cost(facts: Json) -> list[tuple[str, str]]:
    if (usd := facts["cost_usd"]) is None:
        return []
    each = facts["cost_per_keep_usd"]
    return [("Cost", f"{usd:,.2f} USD" + ("" if each is None else f", {each:,.2f} a keep"))]


def run_table(runs: Sequence[Json], segment: Json) -> list[list[str]]:
    """The heading, then a row for each run."""
    unit = segment["unit"]
    return [
        ["Run", "Status", segment["metric"], "Change", "Description"],
        *(
            [
                str(run["run"]),
                outcome(run),
                value(run["metric"], unit, run["is_derived"]),
                measured_change(run, unit),
                hypothesis(run),
            ]
            for run in runs
        ),
    ]


def title(segment: Json) -> str:
    name = f": {segment['objective']}" if segment["objective"] else ""
    return f"Segment {segment['segment'] + 1}{name} ({segment['direction']} is better)"
