"""Word counts, spelling suggestions and a search index for plain text."""

from wordstats.counting import most_common
from wordstats.index import Index
from wordstats.spelling import distance, suggest
from wordstats.tokens import words

__all__ = ["Index", "distance", "most_common", "suggest", "words"]
