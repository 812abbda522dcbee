"""Compare two answers in one pass, and tell what the base itself does not repeat."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pytest_autoresearch.model.answers import SKIPPED, Answer, Node, Value
from pytest_autoresearch.stats import floats

_WIDTH, _CONTEXT = 60, 20
_KEY_DEPTH = 4
_MANY = 1_000
_SEPARATOR = re.compile(r"""([\s/\\,;=()\[\]{}<>"']+)""")
_MISSING = Node("missing")

# The base's value, the candidate's, and then theirs in each further pair.
_Values = Sequence[Value]


class _Path(NamedTuple):
    """Put into words only when it is shown."""

    parent: "_Path | None"
    form: str
    step: Value = None

    def __str__(self) -> str:
        paths: list[_Path] = [self]
        while paths[-1].parent:
            paths.append(paths[-1].parent)
        if self.form == "len":
            return f"len({self.parent})"
        steps = (p.form.format(p.step if p.form == ".{}" else _shown(p.step)) for p in paths[::-1])
        text = "".join(steps).removeprefix(".")
        return text if len(text) <= 2 * _WIDTH else f"{text[:_WIDTH]}...{text[-_WIDTH:]}"


@dataclass
class Difference:
    """The first of those that are alike in `is_private` and `repeats`."""

    # Such as `result[3].kind: 'Literal' != 'Name'`, with the base's value first.
    text: str
    path: str
    # It lies in the private state of an object that shows nothing else.
    is_private: bool
    # In how many further pairs the candidate differed there again.
    repeats: int
    # What would allow them all. Infinite, unless all are between floats.
    tolerance: float = 0.0


@dataclass
class Comparison:
    differences: list[Difference] = field(default_factory=list)
    # By the name of a root, its first value that could not be compared, and why.
    unread: dict[str, str] = field(default_factory=dict)
    # Of the differences that the base shows too: the first one's path, their number, and the
    # most further pairs that it took to show one.
    unstable: str = ""
    unstable_count: int = 0
    pairs_to_vary: int = 0
    # By class and name, what the base stores and the candidate works out when it is read.
    newly_computed: set[str] = field(default_factory=set)


def compare(
    base: Answer,
    candidate: Answer,
    tolerance: float,
    further_pairs: Iterable[tuple[Answer, Answer]] = (),
    numbers_by_value: bool = False,
) -> Comparison:
    """An attribute that only the candidate has is no difference."""
    answers = [base, candidate, *chain.from_iterable(further_pairs)]
    return _Comparer(answers, tolerance, numbers_by_value).run()


class _Comparer:
    """Goes through all the answers in step."""

    def __init__(self, answers: list[Answer], tolerance: float, numbers_by_value: bool) -> None:
        self._answers, self._tolerance = answers, tolerance
        self._numbers = {bool, int, float} if numbers_by_value else set()
        self._found = Comparison()
        self._differences: dict[tuple[bool, int], Difference] = {}
        self._visited: set[tuple[Node, Node]] = set()
        self._queue: deque[tuple[_Path, list[Node]]] = deque()
        self._private: list[tuple[str, _Path, _Values]] = []
        self._fingerprints: dict[tuple[Node, int], int] = {}
        self._root, self._is_private = "", False

    def run(self) -> Comparison:
        tops = [answer.nodes[0] for answer in self._answers]
        for name in tops[0].attributes:
            self._search(name, _Path(None, ".{}", name), [_attribute(top, name) for top in tops])
        self._is_private = True
        for root, path, values in self._private:  # It grows meanwhile.
            self._search(root, path, values)
        self._found.differences = list(self._differences.values())
        return self._found

    def _search(self, root: str, path: _Path, values: _Values) -> None:
        self._root = root
        self._match(path, values)
        while self._queue:
            self._match_parts(*self._queue.popleft())

    def _match(self, path: _Path, values: _Values, neighbours: int = 1) -> None:
        base, candidate = values[:2]
        if base is SKIPPED or candidate is SKIPPED:
            return
        if unknown := next(filter(_is_unknown, (base, candidate)), None):
            self._note_unread(path, unknown)
        elif not self._is_same(base, candidate, neighbours):
            self._differ(path, values, neighbours)
        elif type(base) is Node and (base, candidate) not in self._visited:
            self._visited.add((base, candidate))
            self._queue.append((path, [_as_node(each, base.kind) for each in values]))

    def _is_same(self, base: Value, other: Value, neighbours: int) -> bool:
        """Of nodes, only the kind."""
        if type(base) is not type(other):
            return other is SKIPPED or (
                {type(base), type(other)} <= self._numbers and base == other
            )
        if type(base) is Node:
            return bool(base.kind == other.kind)
        if type(base) is not float or base == other:
            return bool(base == other)
        return (
            math.isclose(base, other, rel_tol=self._tolerance)
            or floats.tolerance_needed(base, other, self._typical, neighbours) <= self._tolerance
        )

    @cached_property
    def _typical(self) -> float:
        sample: list[Value] = []
        for node in self._answers[0].nodes:
            stride = len(node.items) // _MANY + 1
            sample += (node.value, *node.attributes.values(), *node.items[::stride])
        return floats.typical_size(each for each in sample if type(each) is float)

    def _note_unread(self, path: _Path, node: Node) -> None:
        if self._root not in self._found.unread:
            self._found.unread[self._root] = f"{path}: {node.unread}"

    def _differ(self, path: _Path, values: _Values, neighbours: int) -> None:
        base, candidate, *further = values
        if unknown := next(filter(_is_unknown, further), None):
            return self._note_unread(path, unknown)
        agree = [self._is_same(base, each, neighbours) for each in further]
        if not all(agree[::2]) and (pieces := _in_pieces(values)):
            # What surrounds a time or an id is still compared.
            return self._match_items(_Path(path, pieces[0].kind), pieces)
        found = self._record(path, agree, lambda: _described(path, base, candidate))
        if found and type(base) is type(candidate) is float:
            needed = floats.tolerance_needed(base, candidate, self._typical, neighbours)
            found.tolerance = max(found.tolerance, needed)
        elif found:
            found.tolerance = math.inf
        return None

    def _record(
        self, path: _Path, agree: list[bool], describe: Callable[[], str]
    ) -> Difference | None:
        """`agree` says whether each further answer is as the base's first."""
        found = self._found
        if not all(agree[::2]):
            found.unstable = found.unstable or str(path)
            found.unstable_count += 1
            found.pairs_to_vary = max(found.pairs_to_vary, agree[::2].index(False) + 1)
            return None
        if (kind := (self._is_private, agree.count(False))) not in self._differences:
            self._differences[kind] = Difference(describe(), str(path), *kind)
        return self._differences[kind]

    def _match_parts(self, path: _Path, nodes: list[Node]) -> None:
        base, candidate = nodes[:2]
        if base.unread or candidate.unread:
            self._note_unread(path, base if base.unread else candidate)
        elif base.value is not None or candidate.value is not None:
            self._match(path, [_or_absent(node.value, node) for node in nodes])
        for name in base.attributes:
            values = [_attribute(node, name) for node in nodes]
            if not _is_plainly_same(*values[:2]):
                self._match(_Path(path, ".{}", name), values)
        if candidate.computed != base.computed:
            names = (base.attributes.keys() - base.computed).intersection(candidate.computed)
            self._found.newly_computed.update(f"{candidate.kind}.{name}" for name in names)
        for name in base.private:
            values = [node.private.get(name, _absent(node)) for node in nodes]
            self._private.append((self._root, _Path(path, ".{}", name), values))
        if base.keys is None:
            self._match_items(path, nodes)
        else:
            self._match_entries(path, nodes)

    def _match_lengths(self, path: _Path, nodes: list[Node]) -> None:
        if nodes[0].length not in (None, nodes[1].length):
            self._match(_Path(path, "len"), [_or_absent(node.length, node) for node in nodes])

    def _match_items(self, path: _Path, nodes: list[Node]) -> None:
        self._match_lengths(path, nodes)
        expected, found = nodes[0].items, nodes[1].items
        if type(expected) is type(found) is memoryview and expected.obj == found.obj:
            return
        form = "[{}]"
        if type(shape := nodes[0].attributes.get("shape")) is Node and shape.length != 1:
            form = "[:, {}]" if "columns" in nodes[0].attributes else ".flat[{}]"
        is_close, tolerance = math.isclose, self._tolerance
        again, differing = nodes[2].items if len(nodes) > 2 else (), 0
        for index, (one, other) in enumerate(zip(expected, found, strict=False)):
            kind = type(one)
            # Sides that answered alike share their nodes, which may still be unread.
            if (kind is type(other) is not Node) and (
                one == other or (kind is float and is_close(one, other, rel_tol=tolerance))
            ):
                continue
            # Two short cuts for a long run of random numbers.
            differing += kind is float or kind is int
            if differing > _MANY and len(nodes) == 2:
                break
            repeat = again[index] if differing > _MANY and index < len(again) else None
            varies = type(repeat) is kind in (float, int) and repeat != one
            if varies and self._found.unstable and not self._is_same(one, repeat, len(expected)):
                self._found.unstable_count += 1
                continue
            values = [_at(node.items, index, node) for node in nodes]
            self._match(_Path(path, form, index), values, len(expected))
        if len(found) < len(expected):
            # The length alone would be left out where the base's varies.
            values = [_at(node.items, len(found), node) for node in nodes]
            self._match(_Path(path, form, len(found)), values)

    def _match_entries(self, path: _Path, nodes: list[Node]) -> None:
        self._match_lengths(path, nodes)
        base, candidate = nodes[:2]
        keys = base.keys or []
        pairs = (chain(keys, base.items), chain(candidate.keys or [], candidate.items))
        if keys == candidate.keys and all(map(_is_plainly_same, *pairs)):
            return
        places = [self._places(base, node) for node in nodes]
        for index, key in enumerate(keys):
            at = [each[index] for each in places]
            found = [
                _at(node.keys or [], place, node) for node, place in zip(nodes, at, strict=True)
            ]
            if not _is_plainly_same(key, found[1]):
                form = ".keys()[{}]" if base.items else "{{{}}}"
                self._match(_Path(path, form, index if base.items else key), found)
            if base.items:
                values = [
                    _at(node.items, place, node) for node, place in zip(nodes, at, strict=True)
                ]
                if not _is_plainly_same(*values[:2]):
                    self._match(_Path(path, "[{}]", key), values, len(keys))
        if base.items and not candidate.unread and (swap := _first_swap(places[1])):
            first, second = (_excerpt(_shown(keys[index]), 0) for index in swap)
            text = f"{path} has its keys in another order: {first} no longer comes before {second}"
            agree = [not _first_swap(each) for each in places[2:]]
            if order := self._record(_Path(path, " (its order)"), agree, lambda: text):
                order.tolerance = math.inf

    def _places(self, base: Node, other: Node) -> Sequence[int | None]:
        """Where each of the base's keys stands in the other. Unmatched ones pair up in order."""
        keys, others = base.keys or [], other.keys or []
        if keys == others:
            return range(len(keys))
        by_print: dict[Hashable, deque[int]] = defaultdict(deque)
        for place, key in enumerate(others):
            by_print[self._fingerprint(key, _KEY_DEPTH)].append(place)
        alike = (by_print.get(self._fingerprint(key, _KEY_DEPTH)) for key in keys)
        places = [found.popleft() if found else None for found in alike]
        is_cut = base.unread or other.unread
        rest = iter([] if is_cut else sorted(chain.from_iterable(by_print.values())))
        return [next(rest, None) if place is None else place for place in places]

    def _fingerprint(self, key: Value, depth: int) -> Hashable:
        if type(key) is float:
            return f"{key:.9g}"  # Without the digits that rounding can move.
        if type(key) is not Node:
            return (hex(key),) if type(key) is int else key  # -1 has the hash of -2.
        if depth and (key, depth) not in self._fingerprints:
            named = (_attribute(key, name) for name in self._names[key.kind])
            ordered = [self._fingerprint(v, depth - 1) for v in (key.value, *named, *key.items)]
            members = frozenset(self._fingerprint(v, depth - 1) for v in key.keys or ())
            self._fingerprints[key, depth] = hash((key.kind, *ordered, members))
        return self._fingerprints[key, depth] if depth else key.kind

    @cached_property
    def _names(self) -> dict[str, dict[str, Any]]:
        """By kind, the attributes that it has on the base."""
        names: dict[str, dict[str, Any]] = defaultdict(dict)
        for node in self._answers[0].nodes:
            names[node.kind] |= node.attributes
        return names


def _is_plainly_same(one: Value, other: Value) -> bool:
    return type(one) is type(other) and type(one) is not Node and one == other


def _is_unknown(value: Value) -> bool:
    return type(value) is Node and bool(value.unread) and not value.kind


def _as_node(value: Value, kind: str) -> Node:
    if type(value) is Node and (value.kind == kind or _is_unknown(value)):
        return value
    return _MISSING


def _absent(owner: Node) -> Node:
    return Node(unread=owner.unread) if owner.unread else _MISSING


def _or_absent(value: Value, owner: Node) -> Value:
    return _absent(owner) if value is None else value


def _at(values: _Values, place: int | None, owner: Node) -> Value:
    return _absent(owner) if place is None or place >= len(values) else values[place]


def _attribute(node: Node, name: str) -> Value:
    if name in node.attributes:
        return node.attributes[name]
    return node.fallbacks.get(name, _absent(node))


def _first_swap(places: Sequence[int | None]) -> tuple[int, int] | None:
    known = ((index, place) for index, place in enumerate(places) if place is not None)
    return next(((a[0], b[0]) for a, b in pairwise(known) if a[1] > b[1]), None)


def _in_pieces(values: _Values) -> list[Node] | None:
    """Texts as lists of lines, or else of words and what stands between them."""
    if type(values[0]) not in (str, bytes) or type(values[0]) is not type(values[1]):
        return None
    texts = [v.decode("latin-1") if type(v) is bytes else v for v in values]
    has_lines = "\n" in texts[0]
    later = (text for text in texts[2::2] if type(text) is str and text != texts[0])
    if has_lines and any(text.startswith(texts[0]) for text in later):
        return None  # A log, which begins with whatever ran in that copy before.
    if not (has_lines or _SEPARATOR.search(texts[0])) or _SEPARATOR.fullmatch(texts[0]):
        return None

    def pieces(text: Value) -> Node:
        if type(text) is not str:
            return _MISSING
        items = text.split("\n") if has_lines else list(filter(None, _SEPARATOR.split(text)))
        return Node(".lines" if has_lines else ".words", length=len(items), items=items)

    return list(map(pieces, texts))


def _described(path: _Path, base: Value, candidate: Value) -> str:
    if type(base) is type(candidate) is str and "\n" in base and "\n" in candidate:
        lines = enumerate(zip(base.split("\n"), candidate.split("\n"), strict=False))
        for number, (one, other) in lines:
            if one != other:
                return _described(_Path(path, ".lines[{}]", number), one, other)
    expected, found = _shown(base), _shown(candidate)
    start = 0
    if max(len(expected), len(found)) > _WIDTH:
        unequal = (n for n, (a, b) in enumerate(zip(expected, found, strict=False)) if a != b)
        start = max(0, next(unequal, min(len(expected), len(found))) - _CONTEXT)
    return f"{path}: {_excerpt(expected, start)} != {_excerpt(found, start)}"


def _shown(value: Value, depth: int = 1) -> str:
    if type(value) is int and value.bit_length() > 600:
        return hex(value)  # Python refuses to write very long integers in decimal.
    if type(value) is not Node:
        return repr(value)
    parts: Iterator[str] = chain(
        [_shown(value.value)] if value.value is not None else [],
        (f"{name}={_shown(held, 0)}" for name, held in value.attributes.items()),
        (_shown(item, 0) for item in value.items[:3]),
    )
    inside = ", ".join(parts) + ", ..." * (len(value.items) > 3) if depth else ""
    return f"{value.kind}({inside})" if inside else f"<{value.kind}>"


def _excerpt(text: str, start: int) -> str:
    after = "..." if len(text) > start + _WIDTH else ""
    return ("..." if start else "") + text[start : start + _WIDTH] + after
