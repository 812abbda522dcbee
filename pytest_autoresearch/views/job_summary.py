"""A comparison as Markdown, for a CI job's summary page."""

from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.text import markdown, quantity
from pytest_autoresearch.views.run_report import change_of, most_changed_first

_CUT = "\nFurther rows were left out for lack of room.\n"


def render(entry: Entry, metric: str, unit: str, room: int) -> str:
    """At most `room` bytes, with the rows that changed most."""
    table = entry.get("benchmarks", {})
    head = (
        f"\n### autoresearch: {markdown(entry['status'])}\n\n"
        f"Against {entry['base'][:7]}: {markdown(entry['message'])}\n\n"
    )
    rows = [
        (name, quantity(row["base"], unit), quantity(row["candidate"], unit), *change_of(row))
        for name in most_changed_first(table)
        for row in [table[name]]
    ]
    rows += [
        (name, "", "", kind, "") for kind in ("new", "removed") for name in entry.get(kind, ())
    ]
    if rows:
        head += (
            f"| Benchmark | Base {markdown(metric)} | Candidate | Change | 99% interval |\n"
            "|---|--:|--:|--:|--:|\n"
        )
    room -= len(head.encode()) + len(_CUT)
    if room < 0:
        return ""
    lines = []
    for row in rows:
        line = f"| {' | '.join(map(markdown, row))} |\n"
        room -= len(line.encode())
        lines.append(line if room >= 0 else _CUT)
        if room < 0:
            break
    return head + "".join(lines)
