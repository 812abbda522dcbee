"""Run a coroutine to its end from plain code, even inside a test that is a coroutine itself.

asyncio is imported only where it is needed, as the project has then done so already.
"""

import contextvars
import sys
import warnings
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from types import CoroutineType
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


class Awaited(Coroutine[Any, Any, Any]):
    """A result for the test, which may await it, as pytest-benchmark gives it a coroutine."""

    def __init__(self, result: object) -> None:
        self._result = result

    def __await__(self) -> Generator[Any, None, Any]:
        yield from ()
        return self._result

    def send(self, _value: object) -> NoReturn:
        raise StopIteration(self._result)

    def throw(self, error: Any, *_: Any) -> NoReturn:
        raise error

    def close(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return self._result == other


def is_unfinished(result: object) -> bool:
    """A coroutine, a task or a gathering. Nothing may ever complete a bare future."""
    kind, asyncio = type(result), sys.modules.get("asyncio")
    if kind is CoroutineType:
        return True
    return asyncio is not None and issubclass(kind, asyncio.Future) and kind is not asyncio.Future


async def outcome_of(unfinished: Awaitable[T]) -> T:
    return await unfinished


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """By preference on the test's own loop, which its fixtures' connections belong to."""
    import asyncio

    if _is_under_trio():
        result: T = _in_a_thread(lambda: sys.modules["trio"].run(outcome_of, coroutine))
        return result
    running = asyncio._get_running_loop()
    if isinstance(running, asyncio.BaseEventLoop):
        return _within(running, coroutine)
    if running:  # A compiled loop, such as uvloop, cannot be entered twice.
        return _in_a_thread(lambda: asyncio.run(coroutine))
    loop = None
    with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        loop = asyncio.get_event_loop()
    if loop is None or loop.is_closed():
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop.run_until_complete(coroutine)


def _is_under_trio() -> bool:
    with suppress(KeyError, RuntimeError):
        return bool(sys.modules["trio"].lowlevel.current_task())
    return False


def _in_a_thread(run: Callable[[], T]) -> T:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.Context().run, run).result()


def _within(loop: Any, coroutine: Coroutine[Any, Any, T]) -> T:
    import asyncio

    outer, pending = asyncio.current_task(), len(loop._ready)
    task: asyncio.Task[T] = loop.create_task(coroutine)
    if outer:
        asyncio._leave_task(loop, outer)
    try:
        while not task.done():
            loop._run_once()
    finally:
        if outer:
            asyncio._enter_task(loop, outer)
        # The loop's interrupted pass has counted its callbacks, and takes that many.
        for _ in range(pending - len(loop._ready)):
            loop.call_soon(int)
    return task.result()
