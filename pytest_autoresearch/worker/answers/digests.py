"""Digest long runs of plain data, a level at a time, with the loops left to C."""

import marshal
import math
import operator
import zlib
from collections.abc import Mapping, Sequence
from itertools import chain, compress, cycle, repeat
from typing import Any

from pytest_autoresearch.worker.answers.nodes import with_aliases

CODES = {type(None): 0, bool: 1, int: 2, float: 3, str: 4, bytes: 5, list: 6, tuple: 7, dict: 8}
DEEPEST = 20
CHARACTERS_PER_ITEM = 50
ITEMS_PER_DICT = 8  # sorting its keys takes as long as digesting so many items
# Unequal weights make the sum depend on the order of the floats.
WEIGHTS = [(position * 0.618034) % 0.5 for position in range(1, 98)]


class NotDigested(Exception):
    """The data is not plain, or the budget is spent."""


class Digester:
    def __init__(self, aliases: Mapping[str, str], budget: int) -> None:
        self.aliases = aliases
        self.budget = budget

    def digest(self, items: Sequence[object]) -> tuple[str, float | None]:
        """A checksum of all but the floats, and a sum of those, to compare with tolerance."""
        checksum = 0
        floats: list[float] = []
        level = list(items)
        self._spend(len(level))
        for _ in range(DEEPEST):
            deeper: list[object] = []
            order, groups = _by_type(level)
            checksum = zlib.crc32(order, checksum)
            for cls, group in groups:
                if cls is float:
                    finite, others = _apart(group)
                    floats += finite
                    checksum = zlib.crc32(others, checksum)
                else:
                    # Later versions of the format record which objects are shared.
                    data = marshal.dumps(self._exact_part(cls, group, deeper), 2)
                    checksum = zlib.crc32(data, checksum)
            if not deeper:
                return f"{checksum:08x}", _weighted_sum(floats) if floats else None
            level = deeper
        raise NotDigested

    def _exact_part(self, cls: type, group: list[Any], deeper: list[object]) -> Any:
        if cls in (type(None), bool, int):
            return group
        lengths = list(map(len, group))
        if cls in (str, bytes):
            self._spend(len(group) + sum(lengths) // CHARACTERS_PER_ITEM)
            if cls is bytes:
                group = [b"\0".join(group).decode("latin-1")]
            return with_aliases("\0".join(group), self.aliases)
        self._spend(sum(lengths))
        if cls is not dict:
            deeper.extend(chain.from_iterable(group))
            return lengths
        self._spend(sum(lengths) + ITEMS_PER_DICT * len(group))
        if set(map(type, chain.from_iterable(group))) not in ({str}, {int}, set()):
            raise NotDigested
        for mapping in group:
            keys = sorted(mapping)
            deeper.extend(keys)
            deeper.extend(map(mapping.__getitem__, keys))
        return lengths

    def _spend(self, count: int) -> None:
        if count > self.budget:
            raise NotDigested
        self.budget -= count


def _by_type(level: list[object]) -> tuple[bytes, list[tuple[type, list[Any]]]]:
    """The order of the types, and the values of each."""
    kinds = list(map(type, level))
    present = set(kinds)
    if not present <= CODES.keys():
        raise NotDigested
    if len(present) == 1:
        return bytes([CODES[kinds[0]]]) * len(level), [(kinds[0], level)]
    groups = [
        (cls, list(compress(level, map(operator.is_, kinds, repeat(cls)))))
        for cls in CODES
        if cls in present
    ]
    return bytes(map(CODES.__getitem__, kinds)), groups


def _apart(floats: list[float]) -> tuple[list[float], bytes]:
    """The finite ones, and where the others stand. One of those would swallow a sum."""
    if math.isfinite(sum(floats)):
        return floats, b""
    others = [(place, each) for place, each in enumerate(floats) if not math.isfinite(each)]
    return list(filter(math.isfinite, floats)), repr(others).encode()


def _weighted_sum(floats: list[float]) -> float:
    # Every term is positive, so nothing cancels and a relative tolerance carries over.
    signed: float = sum(map(operator.mul, floats, cycle(WEIGHTS)))
    return sum(map(abs, floats)) + signed
