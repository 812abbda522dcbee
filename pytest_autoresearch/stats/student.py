"""Student's t distribution for whole degrees of freedom, from its finite series."""

import math
from functools import cache


def _central_mass(angle: float, freedom: int) -> float:
    """P(|T| < t), where angle = atan(t / sqrt(freedom))."""
    odd = freedom % 2
    cosine = math.cos(angle)
    term, total = (cosine if odd else 1.0), 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total


@cache
def critical_value(error_rate: float, freedom: int) -> float:
    """The t that |T| exceeds with the given probability."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        if 1 - _central_mass(middle, freedom) > error_rate:
            low = middle
        else:
            high = middle
    return math.tan(high) * math.sqrt(freedom)
