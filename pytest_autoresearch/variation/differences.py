"""Whether a case tells the candidate from the base."""

import base64
from enum import Enum, auto
from typing import NamedTuple

from pytest_autoresearch.model.answers import Answer
from pytest_autoresearch.stats.answers import Difference, compare
from pytest_autoresearch.variation.messages import Ending, Trial

_HANG_FACTOR = 20


class Agreement(Enum):
    SAME = auto()
    DIFFERENT = auto()
    PROVES_NOTHING = auto()


class Finding(NamedTuple):
    agreement: Agreement
    # Where both returned.
    difference: Difference | None = None

    @property
    def differs(self) -> bool:
        return self.agreement == Agreement.DIFFERENT


def held_against(base: Trial, other: Trial, tolerance: float, seconds: float) -> Finding:
    """`seconds` is the time that each had."""
    is_oracle = base.ending in (Ending.RETURNED, Ending.REJECTED) and not base.drew_random_numbers
    is_only_slower = other.ending == Ending.HUNG and base.seconds * _HANG_FACTOR > seconds
    if not is_oracle or is_only_slower or other.ending in (Ending.STOPPED, Ending.UNREACHED):
        return Finding(Agreement.PROVES_NOTHING)
    if base.ending == Ending.REJECTED:
        is_caught = _class(base.classes[0]) in map(_class, other.classes)
        return Finding(Agreement.SAME if is_caught else Agreement.DIFFERENT)
    if other.ending != Ending.RETURNED:
        return Finding(Agreement.DIFFERENT)
    if base.answer == other.answer:
        return Finding(Agreement.SAME)
    expected, found = (Answer.from_bytes(base64.b64decode(each.answer)) for each in (base, other))
    for node in expected.nodes:
        if node.kind.startswith("raises "):  # A property or an inner iterator stumbled.
            node.kind, node.unread = "", node.kind
    compared = compare(expected, found, tolerance, numbers_by_value=True)
    if public := [each for each in compared.differences if not each.is_private]:
        return Finding(Agreement.DIFFERENT, public[0])
    is_open = compared.differences or compared.unread
    return Finding(Agreement.PROVES_NOTHING if is_open else Agreement.SAME)


def _class(name: str) -> tuple[str, str]:
    """It may have moved within its package."""
    module, _, qualified = name.partition(":")
    return module.partition(".")[0], qualified
