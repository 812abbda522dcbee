"""Run several pairs at once, each on a CPU that is leased for it."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from pytest_autoresearch.measure.launcher import Launcher

T = TypeVar("T")
_POLL_SECONDS = 0.05


def run(launcher: Launcher, tasks: Sequence[Callable[[int, int], T]]) -> list[T]:
    """Each task gets its own number as its lane, and a CPU. The first error ends them all."""
    stopped = threading.Event()
    with launcher.leases.take(len(tasks)) as cpus, ThreadPoolExecutor(len(cpus)) as pool:
        free = queue.SimpleQueue[int]()
        for cpu in cpus:
            free.put(cpu)

        def on_a_cpu(lane: int) -> T:
            cpu = free.get()
            try:
                if stopped.is_set():
                    raise InterruptedError
                return tasks[lane](lane, cpu)
            finally:
                free.put(cpu)

        futures = [pool.submit(on_a_cpu, lane) for lane in range(len(tasks))]
        try:
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        finally:
            stopped.set()
            while not all(future.done() for future in futures):
                launcher.end_workers()
                wait(futures, _POLL_SECONDS)
        return [future.result() for future in futures]
