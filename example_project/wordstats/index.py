"""Find the documents that contain some words."""

import json

from wordstats.tokens import words


class Index:
    def __init__(self, documents: list[str]) -> None:
        self._postings: dict[str, list[int]] = {}
        for number, document in enumerate(documents):
            for word in dict.fromkeys(words(document)):
                self._postings.setdefault(word, []).append(number)

    def search(self, query: str) -> list[int]:
        """The numbers of the documents that have every word of the query."""
        first, *rest = [self._postings.get(word, []) for word in words(query)] or [[]]
        return [number for number in first if all(number in other for other in rest)]

    def dumps(self) -> str:
        return json.dumps(self._postings, indent=2)

    @classmethod
    def loads(cls, text: str) -> "Index":
        index = cls([])
        index._postings = json.loads(text)
        return index
