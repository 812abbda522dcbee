"""What a comparison of two commits says of each benchmark."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import structs

from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.verdict import Row

Rows = Mapping[str, Row]
# Measures pairs of commits, at once if it can, and perhaps only some benchmarks. A pair that cannot
# be measured has no rows.
Compare = Callable[[Sequence[tuple[str, str]], Collection[str] | None], list[Rows]]
# Measures pairs only until it is clear whether each is nearer to these changes than to none.
RoughCompare = Callable[[Sequence[tuple[str, str]], Rows], list[Rows]]
# By commit, the benchmarks that it is known to run.
Runnable = defaultdict[str, set[str]]


def loss(row: Row, settings: Settings) -> float:
    """How much worse the later commit is, as a logarithm. 0 where a value is not positive."""
    rise = math.log(row.ratio) if row.ratio else 0.0
    return rise if settings.direction == "lower" else -rise


def _looks_moved(row: Row, settings: Settings) -> bool:
    limit = settings.max_regression
    share = limit.value if limit.relative else limit.value / abs(row.base or math.inf)
    size = abs(loss(row, settings))
    return size > 0 and size >= math.log1p(share)


def has_moved(row: Row, settings: Settings) -> bool:
    """Shown to differ, and by an estimated `max_regression` or more."""
    return row.is_shown and _looks_moved(row, settings)


def undecided(rows: Rows, settings: Settings) -> list[str]:
    """The benchmarks that look moved, but were too noisy to show it."""
    return [t for t, row in rows.items() if _looks_moved(row, settings) and not row.is_shown]


def drift(whole: Row, steps: Sequence[Row], settings: Settings) -> float | None:
    """The part of the change from end to end that no step explains, if that is a change too."""
    rest = (whole.ratio or 1) / math.prod(step.ratio or 1 for step in steps)
    ends = [row.interval for row in (whole, *steps) if row.interval and row.interval[0] > 0]
    width = math.exp(math.hypot(*(math.log(high / low) / 2 for low, high in ends)))
    left = structs.replace(whole, ratio=rest, interval=(rest / width, rest * width))
    return rest if whole.interval and has_moved(left, settings) else None


def unexplained(whole: Rows, step: Rows, settings: Settings) -> list[str]:
    """The benchmarks that lost a `max_regression` more in the whole than in one step of it."""
    found = []
    for test, row in whole.items():
        own = step.get(test, Row(ratio=1.0))
        rest = structs.replace(row, ratio=(row.ratio or 1) / (own.ratio or 1))
        is_noise = own.interval and own.interval[0] <= (row.ratio or 1) <= own.interval[1]
        if loss(rest, settings) > 0 and _looks_moved(rest, settings) and not is_noise:
            found.append(test)
    return found
