"""What `pytest --autoresearch` prints: a table, notes, METRIC lines, and last the verdict."""

import math
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TextIO

from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import STALE_NUDGE
from pytest_autoresearch.text import change, one_line, printable, quantity

MOST_ROWS = 20
_OUTPUT_LINES = 15
_COLOURS = {"keep": 32, "pass": 32, "measured": 1, "discard": 33}
_UNBREAKABLE = "\0"


@dataclass(frozen=True)
class Context:
    metric: str
    unit: str
    notes: Sequence[str]
    dry_run: bool
    # Runs since the last keep, were this one not kept.
    stale: int = 0


class ProgressLine:
    """One line that rewrites itself, on a terminal only."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream if stream.isatty() else None

    def show(self, phase: str) -> None:
        self._write(one_line(f"autoresearch: {phase}", shutil.get_terminal_size().columns - 1))

    def clear(self) -> None:
        self._write("")

    def _write(self, line: str) -> None:
        if self._stream:
            print(f"\r\x1b[K{line}", end="", file=self._stream, flush=True)


def show(entry: Entry, context: Context) -> None:
    *lines, last = render(entry, context, shutil.get_terminal_size().columns)
    if sys.stdout.isatty():
        last = f"\x1b[1;{_COLOURS.get(entry['status'], 31)}m{last}\x1b[0m"
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join([*lines, last]).encode(encoding, "replace").decode(encoding)
    print(text, flush=True)


def render(entry: Entry, context: Context, width: int = 80) -> list[str]:
    width = max(width, 60)
    lines = ["", " autoresearch ".center(width, "=")]
    if table := entry.get("benchmarks"):
        lines += [*_table(table, context.unit, width), ""]
    lines += [
        f"{f['self']:6.1%} " + one_line(f"{f['name']} ({f['file']}:{f['line']})")
        for f in entry.get("functions", ())[:MOST_ROWS]
    ]
    # Indented, so that no line of a command's output can pass for one of ours.
    output = printable(entry.get("output", "")).splitlines()[-_OUTPUT_LINES:]
    lines += [f"  | {line}" for line in output]
    notes = [entry["message"], *context.notes]
    if entry["status"] != "keep" and context.stale >= STALE_NUDGE:
        notes.append(
            f"{context.stale} runs in a row kept nothing. Try a structurally different direction; "
            "`autoresearch brief` lists those already tried."
        )
    for note in notes:
        lines += _wrap(note, width)
    return [*lines, *_metric_lines(entry, context), verdict_line(entry, context.dry_run)]


def _wrap(note: str, width: int) -> list[str]:
    """Commands in backticks stay whole, to be copied."""
    held = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", _UNBREAKABLE), one_line(note))
    lines = textwrap.wrap(
        held, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line.replace(_UNBREAKABLE, " ") for line in lines]


def change_of(row: Mapping[str, object]) -> tuple[str, str]:
    """The change and its interval: as percentages, or in the unit where there is no ratio."""
    ratio, interval = row.get("ratio"), row.get("interval")
    if isinstance(ratio, int | float):
        ends = map(change, interval) if isinstance(interval, list) else ()
        return change(ratio), ", ".join(ends)
    delta, interval = row.get("delta"), row.get("delta_interval")
    if isinstance(delta, int | float):
        ends = map("{:+.3g}".format, interval) if isinstance(interval, list) else ()
        return f"{delta:+.4g}", ", ".join(ends)
    return "", ""


def most_changed_first(table: Mapping[str, Entry]) -> list[str]:
    def surest_change(name: str) -> tuple[float, float]:
        row = table[name]
        ends = [math.log(max(end, 1e-9)) for end in row.get("interval") or (row.get("ratio") or 1,)]
        return max(min(ends), -max(ends), 0), abs(sum(ends)) or abs(row.get("delta") or 0)

    return sorted(table, key=surest_change, reverse=True)


def _table(table: Mapping[str, Entry], unit: str, width: int) -> list[str]:
    from tabulate import tabulate  # Slow to import, and a refusal has no table.

    names = list(table) if len(table) <= MOST_ROWS else most_changed_first(table)[:MOST_ROWS]
    compared = any(row["base"] is not None for row in table.values())
    headers = ["base", "candidate", "change", "99% interval"] if compared else ["value"]
    figures = [
        [quantity(row["base"], unit), quantity(row["candidate"], unit), *change_of(row)]
        if compared
        else [quantity(row["candidate"], unit)]
        for row in map(table.__getitem__, names)
    ]
    used = sum(
        max(len(header) + 2, *map(len, column)) + 2
        for header, column in zip(headers, zip(*figures, strict=True), strict=True)
    )
    labels = _labels(table, names, max(width - used, 12))
    rows = [[label, *row] for label, row in zip(labels, figures, strict=True)]
    align = ["left", *["right"] * len(headers)]
    lines = tabulate(rows, ["benchmark", *headers], disable_numparse=True, colalign=align)
    hidden = len(table) - len(names)
    which = "that changed less" if compared else "besides"
    rest = [f"... and {hidden} {which}; --autoresearch-json has them all"] if hidden else []
    return lines.splitlines() + rest


def _labels(table: Mapping[str, Entry], names: Sequence[str], width: int) -> list[str]:
    short = [name.partition("::")[2] or name for name in names]
    unique = len(set(short)) == len(short)
    labels = [
        one_line(label) + (" (guard)" if table[name].get("role") else "")
        for name, label in zip(names, short if unique else names, strict=True)
    ]
    # Cases of one test differ at the end.
    head = width // 3
    return [s if len(s) <= width else f"{s[:head]}…{s[head + 1 - width :]}" for s in labels]


def _metric_lines(entry: Entry, context: Context) -> list[str]:
    if not entry.get("pairs"):
        return []
    ratio = entry.get("ratio") or (None if "delta" in entry else 1)
    values = {context.metric: entry["metric"], **entry["metrics"], "ratio": ratio}
    if context.metric == "ratio":
        values["ratio"] = entry["metric"]
    return [
        f"METRIC {re.sub(r'[^A-Za-z0-9_.µ]', '_', name) or '_'}={value:.12g}"
        for name, value in values.items()
        if value is not None
    ]


def verdict_line(entry: Entry, dry_run: bool) -> str:
    status, reason = entry["status"], entry.get("reason") or "open" * entry.get("open", 0)
    moved, interval = change_of(entry)
    measured = f" {moved}" + (f" [{interval}]" if interval else " unconfirmed") if moved else ""
    is_experiment = "run" in entry and reason != "baseline"
    if dry_run:
        done = "dry run, tree untouched"
    elif entry.get("unfinished"):
        done = "candidate saved; run again to finish the step"
    elif not is_experiment:
        done = (
            f"recorded {entry['commit']}; now edit and run again"
            if "run" in entry
            else "tree untouched"
        )
    elif status == "keep":
        done = f"committed; undo: git revert {entry['commit']}"
    else:
        done = f"reverted; undo: autoresearch restore {entry['run']}"
    return f"{status}{f' ({reason})' if reason else ''}{measured}; {done}"
