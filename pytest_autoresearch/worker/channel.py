"""Messages over a pair of pipes."""

import os
from contextlib import suppress
from typing import IO

from pytest_autoresearch.worker.protocol import Message, decode, encode


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    @classmethod
    def over(cls, incoming: int, outgoing: int) -> "Channel":
        return cls(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))

    @classmethod
    def in_worker(cls, incoming: int, outgoing: int) -> "Channel":
        """A channel that a benchmark's children do not hold open, which would hide a crash."""
        channel = cls.over(incoming, outgoing)
        os.set_inheritable(incoming, False)
        os.set_inheritable(outgoing, False)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=channel.close)
        return channel

    def send(self, message: Message) -> None:
        self._outgoing.write(encode(message))
        self._outgoing.flush()

    def receive(self) -> Message:
        line = self._incoming.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        message: Message = decode(line)
        return message

    def close(self) -> None:
        for pipe in (self._outgoing, self._incoming):
            with suppress(OSError):
                pipe.close()
