"""Flatten values into paths and leaves, within a budget.

Each object is read once, but listed at every path that leads to it, so that sharing an object
and copying it look alike. Besides `type(path)` and `len(path)` there are:

- `unseen(path)`: what is missing at or directly below this path was not looked at;
- `digest(path[a:b])` and `sum(path[a:b])`: plain data that was too long to list;
- `repr(path)`: an object with nothing public;
- `raises(path)`: the exception that a property or an iterator ended in;
- `computed(path)`: a property gave this value;
- `default(leaf)`: a constant of the class, which stands in where an object lacks the attribute;
- `cycle(path)`: how many steps back up the path this object already stands.
"""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice

from pytest_autoresearch.worker.answers.digests import Digester, NotDigested
from pytest_autoresearch.worker.answers.nodes import Node, bounded, float_leaf
from pytest_autoresearch.worker.answers.reader import Reader

MOST_VALUES = 2_000
MOST_DIGESTED = 250_000
MOST_LIMITS = 5
DEEPEST = 100
MOST_PROPERTIES_IN_A_PATH = 4  # a property such as `transposed` makes new objects without end
BATCH = 8
CHUNK = 1_000
TEXT_DELAY = 16  # text is already compared as a whole, so its pieces can wait
LAST = 1 << 62  # sorts after every position
TOO_LARGE = "a large value was compared in part"


@dataclass(slots=True)
class Visit:
    """A value with parts, at one path."""

    node: Node
    path: str
    order: tuple[int, ...]
    parent: "Visit | None"
    lineage: tuple[int, ...]  # the ids of its node and of those above it
    properties: int
    cost: int
    positions: Iterator[int]
    size: int
    listed: int = 0
    whole: bool = True  # nothing in or below it was left out for lack of budget
    digested: bool = False


class Walk:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._leaves: list[tuple[tuple[int, ...], str, str | float]] = []
        self._limits: dict[str, None] = {}
        self._visits: list[Visit] = []
        self._queue: list[tuple[int, int, Visit]] = []
        self._tickets = count()
        self._left = MOST_VALUES

    def start(self, roots: Mapping[str, object]) -> None:
        for position, (name, value) in enumerate(roots.items()):
            self._list(value, name, (position,), None, properties=0, cost=1)

    def advance(self) -> bool:
        """List a few more values. False when none is left, or no budget.

        A part costs its owner's cost times its rank among the parts, and the cheapest goes
        first. So whatever fits is seen whole, and nothing wide or deep starves the rest.
        """
        if not self._queue or self._left <= 0:
            return False
        _, _, visit = heapq.heappop(self._queue)
        node = visit.node
        for position in islice(visit.positions, BATCH):
            visit.listed += 1
            self._left -= 1
            properties = visit.properties
            if position < len(node.attributes):
                name, value = node.attributes[position]
                step = f".{name}"
                if name in node.computed:
                    properties += 1
                    order = (*visit.order, position)
                    self._leaves.append((order, f"computed({visit.path}{step})", ""))
            else:
                index = position - len(node.attributes)
                value = node.items[index]
                key = index if node.keys is None else bounded(repr(node.keys[index]))
                step = node.view + node.step.format(key)
            cost = visit.cost * visit.listed + 1
            self._list(value, visit.path + step, (*visit.order, position), visit, properties, cost)
        if visit.listed < visit.size:
            heapq.heappush(self._queue, (visit.cost * visit.listed, next(self._tickets), visit))
        return True

    def finish(self) -> tuple[dict[str, str | float], list[str]]:
        cut = [visit for visit in self._visits if visit.listed < visit.size]
        for visit in cut:
            self._leaves.append((visit.order, f"unseen({visit.path})", ""))
            above = visit if visit.node.leaf is None else None
            while above is not None and above.whole:
                above.whole, above = False, above.parent
        self._digest_the_rest()
        if any(visit.node.leaf is None and not visit.digested for visit in cut):
            self._limits[TOO_LARGE] = None
        self._leaves.sort(key=lambda leaf: leaf[0])
        values = {path: leaf for _, path, leaf in self._leaves}
        return values, list(self._limits)[:MOST_LIMITS]

    def _list(
        self,
        value: object,
        path: str,
        order: tuple[int, ...],
        parent: Visit | None,
        properties: int,
        cost: int,
    ) -> None:
        node = self.reader.read(value)

        def add(leaf: tuple[tuple[int, ...], str, str | float]) -> None:
            at, name, found = leaf
            self._leaves.append((at, f"default({name})", found) if node.is_default else leaf)

        if node.kind is not None:
            add((order, f"type({path})", node.kind))
        if node.leaf is not None:
            # Where the whole text is hard to read, a differing piece should be found first.
            add(((*order, LAST) if node.is_long_text else order, path, node.leaf))
        if node.length is not None:
            add((order, f"len({path}{node.view})", node.length))
        if node.shown is not None:
            add((order, f"repr({path})", node.shown))
        if node.limit is not None:
            self._limits[node.limit] = None
        if node.raised is not None:
            add((order, f"raises({path})", node.raised))
        elif node.partial or (node.kind is None and node.leaf is None):
            add((order, f"unseen({path})", ""))
        size = len(node.attributes) + len(node.items)
        if size == 0:
            return
        lineage = parent.lineage if parent else ()
        if id(node) in lineage:
            add((order, f"cycle({path})", str(len(lineage) - lineage.index(id(node)))))
            add((order, f"unseen({path})", ""))
        elif len(lineage) >= DEEPEST or properties > MOST_PROPERTIES_IN_A_PATH:
            add((order, f"unseen({path})", ""))
            self._limits["a deeply nested value was compared in part"] = None
        else:
            if node.leaf is not None:
                cost *= TEXT_DELAY
            positions = _by_interest(size, len(node.attributes))
            lineage = (*lineage, id(node))
            visit = Visit(node, path, order, parent, lineage, properties, cost, positions, size)
            self._visits.append(visit)
            heapq.heappush(self._queue, (cost, next(self._tickets), visit))

    def _digest_the_rest(self) -> None:
        """Digest the outermost long containers that were not seen whole."""
        cut = [visit for visit in self._visits if not visit.whole]
        roots = {visit.order[0] for visit in cut}
        digesters = {
            root: Digester(self.reader.aliases, MOST_DIGESTED // len(roots)) for root in roots
        }
        for visit in cut:
            if visit.parent is not None and visit.parent.digested and not visit.node.attributes:
                visit.digested = True
            elif len(visit.node.items) > BATCH:
                self._digest(visit, digesters[visit.order[0]])

    def _digest(self, visit: Visit, digester: Digester) -> None:
        node = visit.node
        chunks = range(0, len(node.items), CHUNK)
        for position in _by_interest(len(chunks), 0):
            start = chunks[position]
            stop = min(start + CHUNK, len(node.items))
            try:
                checksum, total = digester.digest(node.items[start:stop])
                if node.keys is not None:
                    checksum += digester.digest(list(map(repr, node.keys[start:stop])))[0]
            except NotDigested:
                return
            order, path = (*visit.order, LAST, start), f"{visit.path}{node.view}[{start}:{stop}]"
            self._leaves.append((order, f"digest({path})", checksum))
            if total is not None:
                self._leaves.append((order, f"sum({path})", float_leaf(total)))
        visit.digested = True


def _by_interest(size: int, attributes: int) -> Iterator[int]:
    """Every position once: the attributes, the head, the tail, then an ever finer spread."""
    head = min(size, attributes + BATCH)
    tail = max(head, size - BATCH)
    yield from range(head)
    yield from range(tail, size)
    if head < tail:
        yield head
    stride = 1 << (tail - head).bit_length()
    while stride > 1:
        yield from range(head + stride // 2, tail, stride)
        stride //= 2
