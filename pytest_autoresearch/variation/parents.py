"""The cases that are worth varying, and which of them comes next."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from random import Random

from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.variation.edits import at_the_edges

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
    # The variations that come before any random one.
    first: Iterator[Case] = field(default_factory=lambda: iter(()))


class Parents:
    """Effort goes to the ways that are taken least: they lie next to what nothing has run yet."""

    def __init__(self) -> None:
        self._parents: list[Parent] = []
        self._lightest: dict[Way, float] = {}
        self._taken = Counter[Way]()
        self._steps = Counter[Hashable]()

    def __bool__(self) -> bool:
        return bool(self._parents)

    def offer(self, parent: Parent, is_recorded: bool) -> bool:
        """Whether it took a step that none had."""
        way, is_new = parent.way, not parent.way <= self._steps.keys()
        self._steps.update(way)
        self._taken[way] += 1
        lightest = self._lightest.get(way, float("inf"))
        if is_recorded or parent.work < _LIGHTER * lightest:
            self._lightest[way] = min(lightest, parent.work)
            if is_new:
                parent.promise, parent.first = 3 * parent.promise, at_the_edges(parent.case)
            self._parents.append(parent)
        return is_new

    def draw(self, random: Random, count: int) -> list[Parent]:
        # A busy function has many ways, which must not crowd out the one line that few calls run.
        rarest = {way: min(map(self._steps.__getitem__, way)) for way in self._lightest}
        weights = [
            each.promise
            / each.work
            / ((self._taken[each.way] * rarest[each.way]) ** 0.5 + each.children)
            for each in self._parents
        ]
        return random.choices(self._parents, weights, k=count) if weights else []
