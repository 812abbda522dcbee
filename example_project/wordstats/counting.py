"""Count words."""


def most_common(words: list[str], limit: int) -> list[tuple[str, int]]:
    """The most frequent words with their counts; ties in alphabetical order."""
    counts = {word: words.count(word) for word in set(words)}
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ranked[:limit]
