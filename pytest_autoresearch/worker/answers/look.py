"""Record what a call answered, without changing anything that the test can see."""

import gc
from collections.abc import Mapping
from dataclasses import dataclass

from pytest_autoresearch.worker.answers.forked import call_in_child
from pytest_autoresearch.worker.answers.reader import Reader
from pytest_autoresearch.worker.answers.walk import Walk

TIMEOUT = 1.0


@dataclass(frozen=True)
class Answer:
    """Leaves by path, in walk order, and what could not be looked at.

    A float leaf is compared with tolerance, and a text leaf exactly.
    """

    values: dict[str, str | float]
    limits: list[str]


def look(roots: Mapping[str, object], aliases: Mapping[str, str]) -> Answer:
    """`aliases` maps text that differs between the sides by construction to a stand-in."""
    # The walk makes many small objects, which would set off collections of the test's heap.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _look(roots, aliases)
    finally:
        if was_collecting:
            gc.enable()


def _look(roots: Mapping[str, object], aliases: Mapping[str, str]) -> Answer:
    reader = Reader(aliases, run_code=False)
    walk = Walk(reader)
    walk.start(roots)
    while not reader.needs_code and walk.advance():
        pass
    if reader.needs_code:
        # Properties and iterators may change state, so they run in a copy of the process.
        found = call_in_child(lambda: _look_running_code(roots, aliases), TIMEOUT)
        if found is not None:
            return Answer(*found)
    while walk.advance():
        pass
    return Answer(*walk.finish())


def _look_running_code(
    roots: Mapping[str, object], aliases: Mapping[str, str]
) -> tuple[dict[str, str | float], list[str]]:
    walk = Walk(Reader(aliases, run_code=True))
    walk.start(roots)
    while walk.advance():
        pass
    return walk.finish()
