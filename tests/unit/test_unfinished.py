"""What a call leaves undone is part of its time."""

import asyncio
import io
import itertools
import sqlite3
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from pytest_autoresearch.worker import unfinished
from pytest_autoresearch.worker.calls import Call


def call_of(target, most_calls=None):
    call = Call(target)
    call.finishes, call.most_calls = True, most_calls
    return call


@pytest.mark.parametrize(
    "wrap",
    [lambda items: items, lambda items: map(int, items), lambda items: (1, {"rows": items})],
    ids=["generator", "map", "inside containers"],
)
def test_every_call_drains_what_it_returns(wrap):
    made = []
    call = call_of(lambda: wrap(made.append(n) or n for n in range(3)))
    call.batch(1)
    call.batch(4)
    call.once(lambda once: once())
    assert made == [0, 1, 2] * 6


def test_a_coroutines_iterator_and_an_async_generator_are_drained():
    made = []

    async def items():
        yield made.append("async")

    async def lazily():
        return map(made.append, ["awaited"])

    async def collect(source):
        return [item async for item in source]

    for target in (items, lazily):
        (call := call_of(target, most_calls=3)).batch(1)
        call.batch(2)
    assert made == ["async"] * 3 + ["awaited"] * 3
    assert asyncio.run(collect(unfinished.finish(items(), keeps_items=True))) == [None]
    asyncio.get_event_loop_policy().set_event_loop(None)


@pytest.mark.parametrize("most_calls", [None, 1], ids=["plain", "pedantic"])
def test_the_test_still_gets_the_items_the_attributes_and_the_error(most_calls, monkeypatch):
    def result_of(target):
        (call := call_of(target, most_calls)).batch(1)
        result = call.result_for_test()
        assert call.calls_made == (most_calls or 2)
        return result

    cursor = result_of(lambda: sqlite3.connect(":memory:").execute("select 1 as n"))
    assert (cursor.description[0][0], list(cursor)) == ("n", [(1,)])
    failing = result_of(lambda: (1 // n for n in (1, 0)))
    assert next(failing) == 1
    with pytest.raises(ZeroDivisionError):
        next(failing)
    monkeypatch.setattr(unfinished, "MOST_ITEMS", 3)
    assert list(itertools.islice(result_of(itertools.count), 5)) == [0, 1, 2, 3, 4]


def test_an_open_file_is_left_alone_and_so_is_a_future_that_nobody_completes(monkeypatch):
    (call := call_of(lambda: io.StringIO("a\n"))).batch(1)
    assert call.result.tell() == 0
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    (call := call_of(Future)).batch(1)
    assert not call.result.done()


def test_returned_futures_are_waited_for():
    with ThreadPoolExecutor(1) as pool:
        call = call_of(lambda: [pool.submit(time.sleep, 0.01) for _ in range(2)])
        for calls in (1, 2):
            assert call.batch(calls).wall >= 0.02 * calls
            assert all(future.done() for future in call.result)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_devices_queue_is_emptied_by_the_wall_clock(library, monkeypatch):
    """With stand-ins for the two libraries' few functions, as a test has no GPU."""
    queue = []

    def synchronize(device=1):
        assert device == 1
        time.sleep(0.01 * len(queue))
        queue.clear()

    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_reserved=lambda device: device,
        synchronize=synchronize,
    )
    runtime = SimpleNamespace(deviceSynchronize=synchronize, CUDARuntimeError=OSError)
    cupy = SimpleNamespace(
        cuda=SimpleNamespace(runtime=runtime),
        get_default_memory_pool=lambda: SimpleNamespace(total_bytes=lambda: 1),
    )
    monkeypatch.setitem(
        sys.modules, *{"torch": ("torch.cuda", cuda), "cupy": ("cupy", cupy)}[library]
    )
    call = call_of(lambda: queue.append("kernel"))
    for calls in (1, 3):
        batch = call.batch(calls)
        assert (batch.wall >= 0.01 * calls, batch.waited, queue) == (True, True, [])
