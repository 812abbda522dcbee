"""What `pytest --autoresearch` prints: a table, what to know or act on, and last the verdict."""

import math
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_autoresearch.journal.records import Comparison, Judged, Profile, Refused, RunRecord
from pytest_autoresearch.journal.session import STALE_NUDGE
from pytest_autoresearch.model.checks import Check, Outcome
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.verdict import Change, Row
from pytest_autoresearch.text import change, one_line, printable, short
from pytest_autoresearch.views import causes, checked, phrases
from pytest_autoresearch.views.tables import columns

MOST_ROWS = 20
_OUTPUT_LINES = 15
_COLOURS = {"keep": 32, "pass": 32, "measured": 1, "discard": 33, "undecided": 33}
_UNBREAKABLE = "\0"
# The table and the verdict's line say all that the message does.
_SELF_EVIDENT = (Reason.IMPROVED, Reason.NEUTRAL, Reason.WORSE)


@dataclass(frozen=True)
class Context:
    metric: str
    unit: str
    notes: Sequence[str]
    dry_run: bool = False
    # Runs since the last keep, were this one not kept.
    stale: int = 0
    # pytest itself has printed the failure.
    is_output_shown: bool = False
    # The candidate's value as it was measured, which the log has on the session's scale.
    score: float | None = None
    # The baseline's notes, which need no repeating.
    known: Sequence[str] = ()


def show(record: Judged, context: Context) -> None:
    *lines, last = render(record, context, shutil.get_terminal_size().columns)
    if sys.stdout.isatty():
        last = f"\x1b[1;{_COLOURS.get(record.status, 31)}m{last}\x1b[0m"
    else:
        lines += _metric_lines(record, context)
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join([*lines, last]).encode(encoding, "replace").decode(encoding)
    print(text, flush=True)


def render(record: Judged, context: Context, width: int = 80) -> list[str]:
    width = max(width, 60)
    lines = ["", " autoresearch ".center(width, "=")]
    if table := record.benchmarks:
        lines += [*_table(table, context.unit, width), ""]
    if isinstance(record, Profile):
        spots = (record.functions or [])[:MOST_ROWS]
        lines += [f"{f.own:6.1%} " + one_line(f"{f.name} ({f.file}:{f.line})") for f in spots]
    if isinstance(record, Comparison):
        lines += causes.as_lines(record.why or [], context.unit)
    # Indented, so that no line of a command's output can pass for one of ours.
    output = (
        [] if context.is_output_shown else printable(record.output).splitlines()[-_OUTPUT_LINES:]
    )
    lines += [f"  | {line}" for line in output]
    notes = [*explanation(record, context.dry_run, context.known), *context.notes]
    if record.status != Status.KEEP and context.stale >= STALE_NUDGE:
        notes.append(
            f"{context.stale} runs in a row kept nothing. `autoresearch brief` lists them."
        )
    for note in notes:
        lines += _wrap(note, width)
    return [*lines, verdict_line(record, context.dry_run)]


def explanation(record: Judged, dry_run: bool, known: Sequence[str] = ()) -> list[str]:
    """Why it ended so. An experiment that is in the log leaves the rest to `show`."""
    checks, has_stood = record.checks, record.status in (Status.KEEP, Status.PASS)
    if record.reason == Reason.BASELINE:
        return [record.message, *record.notes]
    summary = [checked.in_brief(checks)] if has_stood else []
    if dry_run or not isinstance(record, RunRecord):
        summed_up = [
            each.evidence
            for each in checks
            if has_stood and each.outcome == Outcome.PASSED
            if each.check == Check.OTHER_INPUTS or each.unreached
        ]
        notes = [note for note in record.notes if note not in summed_up]
        return list(filter(None, [record.message, *notes, *summary]))
    evidence = [each.evidence for each in checks if each.evidence]
    why = [each for each in evidence if each in record.message] or [record.message]
    why = [] if record.reason in _SELF_EVIDENT else why
    news = [note for note in record.notes if note not in (*evidence, *known)]
    # These say what the figures are of.
    telling = [Check.DEPENDENCIES] if has_stood else [Check.DEPENDENCIES, Check.MOVED_COSTS]
    why += [c.evidence for c in checks if c.check in telling and c.outcome == Outcome.PASSED]
    return list(filter(None, [*why, *summary, *news, f"More: `autoresearch show {record.run}`"]))


def _wrap(note: str, width: int) -> list[str]:
    """Commands in backticks stay whole, to be copied."""
    held = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", _UNBREAKABLE), one_line(note))
    lines = textwrap.wrap(
        held, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line.replace(_UNBREAKABLE, " ") for line in lines]


def change_of(row: Change) -> tuple[str, str]:
    """The change and its interval: as percentages, or in the unit where there is no ratio."""
    if row.ratio is not None:
        return change(row.ratio), ", ".join(map(change, row.interval or ()))
    if row.delta is not None:
        return f"{row.delta:+.4g}", ", ".join(f"{end:+.3g}" for end in row.delta_interval or ())
    return "", ""


def most_changed_first(table: Mapping[str, Row]) -> list[str]:
    def surest_change(name: str) -> tuple[float, float]:
        row = table[name]
        ends = [math.log(max(end, 1e-9)) for end in row.interval or (row.ratio or 1,)]
        return max(min(ends), -max(ends), 0), abs(sum(ends)) or abs(row.delta or 0)

    return sorted(table, key=surest_change, reverse=True)


def _table(table: Mapping[str, Row], unit: str, width: int) -> list[str]:
    names = list(table) if len(table) <= MOST_ROWS else most_changed_first(table)[:MOST_ROWS]
    compared = any(row.base is not None for row in table.values())
    headers = ["base", "candidate", "change", "99% interval"] if compared else ["value"]
    figures = [
        [phrases.value(row.base, unit), phrases.value(row.candidate, unit), *change_of(row)]
        if compared
        else [phrases.value(row.candidate, unit)]
        for row in map(table.__getitem__, names)
    ]
    used = sum(
        max(len(header), *map(len, column)) + 2
        for header, column in zip(headers, zip(*figures, strict=True), strict=True)
    )
    labels = _labels(table, names, max(width - used, 12))
    rows = [[label, *row] for label, row in zip(labels, figures, strict=True)]
    heading = ["benchmark", *headers]
    rule = ["-" * max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = columns([heading, rule, *rows], right=range(1, len(heading)))
    hidden = len(table) - len(names)
    which = "that changed less" if compared else "besides"
    rest = [f"... and {hidden} {which}; --autoresearch-json has them all"] if hidden else []
    return lines + rest


def _labels(table: Mapping[str, Row], names: Sequence[str], width: int) -> list[str]:
    bare = [name.partition("::")[2] or name for name in names]
    unique = len(set(bare)) == len(bare)
    labels = [
        one_line(label) + (" (guard)" if table[name].role else "")
        for name, label in zip(names, bare if unique else names, strict=True)
    ]
    # Cases of one test differ at the end, or else are told apart by a checksum.
    head = width // 3
    cut = [s if len(s) <= width else f"{s[:head]}…{s[head + 1 - width :]}" for s in labels]
    return cut if len(set(cut)) == len(set(labels)) else [short(s, max(width, 34)) for s in labels]


def _metric_lines(record: Judged, context: Context) -> list[str]:
    if not record.pairs:
        return []
    ratio = record.ratio or (1 if record.delta is None else None)
    values = {context.metric: context.score, **record.metrics, "ratio": ratio}
    if context.metric == "ratio":
        values["ratio"] = context.score
    return [
        f"METRIC {re.sub(r'[^A-Za-z0-9_.µ]', '_', name) or '_'}={value:.12g}"
        for name, value in values.items()
        if value is not None
    ]


def verdict_line(record: Judged, dry_run: bool) -> str:
    reason = record.reason
    if isinstance(record, Comparison) and not reason:
        reason = "same commit" if record.same_commit else "open" if record.open else None
    deciding = record.benchmarks.get(record.decided_by or "")
    moved, interval = change_of(deciding or record)
    unsure = " unconfirmed" if record.unconfirmed else ""
    measured = f" {moved}" + (f" [{interval}]" if interval else unsure) if moved else ""
    if deciding and record.decided_by:
        measured += f" in {one_line(short(record.decided_by.rpartition('/')[2], 80))}"
    done = "dry run, tree untouched" if dry_run else _what_was_done(record)
    if reason == Reason.BASELINE:
        return f"baseline{measured and f' ({measured.strip()} since the last keep)'}; {done}"
    return f"{record.status}{f' ({reason})' if reason else ''}{measured}; {done}"


def _what_was_done(record: Judged) -> str:
    match record:
        case Refused(unfinished=True):
            return "candidate saved; run again to finish the step"
        case RunRecord(reason=Reason.BASELINE):
            return f"recorded {record.commit}; now edit and run again"
        case RunRecord(status=Status.KEEP):
            return f"committed; undo: git revert {record.commit}"
        case RunRecord():
            return f"reverted; undo: autoresearch restore {record.run}"
    return "tree untouched"
