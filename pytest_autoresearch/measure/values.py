"""Gather what the sides report under any name."""

import math
from collections.abc import Mapping, Sequence

from pytest_autoresearch.model.settings import MEMORY, TIME

# The squares of larger values would overflow.
LARGEST = 1e100
Values = dict[str, dict[str, tuple[float, ...]]]


def merge(values: Values, source: str, reported: Sequence[Mapping[str, float]]) -> None:
    """A metric that one side lacks is NaN there. The built-in names are the plugin's own."""
    for metric in dict.fromkeys(name for side in reported for name in side):
        if metric not in (TIME, MEMORY):
            found = (side.get(metric, math.nan) for side in reported)
            bounded = tuple(math.inf if abs(value) > LARGEST else value for value in found)
            values.setdefault(metric, {})[source] = bounded
