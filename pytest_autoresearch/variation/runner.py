"""The throwaway process in which made-up inputs are tried on one side."""

import os
import re
import sys
import time
import warnings
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any

from pytest_autoresearch.variation.guard import Guard
from pytest_autoresearch.variation.messages import (
    Ending,
    FindMatches,
    Matches,
    Prepare,
    Trial,
    TryCases,
)
from pytest_autoresearch.variation.trials import PATIENCE, Trials
from pytest_autoresearch.worker import isolation
from pytest_autoresearch.worker.answers.forked import call_in_child
from pytest_autoresearch.worker.channel import Channel
from pytest_autoresearch.worker.protocol import decode, encode

_MATCHES_A_TEXT = 3


def _imported(modules: list[str]) -> dict[str, Any]:
    """A case that needs what one side cannot import stumbles there."""
    namespace: dict[str, Any] = {}
    for module in modules:
        with suppress(Exception):
            namespace[module.partition(".")[0]] = __import__(module)
    return namespace


def _matches(order: FindMatches) -> Matches:
    spans = [
        (place, *found.span())
        for pattern in map(re.compile, order.patterns)
        for place, text in enumerate(order.texts)
        for found in islice(pattern.finditer(text), _MATCHES_A_TEXT)
        if found[0]
    ]
    return Matches(spans)


def main() -> None:
    pipes = os.dup(0), os.dup(1)
    channel = Channel.in_worker(*pipes)
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    prepare = channel.receive()
    assert isinstance(prepare, Prepare)
    isolation.enter(prepare.isolation)
    time.sleep = lambda _: None  # What a call returns is asked, and not when.
    namespace = _imported(prepare.modules)
    warnings.simplefilter("ignore")  # They name lines, which have moved.
    channel.send(prepare)

    @cache
    def trials(is_child: bool = False) -> Trials:
        # A child has cut itself off from its parent's files already.
        guard = Guard(prepare.isolation.tree, None if is_child else pipes)
        return Trials(prepare, namespace, guard)

    def in_child(source: str, order: TryCases) -> bytes:
        return encode(trials(is_child=True).run(source, order))

    while True:
        order = channel.receive()
        if isinstance(order, FindMatches):
            channel.send(_matches(order))
            continue
        assert isinstance(order, TryCases)
        for source in order.sources:
            if order.apart and sys.platform != "win32":
                found = call_in_child(
                    partial(in_child, source, order), 2 * PATIENCE * order.seconds
                )
                channel.send(decode(found) if found else Trial(Ending.HUNG))
            else:
                channel.send(trials().run(source, order))


if __name__ == "__main__":
    main()
