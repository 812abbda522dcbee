"""Work that a call leaves in iterators and futures which it stores, wherever that is.

It cannot be timed: a later call may need such an iterator, or it may never end. So it is weighed
in a forked copy, and the referee holds the two sides' amounts against each other.
"""

import gc
import inspect
import itertools
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from pytest_autoresearch.worker import unfinished
from pytest_autoresearch.worker.answers.forked import call_in_child
from pytest_autoresearch.worker.calls import now
from pytest_autoresearch.worker.protocol import WorkLeft, decode, encode

_MOST_ITEMS = 100_000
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
        self._total = WorkLeft(0, 0.0)

    def weigh(self, result: object) -> WorkLeft:
        """Off the clock, after a call. Returns the sum over all times that it was asked."""
        self._total = self._total.plus(self._weigh(result))
        return self._total

    def _weigh(self, result: object) -> WorkLeft:
        if new := self._new():
            del new
            gc.collect()
            new = self._new()
        began = now()
        futures = [each for each in new if unfinished.is_future(type(each))]
        unfinished.await_held(futures)
        waited = now() - began if futures else 0.0
        # What another iterator draws on is used only as far as that one goes.
        held = gc.get_referents(*new)
        held += gc.get_referents(*(each for each in held if type(each) is tuple))
        skipped = set(map(id, [*futures, *held]))
        iterators = [each for each in new if id(each) not in skipped and not _has_ended(each)]
        if _is_stream(type(result)):
            iterators.append(result)
        if not iterators:
            return WorkLeft(0, waited)
        if not (found := call_in_child(lambda: encode(_drained(iterators)), _MOST_SECONDS)):
            return WorkLeft(None, waited)
        return WorkLeft(0, waited).plus(decode(found))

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


def _is_stream(kind: type) -> bool:
    """It is no collection, and makes its items as they are asked for."""
    makes_items = inspect.isgeneratorfunction(getattr(kind, "__iter__", None))
    return makes_items and not hasattr(kind, "__len__")


def _drained(iterators: list[Any]) -> WorkLeft:
    def drain() -> None:
        for each in iterators:
            with suppress(Exception):
                source = each if type(each) is AsyncGeneratorType else iter(each)
                unfinished.take(source, last, _MOST_ITEMS)

    last, began = deque[object](maxlen=1), time.process_time()
    steps = steps_of(drain) + _STEPS_FOR_ANY_ITEM * len(last)
    return WorkLeft(steps, time.process_time() - began)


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
