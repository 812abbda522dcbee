"""The loop's `--agent` commands: whose turn it is, which of them waits, and what each has done."""

import re
import time

from msgspec import Struct

from pytest_autoresearch.agents.agent_process import Turn
from pytest_autoresearch.text import count, one_line

FAILURES_IN_A_ROW = 3
_AT_ONCE_SECONDS = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 900.0
# Some agents echo the brief, which speaks of limits too.
_LAST_LINES = 5
_LIMIT = re.compile(
    r"(hit|reached|exceeded|exhausted)\b[^\n.]{0,40}\b(limit|quota)"
    r"|(limit|quota)\b[^\n.]{0,20}\b(hit|reached|exceeded|exhausted)"
    r"|(usage|rate)[ _-]limit|too many requests|resource[ _]exhausted|overloaded"
    r"|(status|error|code)\W{0,4}(429|529)\b|out of (extra )?(credits|usage)",
    re.IGNORECASE,
)


class Member(Struct):
    command: str
    turns: int = 0
    keeps: int = 0
    # In US dollars. None until it has reported one.
    cost: float | None = None
    has_worked: bool = False
    quick_failures: int = 0
    # While it is at a limit: the last pause, its end by the wall clock, and the agent's words.
    pause: float = 0.0
    waits_until: float = 0.0
    said: str = ""

    @property
    def name(self) -> str:
        return one_line(self.command, 60)

    @property
    def is_broken(self) -> bool:
        return not self.has_worked and self.quick_failures >= FAILURES_IN_A_ROW

    def take_in(self, turn: Turn, has_edited: bool) -> bool:
        """Returns whether the turn met a limit, and so does not count."""
        is_idle = not (has_edited or turn.timed_out) and turn.seconds < _AT_ONCE_SECONDS
        has_failed = bool(turn.code) and not turn.timed_out
        # Some agents report an error of their model and exit 0.
        last_lines = turn.tail.splitlines()[::-1][:_LAST_LINES]
        found = filter(None, map(_LIMIT.search, last_lines if has_failed or is_idle else ()))
        limit = next(found, None)
        if not limit:
            self.quick_failures = self.quick_failures + 1 if has_failed and is_idle else 0
            self.has_worked = self.has_worked or not self.quick_failures
        # One that has worked, and now only fails, has met a limit in other words, or an outage.
        if not (limit or (self.has_worked and self.quick_failures >= FAILURES_IN_A_ROW)):
            self.turns, self.pause = self.turns + 1, 0.0
            return False
        if time.time() >= self.waits_until:  # Turns that ran side by side met one limit.
            self.pause = min(2 * self.pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            self.waits_until = time.time() + self.pause
        said = limit.string[max(0, limit.start() - 40) :] if limit else "".join(last_lines[:1])
        self.said = one_line(said, 120)
        return True

    def summary(self) -> str:
        cost = "no cost reported" if self.cost is None else f"{self.cost:,.2f} USD"
        return f"`{self.name}`: {count(self.keeps, 'keep')} in {count(self.turns, 'turn')}, {cost}."


class Roster(Struct):
    members: list[Member]
    last: int = -1

    @property
    def cost(self) -> float:
        return sum(each.cost or 0.0 for each in self.members)

    def next_ready(self) -> int | None:
        """In turn, passing over those that wait."""
        for step in range(1, len(self.members) + 1):
            if (
                self.members[place := (self.last + step) % len(self.members)].waits_until
                <= time.time()
            ):
                self.last = place
                return place
        return None
