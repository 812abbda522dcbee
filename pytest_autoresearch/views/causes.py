"""The functions behind a change, for a terminal and in Markdown."""

from collections.abc import Sequence
from itertools import groupby

from pytest_autoresearch.model.profile import Cause
from pytest_autoresearch.text import one_line, quantity, short
from pytest_autoresearch.views.tables import columns, markdown_table

_HEADING = ("Change", "Base", "Candidate", "Function")


def _cells(cause: Cause, unit: str) -> tuple[str, ...]:
    change = cause.candidate - cause.base
    place = f"{cause.file}:{cause.line} {cause.name}" if cause.file else cause.name
    figures = (_rough(figure, unit) for figure in (cause.base, cause.candidate))
    within = f", mostly in {cause.within}" if cause.within else ""
    return ("+" if change > 0 else "") + _rough(change, unit), *figures, short(place, 120) + within


def _rough(value: float, unit: str) -> str:
    return quantity(float(f"{value:.3g}"), unit) if value else "0"


def as_lines(causes: Sequence[Cause], unit: str) -> list[str]:
    """A table for each benchmark, with an empty line after it."""
    lines = []
    for benchmark, own in groupby(causes, lambda cause: cause.benchmark):
        table = columns([_HEADING, *(_cells(cause, unit) for cause in own)], right=(0, 1, 2))
        lines += [f"Why, estimated for one call of {one_line(short(benchmark, 120))}:"]
        lines += [*(f"  {line}" for line in table), ""]
    return lines


def as_markdown(causes: Sequence[Cause], unit: str) -> str:
    rows = [(*_cells(cause, unit), short(cause.benchmark, 120)) for cause in causes]
    table = "\n".join(markdown_table([(*_HEADING, "Benchmark"), *rows], right=(0, 1, 2)))
    return f"Why, estimated for one call:\n\n{table}\n\n" if rows else ""
