"""A session as Markdown, short enough for a pull request."""

from collections.abc import Sequence

from pytest_autoresearch.journal.session import Run, Segment, Session
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import change, count, markdown, short
from pytest_autoresearch.views import phrases
from pytest_autoresearch.views.concerns import lasting_concerns
from pytest_autoresearch.views.facts import cost_facts, run_facts, segment_facts
from pytest_autoresearch.views.overview import SHOWN_WARNINGS
from pytest_autoresearch.views.tables import markdown_table
from pytest_autoresearch.views.totals import totals

# GitHub takes 65,536 characters in a pull request's description.
LISTED_RUNS = 100


def markdown_report(session: Session) -> str:
    blocks = [f"# {markdown(session.segment.name or 'autoresearch session')}"]
    if total := totals(session):
        blocks += _totals(total, session.segment.metric)
    segments = [segment for segment in session.segments if segment.runs]
    for segment in segments:
        if len(segments) > 1:
            blocks.append(f"## {markdown(phrases.title(segment_facts(segment)))}")
        blocks += _segment(segment)
    blocks += [f"{name}: {markdown(text)}." for name, text in phrases.cost(cost_facts(session))]
    if any(run.record.interval or run.record.delta_interval for run in session.runs):
        blocks.append("Each change is against the commit before it, with its 99% interval.")
    warnings = lasting_concerns(session)
    blocks += [f"> **Warning:** {markdown(warning)}" for warning in warnings[:SHOWN_WARNINGS]]
    if len(warnings) > SHOWN_WARNINGS:
        blocks.append(f"> And {len(warnings) - SHOWN_WARNINGS} more: `autoresearch status --json`.")
    return "\n\n".join(blocks) + "\n"


def benchmark_table(benchmarks: Json, unit: str) -> str:
    rows = [
        (
            short(name, 120),
            phrases.value(row["base"], unit),
            phrases.value(row["candidate"], unit, row.get("is_derived", False)),
            phrases.measured_change(row, unit),
        )
        for name, row in list(benchmarks.items())[:LISTED_RUNS]
    ]
    table = _table([("Benchmark", "Before", "After", "Change [99% interval]"), *rows])
    hidden = len(benchmarks) - len(rows)
    return f"{table}\n\nAnd {hidden} more." if hidden else table


def _totals(total: Json, metric: str) -> list[str]:
    amount = f"**{markdown(metric)} {change(total['ratio'])}** " if total["ratio"] else ""
    where = f" Measured on {total['machine']}." if total["machine"] else ""
    commits = f"{markdown(total['base'][:7])} to {markdown(total['candidate'][:7])}"
    without = ", ".join(map(str, total["without"]))
    return [
        f"{amount}from {commits}{without and ', without the reverted run '}{without}",
        benchmark_table(total["benchmarks"], total["unit"]),
        markdown(f"Each change is the product of the paired measurements in between.{where}"),
        *([markdown(f"For each keep. {total['checked']}")] if total["checked"] else []),
    ]


def _segment(segment: Segment) -> list[str]:
    facts = segment_facts(segment)
    blocks = [_table(list(zip(*phrases.summary(facts), strict=True)))]
    if kept := [run for run in segment.runs if run.kept]:
        blocks += ["**Kept**", *_runs(kept, segment)]
    if others := [run for run in segment.runs if not run.kept]:
        opening = f"<details><summary>{count(len(others), 'run')} not kept</summary>"
        blocks += [opening, *_runs(others, segment), "</details>"]
    return [*blocks, *map(markdown, phrases.legend(map(run_facts, segment.runs), facts))]


def _runs(runs: list[Run], segment: Segment) -> list[str]:
    listed = [run_facts(run) for run in runs[-LISTED_RUNS:]]
    table = _table(phrases.run_table(listed, segment_facts(segment)))
    if len(runs) <= LISTED_RUNS:
        return [table]
    return [f"The last {LISTED_RUNS} of {len(runs)}; `autoresearch log` lists them all.", table]


def _table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(markdown_table(rows))
