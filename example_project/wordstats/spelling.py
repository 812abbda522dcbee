"""Suggest the nearest known word."""


def distance(first: str, second: str) -> int:
    """The fewest insertions, deletions and replacements that turn one word into the other."""
    previous = list(range(len(second) + 1))
    for row, left in enumerate(first, 1):
        current = [row]
        for column, right in enumerate(second, 1):
            replace = previous[column - 1] + (left != right)
            current.append(min(replace, previous[column] + 1, current[-1] + 1))
        previous = current
    return previous[-1]


def suggest(word: str, known: list[str], limit: int = 2) -> list[str]:
    """The known words within `limit` edits, nearest first."""
    scored = [(distance(word, other), other) for other in known]
    return [other for edits, other in sorted(scored) if edits <= limit]
