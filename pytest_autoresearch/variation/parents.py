"""The cases that are worth varying, and which of them comes next."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from random import Random

from pytest_autoresearch.model.cases import Case

Way = frozenset[Hashable]
_LIGHTER = 0.8


@dataclass(eq=False)
class Parent:
    case: Case
    # The steps that it took through the changed code, and how it ended.
    way: Way
    work: float
    promise: float
    is_matched: bool
    children: int = 0


class Parents:
    """Effort goes to the ways that are taken least: they lie next to what nothing has run yet."""

    def __init__(self) -> None:
        self._parents: list[Parent] = []
        self._lightest: dict[Way, float] = {}
        self._taken = Counter[Way]()
        self._steps: set[Hashable] = set()

    def __bool__(self) -> bool:
        return bool(self._parents)

    def offer(self, parent: Parent, is_recorded: bool) -> bool:
        """Whether it took a step that none had."""
        way, is_new = parent.way, not parent.way <= self._steps
        self._steps |= way
        self._taken[way] += 1
        lightest = self._lightest.get(way, float("inf"))
        if is_recorded or parent.work < _LIGHTER * lightest:
            self._lightest[way] = min(lightest, parent.work)
            parent.promise *= 3 if is_new else 1
            self._parents.append(parent)
        return is_new

    def draw(self, random: Random, count: int) -> list[Parent]:
        weights = [
            each.promise / each.work / (self._taken[each.way] + each.children)
            for each in self._parents
        ]
        return random.choices(self._parents, weights, k=count) if weights else []
