"""Work that a call leaves undone when it returns: in iterators, futures and devices' queues.

No library is imported here. One that the project has not loaded has no work under way.
"""

import gc
import inspect
import io
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from enum import Flag, auto
from functools import partial
from itertools import chain, compress, islice
from types import AsyncGeneratorType, FunctionType, ModuleType
from typing import Any

from pytest_autoresearch.worker.awaiting import run_to_end

MOST_ITEMS = 1_000_000
# How deep into tuples, lists and dicts we look.
_DEPTH = 2
# How deep into any objects we look for futures, and at how many objects of one level.
_HELD_DEPTH, _HELD_WIDTH = 5, 200
# A future that an object holds may stand for a server, or for a promise that nobody keeps.
_HELD_SECONDS = 2.0
_FUTURES = (
    ("concurrent.futures._base", "Future"),
    ("distributed.client", "Future"),
    ("multiprocessing.pool", "ApplyResult"),
)


class Work(Flag):
    """What a result may have that is not done yet."""

    ITERATORS = auto()
    FUTURES = auto()
    HELD_FUTURES = auto()


def work_in(result: object) -> Work:
    found, kinds = Work(0), _kinds(_leaves(result))
    if any(map(is_iterator, kinds)):
        found |= Work.ITERATORS
    if any(map(is_future, kinds)):
        found |= Work.FUTURES
    elif _has_threads() and not all(map(is_done, held_futures(result))):
        found |= Work.HELD_FUTURES
    return found


def await_futures(result: object) -> None:
    for future in of_kind(is_future, partial(_leaves, result)) if _has_threads() else ():
        _outcome(future)


def held_futures(result: object) -> list[Any]:
    futures, level = list[Any](), [result]
    for _ in range(_HELD_DEPTH):
        futures += of_kind(is_future, level.__iter__)
        held = chain.from_iterable(map(_held_by, of_kind(_holds_data, level.__iter__)))
        level = list(islice(held, _HELD_WIDTH))
    return futures


def await_held(futures: list[Any]) -> bool:
    """Returns whether all of them ended in time."""
    deadline = time.monotonic() + _HELD_SECONDS
    for future in futures if _has_threads() else ():
        _outcome(future, max(deadline - time.monotonic(), 0.0))
    return all(map(is_done, futures))


def drain(result: object) -> bool:
    """Returns whether an iterator was cut."""
    if is_iterator(type(result)):  # This is on the clock, and the usual case.
        return take(result, deque(maxlen=0), MOST_ITEMS)
    return bool(sum(take(each, deque(maxlen=0), MOST_ITEMS) for each in iterators_in(result)))


def iterators_in(result: object) -> Iterator[Any]:
    """Those that are drained with the call."""
    return of_kind(is_iterator, partial(_leaves, result))


def drained_and_replayed(result: object) -> tuple[object, bool]:
    """With iterators that give the same items once more, and whether one was cut."""
    cuts: list[bool] = []

    def replay(source: Any) -> object:
        if not is_iterator(type(source)):
            return source
        cuts.append(take(source, items := list[object](), MOST_ITEMS))
        return chain(items, source) if isinstance(source, Iterator) else _again(items, source)

    return _mapped(result, replay), any(cuts)


def as_answer(result: object) -> object:
    """A future that is done stands for what came of it."""

    def outcome(value: Any) -> object:
        has_outcome = is_future(type(value)) and is_done(value)
        return (type(value), _outcome(value)) if has_outcome else value

    return _mapped(result, outcome) if any(map(is_future, _kinds(_leaves(result)))) else result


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


def is_iterator(kind: type) -> bool:
    # An open file has its lines on disk, and not as work left undone.
    return kind is AsyncGeneratorType or (
        issubclass(kind, Iterator) and not (issubclass(kind, io.IOBase) or hasattr(kind, "read"))
    )


def is_stream(kind: type) -> bool:
    """It is no collection, and makes its items as they are asked for."""
    makes_items = inspect.isgeneratorfunction(getattr(kind, "__iter__", None))
    return makes_items and not hasattr(kind, "__len__")


def is_future(kind: type) -> bool:
    # Without their `__getattr__`, which imports.
    known = (
        getattr(sys.modules.get(module), "__dict__", {}).get(name) for module, name in _FUTURES
    )
    return issubclass(kind, tuple(filter(None, known)))


def take(source: Any, items: Any, most: int) -> bool:
    """Returns whether there may be more. An error is the test's to meet, in a call of its own."""
    with suppress(Exception):
        if isinstance(source, AsyncGeneratorType):
            run_to_end(_take_awaited(source, items, most))
        else:
            items.extend(islice(source, most - 1))
            items.append(next(source))
        return True
    return False


def _has_threads() -> bool:
    """Without another thread, nothing could complete a future."""
    return threading.active_count() > 1


def _holds_data(kind: type) -> bool:
    return not issubclass(kind, type | ModuleType | FunctionType)


def _held_by(holder: object) -> Iterable[object]:
    return _parts(holder) if _has_parts(type(holder)) else gc.get_referents(holder)


def is_done(future: Any) -> bool:
    return bool(future.ready() if hasattr(future, "ready") else future.done())


def _outcome(future: Any, seconds: float | None = None) -> object:
    try:
        return future.get(seconds) if hasattr(future, "ready") else future.result(seconds)
    except Exception as error:
        return type(error)


async def _take_awaited(source: AsyncIterator[object], items: Any, most: int) -> None:
    for _ in range(most):
        items.append(await anext(source))


async def _again(items: list[object], rest: AsyncIterator[object]) -> AsyncIterator[object]:
    for item in items:
        yield item
    async for item in rest:
        yield item


def of_kind(
    is_wanted: Callable[[type], bool], values: Callable[[], Iterable[Any]]
) -> Iterator[Any]:
    """Quick enough for a result of any size, and with no list that would add to its memory."""
    wanted = set(map(id, filter(is_wanted, _kinds(values()))))
    is_kept = map(wanted.__contains__, map(id, map(type, values())))
    return compress(values(), is_kept) if wanted else iter(())


def _kinds(values: Iterable[object]) -> set[type]:
    kinds: set[type] = set()
    rest = map(type, values)
    while True:
        with suppress(TypeError):  # A class that has no hash is passed over.
            kinds.update(rest)
            return kinds


def _leaves(result: object) -> Iterable[object]:
    """Its parts and theirs, or else the result itself."""
    if not _has_parts(type(result)):
        return (result,)
    parts = _parts(result)
    return chain(parts, chain.from_iterable(map(_parts, of_kind(_has_parts, parts.__iter__))))


def _has_parts(kind: type) -> bool:
    return kind in (dict, list, tuple) or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _parts(container: Any) -> Iterable[object]:
    parts: Iterable[object] = container.values() if type(container) is dict else container
    return parts


def _mapped(value: Any, convert: Callable[[Any], object], depth: int = _DEPTH) -> object:
    if not (depth and _has_parts(type(value))):
        return convert(value)
    converted = (_mapped(part, convert, depth - 1) for part in _parts(value))
    if type(value) is dict:
        return dict(zip(value, converted, strict=True))
    return getattr(type(value), "_make", type(value))(converted)
