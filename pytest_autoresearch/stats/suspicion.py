"""Two ways in which a median of repeated calls can flatter a candidate."""

import math
from collections.abc import Sequence
from statistics import median

from pytest_autoresearch.stats.evidence import Estimate, Pair

COLLAPSE = 10
# Below this, a cold start outweighs the work in a first call.
_DROWNED_SECONDS = 100e-6
# Up to this, a cold start can still pass for half of the work.
SHORT_CALL_SECONDS = 2e-3
# Totals over one stretch differ from the median by about this much on their own.
_TOTALS_NOISE = 0.015


def totals_disagree(typical: Estimate, totals: Pair) -> bool:
    """Whether rare slow calls eat up much of what the typical call gained."""
    excess = math.log(totals[1] / totals[0]) - typical.difference
    return excess > max(-typical.difference / 2, _TOTALS_NOISE)


def only_repeats_collapse(repeats: Estimate, first_calls: Sequence[Pair]) -> bool:
    """Whether repeats got tenfold faster while the first call saved not even half of that.

    For a call shorter than SHORT_CALL_SECONDS this is only a suspicion: ask `remembers`.
    """
    if repeats.candidate * COLLAPSE > repeats.base:
        return False
    saved = median(old - new for old, new in first_calls)
    first = median(new for _, new in first_calls)
    return repeats.base < _DROWNED_SECONDS or saved < repeats.base / 2 < first


def remembers(base_steps: Sequence[int], candidate_steps: Sequence[int]) -> bool:
    """The same question, from the steps that a first and a second call take on each side."""
    first, second = candidate_steps
    return first > second and first >= base_steps[1] / 2
