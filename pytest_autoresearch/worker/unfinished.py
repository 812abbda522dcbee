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
from itertools import islice
from types import AsyncGeneratorType
from typing import Any

from pytest_autoresearch.worker.awaiting import run_to_end

MOST_ITEMS = 1_000_000
# How deep into tuples, lists and dicts we look, and at how many of their items to tell if we must.
_DEPTH, _SAMPLE = 2, 50


class Replay:
    """A drained iterator, which gives its items once more."""

    def __init__(self, source: Any, items: list[object], error: Exception | None) -> None:
        self._source, self._items, self._error = source, items, error
        self._rest = self.again()

    def again(self) -> Iterator[object]:
        yield from self._items
        if self._error:
            raise self._error
        if isinstance(self._source, Iterator):
            yield from self._source

    def as_answer(self) -> object:
        is_plain = type(self._source).__module__ in ("builtins", "itertools")
        return self.again() if is_plain else (self._source, self.again())

    def __iter__(self) -> "Replay":
        return self

    def __next__(self) -> object:
        return next(self._rest)

    async def __aiter__(self) -> AsyncIterator[object]:
        for item in self._rest:
            yield item

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


def has_work_left(result: object, depth: int = _DEPTH) -> bool:
    if parts := _parts(result):
        return depth > 0 and any(has_work_left(p, depth - 1) for p in islice(parts, _SAMPLE))
    return _is_drained(result) or _wait_for(result) is not None


def finish(result: Any, keeps_items: bool, depth: int = _DEPTH) -> object:
    """Returns the result, with a `Replay` for each iterator if it `keeps_items`."""
    if _parts(result):
        return _each(result, lambda part: finish(part, keeps_items, depth - 1)) if depth else result
    # Without another thread, nothing could complete a future.
    if threading.active_count() > 1 and (wait := _wait_for(result)):
        wait()
    if not _is_drained(result):
        return result
    items: Any = [] if keeps_items else deque(maxlen=0)
    try:
        if isinstance(result, AsyncGeneratorType):
            run_to_end(_drain_awaited(result, items))
        else:
            items.extend(islice(result, MOST_ITEMS))
    except Exception as error:  # It is the test's to meet, or not.
        return Replay(result, items, error)
    return Replay(result, items, None)


def as_answer(result: object, depth: int = _DEPTH) -> object:
    if _parts(result) and depth:
        return _each(result, lambda part: as_answer(part, depth - 1))
    return result.as_answer() if type(result) is Replay else result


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


def _wait_for(value: Any) -> Callable[[], object] | None:
    for module, name, method in (
        ("concurrent.futures", "Future", "exception"),
        ("distributed", "Future", "exception"),
        ("multiprocessing.pool", "ApplyResult", "wait"),
    ):
        if issubclass(type(value), getattr(sys.modules.get(module), name, ())):
            return partial(_quietly, getattr(value, method))
    return None


def _quietly(wait: Callable[[], object]) -> None:
    with suppress(Exception):  # It was cancelled.
        wait()


async def _drain_awaited(source: AsyncIterator[object], items: Any) -> None:
    with suppress(StopAsyncIteration):
        for _ in range(MOST_ITEMS):
            items.append(await anext(source))


def _parts(value: Any) -> Iterable[object]:
    if type(value) is dict:
        return value.values()
    is_named_tuple = issubclass(type(value), tuple) and hasattr(type(value), "_make")
    return value if type(value) in (tuple, list) or is_named_tuple else ()


def _each(container: Any, convert: Callable[[object], object]) -> object:
    converted = map(convert, _parts(container))
    if type(container) is dict:
        return dict(zip(container, converted, strict=True))
    return getattr(type(container), "_make", type(container))(converted)
