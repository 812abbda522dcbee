"""When a loop starts no further iteration."""

import re
import time

from pytest_autoresearch.agents import mailbox
from pytest_autoresearch.agents.loop_state import State
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import STALE_LIMIT, Segment, Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.text import BYTES_PER, SECONDS_PER, as_number, one_line


class Limits:
    def __init__(self, files: SessionFiles, state: State) -> None:
        self._files, self._state = files, state
        self._clock = time.monotonic()

    def time_left(self) -> float:
        """This also brings the state's `seconds` up to date."""
        state, now = self._state, time.monotonic()
        state.seconds += now - self._clock
        self._clock = now
        return (state.options.max_time or float("inf")) - state.seconds

    def reached(self, session: Session) -> str | None:
        state, options, segment = self._state, self._state.options, session.segment
        if state.unpriced:
            return "an agent reported no cost"
        if options.max_cost and state.roster.cost >= options.max_cost:
            return f"its cost has reached {state.roster.cost:,.2f} USD"
        if mailbox.stop_request(self._files).exists():
            return "it was asked to stop"
        if options.target is not None and self._is_on_target(options.target, session):
            return "the target is reached"
        if state.outcomes.get(Reason.LIMIT_REACHED):
            return "this segment takes no more experiments"
        if segment.stale > STALE_LIMIT:
            return (
                f"{segment.stale} attempts in a row brought no keep "
                "(`pytest --autoresearch --autoresearch-new-segment` starts afresh)"
            )
        if state.done + len(state.agents) >= options.iterations:
            return "the limit on iterations is reached"
        return "its time is up" if self.time_left() <= 0 else None

    def _is_on_target(self, target: str, session: Session) -> bool:
        def reaches(segment: Segment) -> bool:
            wanted, value = target_value(target, segment), segment.best
            sign = 1 if segment.direction == "lower" else -1
            return value is not None and sign * value <= sign * wanted

        # The log is quick to ask. git knows whether a keep has been undone since.
        if not reaches(session.segment):
            return False
        today = read_session(self._files)
        return reaches(today.segment) and not today.awaits_baseline


def target_value(target: str, segment: Segment) -> float:
    """In the metric's unit. A target may come with a unit of its own, such as `1.5ms`."""
    if (plain := as_number(target)) is not None:
        return plain
    found = re.fullmatch(r"(.*?) *([^\W\d]+)", target.strip())
    if found and (number := as_number(found[1])) is not None:
        for scales in (SECONDS_PER, BYTES_PER, {segment.unit: 1.0}):
            spelled = {unit.lower(): scale for unit, scale in scales.items()}
            if segment.unit in scales and found[2].lower() in spelled:
                return number * spelled[found[2].lower()] / scales[segment.unit]
    raise AutoresearchError(
        f"--target {target}: give a value of {one_line(segment.metric)}, "
        f"as a number{segment.unit and ' in '}{one_line(segment.unit)}."
    )
