"""What an agent's turn cost, as the agent itself tells it."""

import json
import re
from contextlib import suppress

from pytest_autoresearch.agents.note import Note
from pytest_autoresearch.text import as_number

# Claude Code's and OpenClaw's. Inside a JSON string, as in a tool's output, the quotes are escaped.
_TOTAL = r'"(?:total_cost_usd|costUsd)"\s*:\s*([\d.eE+-]+)'
# pi tells of each request to its model.
_REQUEST = re.compile(r'^\{"type": ?"turn_end".*', re.MULTILINE)


def missing(agent: str) -> str:
    return (
        f"`{agent}` finished a turn and reported no cost, so --max-cost cannot be kept. Give it "
        "the flag that makes it print its cost (Claude Code: --output-format json, OpenClaw: "
        "--json, pi: --mode json), give --cost-pattern, or leave --max-cost out."
    )


class Meter:
    """Reads a turn's output, a piece at a time, as the middle of a long one is not kept."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = pattern
        self._usd: float | None = None

    def read(self, output: bytes) -> None:
        text = output.decode(errors="replace")
        for line in () if self._pattern else _REQUEST.findall(text):
            with suppress(ValueError, LookupError, TypeError):
                usd = _dollars(json.loads(line)["message"]["usage"]["cost"]["total"])
                self._usd = self._usd if usd is None else (self._usd or 0.0) + usd
        for found in re.finditer(self._pattern or _TOTAL, text):
            self._usd = self._usd if (usd := _dollars(found[1])) is None else usd

    def usd(self, note: Note) -> float | None:
        return _dollars(note.asi.get("cost_usd")) if self._usd is None else self._usd


def _dollars(stated: object) -> float | None:
    usd = as_number(stated.strip().removeprefix("$") if isinstance(stated, str) else stated)
    return usd if usd is not None and usd >= 0 else None
