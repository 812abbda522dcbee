"""How far apart two floats are, allowing for what rounding leaves of larger values."""

import math
import statistics
from collections.abc import Iterable
from decimal import ROUND_CEILING, Context

# Each times the tolerance and the size of the larger values. At the default of 1e-9, the first
# is four rounding errors, and the second what the longest sums gather.
_NOISE, _MOST_NOISE = 1e-6, 1e-3
# Rounding leaves nothing this much smaller than the terms, so such a value was meant.
_SMALLEST_REMAINDER = 1e-20


def typical_size(floats: Iterable[float]) -> float:
    """The median, as one huge value excuses nothing. Remainders alone do not pull it below 1."""
    sizes = [abs(each) for each in floats if each and math.isfinite(each)]
    return max(statistics.median_low(sizes), min(1.0, max(sizes))) if sizes else 0.0


def tolerance_needed(one: float, other: float, typical: float, neighbours: int) -> float:
    """The least at which they are the same. `neighbours` is the length of their container."""
    if one == other or (one != one and other != other):
        return 0.0
    if not (math.isfinite(one) and math.isfinite(other)):
        return math.inf
    size = max(abs(one), abs(other))
    if min(abs(one) or size, abs(other) or size) >= _SMALLEST_REMAINDER * typical / neighbours:
        have_cancelled = _has_few_digits(one) and _has_few_digits(other)
        noise = _MOST_NOISE if have_cancelled else min(_MOST_NOISE, _NOISE * neighbours**0.5)
        size = max(size, noise * typical)
    return abs(one - other) / size


def _has_few_digits(number: float) -> bool:
    """When terms cancel, only their last few bits are left."""
    return (math.frexp(number)[0] * 2**26).is_integer()


def as_setting(needed: float) -> str | None:
    """A short tolerance that is enough, if any below 1 is."""
    for digits in range(1, 16):
        if (rounded := Context(digits, ROUND_CEILING).create_decimal(needed * (1 + 1e-12))) < 1:
            return f"{float(rounded):.15g}"
    return None
