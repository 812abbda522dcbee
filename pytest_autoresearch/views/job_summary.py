"""A comparison as Markdown, for a CI job's summary page."""

from pytest_autoresearch.journal.records import Comparison
from pytest_autoresearch.text import markdown, short
from pytest_autoresearch.views import causes, checked
from pytest_autoresearch.views.phrases import value
from pytest_autoresearch.views.run_report import change_of, most_changed_first
from pytest_autoresearch.views.tables import markdown_table

_CUT = "\nFurther rows were left out for lack of room.\n"


def render(record: Comparison, metric: str, unit: str, room: int) -> str:
    """At most `room` bytes, with the rows that changed most."""
    table = record.benchmarks
    head = (
        f"\n### autoresearch: {markdown(record.status)}\n\n"
        f"Against {record.base[:7]}: {markdown(record.message)}\n\n"
    )
    told = [*record.notes, checked.of_one(record.checks)]
    head += "".join(f"{markdown(note)}\n\n" for note in filter(None, told))
    why = causes.as_markdown(record.why or [], unit)
    head += why if len(why.encode()) < room / 2 else ""
    rows = [
        (name, value(row.base, unit), value(row.candidate, unit), *change_of(row))
        for name in most_changed_first(table)
        for row in [table[name]]
    ]
    rows += [(name, "", "", "new", "") for name in record.new]
    rows += [(name, "", "", "removed", "") for name in record.removed]
    heading = ("Benchmark", f"Base {metric}", "Candidate", "Change", "99% interval")
    cells = [[short(cell, 120) for cell in row] for row in (heading, *rows)]
    table_lines = [f"{line}\n" for line in markdown_table(cells, right=(1, 2, 3, 4))]
    head += "".join(table_lines[:2] if rows else ())
    room -= len(head.encode()) + len(_CUT)
    if room < 0:
        return ""
    lines = []
    for line in table_lines[2:]:
        room -= len(line.encode())
        lines.append(line if room >= 0 else _CUT)
        if room < 0:
            break
    return head + "".join(lines)
