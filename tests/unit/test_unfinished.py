"""What a call leaves undone is part of its time."""

import asyncio
import io
import itertools
import sqlite3
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from pytest_autoresearch.worker import unfinished
from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.other_memory import DevicesPeak
from pytest_autoresearch.worker.stored_work import StoredWork, steps_of


def call_of(target, most_calls=None):
    call = Call(target)
    call.finishes, call.most_calls = True, most_calls
    return call


@pytest.mark.parametrize(
    "wrap",
    [
        lambda items: items,
        lambda items: map(int, items),
        lambda items: (1, {"rows": items}),
        lambda items: [*range(500), items],
    ],
    ids=["generator", "map", "inside containers", "far behind"],
)
def test_every_call_drains_what_it_returns(wrap):
    made = []
    call = call_of(lambda: wrap(made.append(n) or n for n in range(3)))
    call.batch(1)
    call.batch(4)
    call.once(lambda once: once())
    assert made == [0, 1, 2] * 6


def test_an_iterator_that_only_later_calls_return_is_drained():
    made, calls = [], itertools.count()
    call = call_of(lambda: [] if next(calls) < 20 else map(made.append, "x"))
    for _ in range(21):
        call.batch(1)
    call.batch(3)
    assert made == ["x"] * 4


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
    replayed, was_cut = unfinished.drained_and_replayed(items())
    assert (asyncio.run(collect(replayed)), was_cut) == ([None], False)
    asyncio.set_event_loop(None)


def result_of(target, most_calls):
    (call := call_of(target, most_calls)).batch(1)
    return call.result_for_test()


@pytest.mark.parametrize("most_calls", [None, 5], ids=["plain", "pedantic"])
def test_the_test_gets_an_iterator_that_nobody_has_touched(most_calls):
    cursor = result_of(lambda: sqlite3.connect(":memory:").execute("select 1"), most_calls)
    assert cursor.fetchall() == [(1,)]
    groups = result_of(lambda: itertools.groupby("aab"), most_calls)
    assert [len(list(group)) for _, group in groups] == [2, 1]
    with pytest.raises(ZeroDivisionError):
        list(result_of(lambda: (1 // n for n in (1, 0)), most_calls))


def test_a_call_that_may_be_made_only_once_is_replayed():
    stream = iter("abc")
    assert list(result_of(lambda: map(str.upper, stream), most_calls=1)) == ["A", "B", "C"]


def test_an_endless_iterator_is_cut_where_it_is_replayed_too(monkeypatch):
    monkeypatch.setattr(unfinished, "MOST_ITEMS", 3)
    (call := call_of(itertools.count, most_calls=1)).batch(1)
    assert (call.was_cut, next(call.result_for_test())) == (True, 0)


@pytest.mark.parametrize(("items", "is_cut"), [(2, False), (9, True)])
def test_an_endless_iterator_is_cut_and_that_is_told(items, is_cut, monkeypatch):
    monkeypatch.setattr(unfinished, "MOST_ITEMS", 3)
    (call := call_of(lambda: iter(range(items)))).batch(1)
    assert (call.was_cut, len(list(call.result))) == (is_cut, max(0, items - 3))


def test_a_futures_answer_is_what_came_of_it():
    with ThreadPoolExecutor(1) as pool:
        futures = [pool.submit(int, text) for text in ("1", "x")]
    assert unfinished.as_answer(futures) == [(Future, 1), (Future, ValueError)]


def test_looking_for_work_left_adds_no_steps_to_a_first_call():
    call = call_of(type("Fresh", (), {}))
    assert call.once(steps_of) == call.once(steps_of) < 30


def test_looking_through_a_large_result_takes_no_memory():
    unhashable = type("Meta", (type,), {"__hash__": None})("Odd", (), {})()
    result = [unhashable, *([n] for n in range(20_000)), iter("a")]
    tracemalloc.start()
    work, peak = unfinished.work_in(result), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (work, peak < 30_000) == (unfinished.Work.ITERATORS, True)


def test_an_open_file_is_left_alone_and_so_is_a_future_that_nobody_completes(monkeypatch):
    (call := call_of(lambda: io.StringIO("a\n"))).batch(1)
    assert call.result.tell() == 0
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    (call := call_of(Future)).batch(1)
    assert not call.result.done()


@pytest.mark.parametrize("wrap", [list, lambda futures: SimpleNamespace(jobs={"all": futures})])
def test_returned_futures_are_waited_for(wrap):
    futures = []

    def submit():
        futures.extend(pool.submit(time.sleep, 0.03) for _ in range(2))
        return wrap(futures[-2:])

    with ThreadPoolExecutor(1) as pool:
        call = call_of(submit)
        for calls in (1, 2):
            assert call.batch(calls).wall >= 0.06 * calls
            assert all(future.done() for future in futures)


def test_a_held_future_that_never_ends_is_waited_for_only_once(monkeypatch):
    monkeypatch.setattr(unfinished, "_HELD_SECONDS", 0)
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    waits = []
    server = type("Server", (Future,), {"result": lambda _, seconds: waits.append(seconds)})()
    call = call_of(lambda: SimpleNamespace(server=server))
    for _ in range(3):
        call.batch(2)
    assert len(waits) == 1


def left_by(target):
    stored = StoredWork()
    (call := call_of(target)).batch(1)
    return stored.weigh(call.result)


def lazily(steps):
    for _ in range(10):
        for _ in range(steps):
            pass
        yield


class Stream:
    def __iter__(self):
        yield from lazily(100)


@pytest.mark.parametrize(
    "target",
    [
        lambda: SimpleNamespace(rows=lazily(100)),
        lambda: [[[[lazily(100)]]]],
        lambda: setattr(Stream, "stored", map(str, lazily(100))),
        Stream,
    ],
    ids=["an attribute", "deep down", "not in the result", "a stream"],
)
def test_the_work_in_a_stored_iterator_is_weighed(target):
    assert 2000 < left_by(target) < 2500


def test_a_little_compiled_work_in_a_stored_iterator_is_more_than_none():
    assert left_by(lambda: SimpleNamespace(rows=iter([*map(sorted, ["ba"])]))) == 0
    assert left_by(lambda: SimpleNamespace(rows=map(sorted, ["ba"]))) > 100


def test_a_stored_iterator_without_an_end_cannot_be_weighed():
    assert left_by(lambda: SimpleNamespace(rows=map(abs, itertools.count()))) is None


def test_weighing_uses_nothing_up_and_passes_over_what_is_no_work_of_the_call():
    holder, older = SimpleNamespace(), lazily(100)
    left_by(lambda: setattr(holder, "rows", lazily(100)))
    assert len(list(holder.rows)) == 10
    for target in (
        lambda: SimpleNamespace(ids=itertools.count(), rows=iter([1]), source=older),
        lambda: next(older),
        lambda: zip(range(2), lazily(100), strict=False),
    ):
        assert left_by(target) == 0


def test_a_stored_future_is_work_left_and_is_waited_for():
    asked = threading.Event()

    class BegunWhenAwaited(Future):
        def result(self, timeout=None):
            asked.set()
            return super().result(timeout)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: asked.wait(60) and (time.sleep(0.02) or job.set_result(None)))
        stored, job = StoredWork(), BegunWhenAwaited()
        assert (stored.weigh(None), job.done()) == (100, True)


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


def test_the_peak_on_a_device_is_counted_from_what_was_there_before(monkeypatch):
    """With stand-ins, as a test has no GPU."""
    sizes, pool = [900, 100], [500]
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_reserved=lambda device: device,
        reset_peak_memory_stats=lambda device: sizes.pop(0),
        memory_allocated=lambda device: sizes[-1],
        max_memory_allocated=lambda device: max(sizes),
    )
    blocks = SimpleNamespace(free_all_blocks=pool.clear, total_bytes=lambda: sum(pool))
    runtime = SimpleNamespace(runtime=SimpleNamespace(CUDARuntimeError=OSError))
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    cupy = SimpleNamespace(cuda=runtime, get_default_memory_pool=lambda: blocks)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    peak = DevicesPeak()
    sizes += [400, 100]
    pool.append(20)
    assert peak.grown() == 320


SHORT_PEAK = """
import os
from pytest_autoresearch.worker.other_memory import ChildrensPeak
if not os.fork():  # Or it would begin with the count of the test's process.
    peak = ChildrensPeak()
    os.system("true")
    print(peak.whole())
    if not os.fork():
        os._exit(not b"x" * 2**26)
    os.wait()
    print(peak.beyond_the_parent() >> 20)
"""


def test_a_childs_peak_is_known_without_sampling_it():
    small, large = map(int, subprocess.check_output([sys.executable, "-c", SHORT_PEAK]).split())
    assert (small, 55 < large < 70) == (0, True)
