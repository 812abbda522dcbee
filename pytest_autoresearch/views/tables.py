"""Tables of users' text, for a terminal and in Markdown. `right` are the columns of figures."""

from collections.abc import Collection, Sequence

from pytest_autoresearch.text import markdown, one_line

Rows = Sequence[Sequence[str]]


def columns(rows: Rows, right: Collection[int] = ()) -> list[str]:
    """One line a row. Free text of any width belongs in the last column, which is not padded."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    for index, column in enumerate(zip(*cells, strict=True)):
        width, align = max(map(len, column)), str.rjust if index in right else str.ljust
        for row in cells:
            row[index] = align(row[index], width)
    return ["  ".join(row).rstrip() for row in cells]


def markdown_table(rows: Rows, right: Collection[int] = ()) -> list[str]:
    """The first row is the heading."""
    heading, *body = ([markdown(cell) for cell in row] for row in rows)
    rule = ["--:" if index in right else "---" for index in range(len(heading))]
    return [f"| {' | '.join(cells)} |" for cells in (heading, rule, *body)]
