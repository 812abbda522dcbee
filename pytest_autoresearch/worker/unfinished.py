"""Work that a call leaves undone when it returns: in iterators, futures and devices' queues.

No library is imported here. One that the project has not loaded has no work under way.
"""

import io
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from types import AsyncGeneratorType
from typing import Any

from pytest_autoresearch.worker.awaiting import run_to_end

MOST_ITEMS = 1_000_000
# How deep into tuples, lists and dicts we look, and at how many of their items to tell if we must.
_DEPTH, _SAMPLE = 2, 50
_FUTURES = (
    ("concurrent.futures", "Future"),
    ("distributed", "Future"),
    ("multiprocessing.pool", "ApplyResult"),
)


def has_future(result: object) -> bool:
    return any(map(_is_future, _leaves(result, _SAMPLE)))


def has_iterator(result: object) -> bool:
    return any(map(_is_drained, _leaves(result, _SAMPLE)))


def await_futures(result: object) -> None:
    # Without another thread, nothing could complete one.
    for future in filter(_is_future, _leaves(result)) if threading.active_count() > 1 else ():
        _outcome(future)


def drain(result: object) -> bool:
    """Returns whether an iterator was cut."""
    cuts = [_take(each, deque(maxlen=0)) for each in _leaves(result) if _is_drained(each)]
    return any(cuts)


def drained_and_replayed(result: object) -> tuple[object, bool]:
    """With iterators that give the same items once more, and whether one was cut."""
    cuts: list[bool] = []

    def replay(source: Any) -> object:
        if not _is_drained(source):
            return source
        cuts.append(_take(source, items := list[object]()))
        return chain(items, source) if isinstance(source, Iterator) else _again(items, source)

    return _mapped(result, replay), any(cuts)


def as_answer(result: object) -> object:
    """A future that is done stands for what came of it."""

    def outcome(value: Any) -> object:
        is_done = _is_future(value) and (value.ready if hasattr(value, "ready") else value.done)()
        return (type(value), _outcome(value)) if is_done else value

    return _mapped(result, outcome) if has_future(result) else result


def device_waits() -> list[Callable[[], object]]:
    """One for each queue of work that is in use."""
    waits: list[Callable[[], object]] = []
    # Asking JAX anything in public would start it.
    if (bridge := sys.modules.get("jax._src.xla_bridge")) and bridge.backends_are_initialized():
        jax = sys.modules["jax"]
        # All of them, as the result may be anywhere in an object, or only be stored.
        waits.append(lambda: [array.block_until_ready() for array in jax.live_arrays()])
    for kind in filter(None, map(sys.modules.get, ("torch.cuda", "torch.xpu"))):
        devices = range(kind.device_count()) if kind.is_initialized() else ()
        waits += (partial(kind.synchronize, each) for each in devices if kind.memory_reserved(each))
    mps = sys.modules.get("torch.mps")
    if mps and sys.modules["torch.backends.mps"].is_available() and mps.current_allocated_memory():
        waits.append(mps.synchronize)
    if cupy := sys.modules.get("cupy"):
        with suppress(cupy.cuda.runtime.CUDARuntimeError):  # There is no device.
            if cupy.get_default_memory_pool().total_bytes():
                waits.append(cupy.cuda.runtime.deviceSynchronize)
    return waits


def _is_drained(value: object) -> bool:
    kind = type(value)
    # An open file has its lines on disk, and not as work left undone.
    is_iterator = issubclass(kind, Iterator) and not (
        issubclass(kind, io.IOBase) or hasattr(kind, "read")
    )
    return is_iterator or kind is AsyncGeneratorType


def _is_future(value: object) -> bool:
    return any(
        issubclass(type(value), getattr(sys.modules.get(module), name, ()))
        for module, name in _FUTURES
    )


def _outcome(future: Any) -> object:
    try:
        return future.get() if hasattr(future, "ready") else future.result()
    except Exception as error:
        return type(error)


def _take(source: Any, items: Any) -> bool:
    """Returns whether there may be more. An error is the test's to meet, in a call of its own."""
    with suppress(Exception):
        if isinstance(source, AsyncGeneratorType):
            run_to_end(_take_awaited(source, items))
        else:
            items.extend(islice(source, MOST_ITEMS - 1))
            items.append(next(source))
        return True
    return False


async def _take_awaited(source: AsyncIterator[object], items: Any) -> None:
    for _ in range(MOST_ITEMS):
        items.append(await anext(source))


async def _again(items: list[object], rest: AsyncIterator[object]) -> AsyncIterator[object]:
    for item in items:
        yield item
    async for item in rest:
        yield item


def _leaves(value: object, most: int | None = None, depth: int = _DEPTH) -> Iterator[object]:
    if not (depth and (parts := _parts(value))):
        yield value
        return
    for part in islice(parts, most):
        yield from _leaves(part, most, depth - 1)


def _parts(value: Any) -> Iterable[object]:
    if type(value) is dict:
        return value.values()
    is_named_tuple = issubclass(type(value), tuple) and hasattr(type(value), "_make")
    return value if type(value) in (tuple, list) or is_named_tuple else ()


def _mapped(value: Any, convert: Callable[[Any], object], depth: int = _DEPTH) -> object:
    if not (depth and (parts := _parts(value))):
        return convert(value)
    converted = (_mapped(part, convert, depth - 1) for part in parts)
    if type(value) is dict:
        return dict(zip(value, converted, strict=True))
    return getattr(type(value), "_make", type(value))(converted)
