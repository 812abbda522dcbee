"""Work that a call leaves in iterators and futures which it stores, wherever that is.

A later call may need such an iterator, or it may never end. So it is weighed in a forked copy, and
done on the clock only in pairs of their own.
"""

import gc
import itertools
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from pytest_autoresearch.worker import unfinished
from pytest_autoresearch.worker.answers.forked import call_in_child
from pytest_autoresearch.worker.protocol import decode, encode

_MOST_SECONDS = 5.0
# Compiled code takes no steps, and what it leaves must still be more than nothing.
_STEPS_FOR_ANY_ITEM = 100
# These only hand out what is there.
_COLLECTIONS: tuple[Any, ...] = ([], (), "", "é", b"", {}, {}.values(), {}.items(), deque())
_WITHOUT_WORK = {itertools.count, itertools.cycle, itertools.repeat, type(iter(set()))} | {
    type(order(each)) for each in _COLLECTIONS for order in (iter, reversed)
}


class StoredWork:
    """Made before the call."""

    def __init__(self) -> None:
        # Holding a generator would put off its clean-up.
        self._older = {
            id(each): weakref.ref(each) if type(each) is GeneratorType else each
            for each in _alive()
        }

    def weigh(self, result: object) -> int | None:
        """Off the clock, after the call: its steps, or None if it finds no end."""
        futures, iterators = self.left(result)
        if not unfinished.await_held(futures):
            return None
        steps: int | None = 0
        if iterators:
            found = call_in_child(lambda: encode(_steps_to_drain(iterators)), _MOST_SECONDS)
            steps = decode(found) if found else None
        return None if steps is None else steps + _STEPS_FOR_ANY_ITEM * bool(futures)

    def left(self, result: object) -> tuple[list[Any], list[Any]]:
        """The futures, and the iterators."""
        if new := self._new():
            del new
            gc.collect()
            new = self._new()
        futures = [each for each in new if unfinished.is_future(type(each))]
        # What another iterator draws on is used only as far as that one goes.
        held = gc.get_referents(*new)
        held += gc.get_referents(*(each for each in held if type(each) is tuple))
        skipped = set(map(id, [*futures, *held, *unfinished.iterators_in(result)]))
        iterators = [each for each in new if id(each) not in skipped and not _has_ended(each)]
        if unfinished.is_stream(type(result)):
            iterators.append(result)
        return list(itertools.filterfalse(unfinished.is_done, futures)), iterators

    def _new(self) -> list[Any]:
        def is_older(each: object) -> bool:
            known = self._older.get(id(each))
            return (known() if type(known) is weakref.ref else known) is each

        return list(itertools.filterfalse(is_older, _alive()))


def _alive() -> list[Any]:
    def may_have_work(kind: type) -> bool:
        is_lazy = unfinished.is_iterator(kind) and kind not in _WITHOUT_WORK
        return is_lazy or unfinished.is_future(kind)

    return list(unfinished.of_kind(may_have_work, gc.get_objects().__iter__))


def _has_ended(iterator: Any) -> bool:
    return type(iterator) is GeneratorType and iterator.gi_frame is None


def finish(futures: list[Any], iterators: list[Any]) -> tuple[bool, bool]:
    """Returns whether there was any item, and whether an iterator was cut."""
    unfinished.await_held(futures)
    last, was_cut = deque[object](maxlen=1), False
    for each in iterators:
        with suppress(Exception):
            source = each if type(each) is AsyncGeneratorType else iter(each)
            was_cut |= unfinished.take(source, last, unfinished.MOST_ITEMS)
    return bool(last), was_cut


def _steps_to_drain(iterators: list[Any]) -> int | None:
    found: list[bool] = []
    steps = steps_of(lambda: found.extend(finish([], iterators)))
    has_items, was_cut = found
    return None if was_cut else steps + _STEPS_FOR_ANY_ITEM * has_items


def steps_of(work: Callable[[], None]) -> int:
    """How many steps of Python it takes."""
    taken = 0

    def step(*_: object) -> Any:
        nonlocal taken
        taken += 1
        return step

    sys.settrace(step)
    try:
        work()
    finally:
        sys.settrace(None)
    return taken
