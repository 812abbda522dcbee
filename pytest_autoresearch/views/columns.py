"""Aligned columns for a terminal. Importing tabulate would not fit into the time `status` has."""

from collections.abc import Collection, Sequence

from pytest_autoresearch.text import one_line


def columns(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """One line a row. The last column is never padded, so free text of any width belongs there."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    for index in range(len(cells[0]) - 1 if cells else 0):
        width = max(len(row[index]) for row in cells)
        align = str.rjust if index in right else str.ljust
        for row in cells:
            row[index] = align(row[index], width)
    return ["  ".join(row).rstrip() for row in cells]
