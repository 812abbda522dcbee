"""Record what a call answered, without changing anything that the test can see."""

import gc
import marshal
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pytest_autoresearch.model.answers import RESULT, Answer, Node
from pytest_autoresearch.worker.answers.forked import call_here, call_in_child
from pytest_autoresearch.worker.answers.reader import Reader
from pytest_autoresearch.worker.unfinished import device_waits


class Limits(NamedTuple):
    size: int
    seconds: float


# What every candidate pays for, and what only a winner does.
FIRST = Limits(2**19, 1.0)
WHOLE = Limits(2**28, 20.0)


def look(
    result: object,
    others: Mapping[str, object],
    aliases: Mapping[str, str],
    limits: Limits,
    key: Callable[[Any], Any] | None = None,
    tell_seconds: Callable[[dict[str, float]], None] = lambda _: None,
    may_use_up: bool = False,
) -> bytes:
    """The bytes of an `Answer`. What its properties took is told apart, as it never repeats."""

    def with_code() -> bytes:
        return marshal.dumps((reader.run_code().to_bytes(), dict(reader.property_seconds)))

    # Reading makes many small objects. A collection would go through the test's heap, and in the
    # child it would run the finalizers of the test's garbage a second time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        reader = Reader(aliases, limits.size)
        answer = reader.read(result, others, key)
        if reader.needs_code:
            for wait in (waits := device_waits()):  # A fork would wait in vain for their threads.
                wait()
            if waits:
                reader.fetch_from_devices()
            found = call_here(with_code) if may_use_up else call_in_child(with_code, limits.seconds)
            if found:
                whole, seconds = marshal.loads(found)
                tell_seconds(seconds)
                return bytes(whole)
        return answer.to_bytes()
    except Exception as error:  # The test must not fail for it.
        failed = Node(unread=f"reading it raised {type(error).__name__}")
        return Answer([Node(attributes={RESULT: failed}, unread=failed.unread), failed]).to_bytes()
    finally:
        if was_collecting:
            gc.enable()
