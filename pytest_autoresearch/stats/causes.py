"""Which functions' time or memory differs between two profiles of a benchmark."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from pytest_autoresearch.model.profile import Cause, Function
from pytest_autoresearch.stats.shares import Amounts, innermost_own

# A change has to exceed so many standard errors, and what two processes differ by in any case.
_STANDARD_ERRORS, _BIAS = 3, 0.03
# Of the largest change, and of the benchmark.
_WORTH_NAMING, _SMALLEST = 0.1, 0.005
_MOST = 5


@dataclass
class _Part:
    """One function on one side, with the built-ins and libraries that it calls."""

    line: int = 0
    share: float = 0.0
    by_callee: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def _parts(amounts: Amounts) -> dict[tuple[str, str], _Part]:
    """By file and name, since an edit moves the lines."""
    parts = defaultdict[tuple[str, str], _Part](_Part)
    for stack, share in amounts.shares().items():
        function: Function = innermost_own(stack) or stack[-1]
        part = parts[function.file, function.name]
        part.line = part.line or function.line
        part.share += share
        for callee in stack[len(stack) - stack[::-1].index(function) :][:1]:
            part.by_callee[callee.name] += share
    return parts


def causes(
    benchmark: str, sides: tuple[Amounts, Amounts], values: tuple[float, float], ratio: float
) -> list[Cause]:
    """The largest change comes first.

    `values` are what a call takes on each side, and `ratio` is theirs under the profiler. That
    slows some code more than other, but the same code alike on both sides. So the profiles say
    which functions changed, and the values by how much.
    """
    before, after = map(_parts, sides)
    changes = {
        key: change
        for key in {**before, **after}
        if abs(change := after[key].share * ratio - before[key].share)
        > _noise((before[key], after[key]), sides, ratio)
    }
    ranked = sorted(changes, key=lambda key: -abs(changes[key]))
    scale, measured = values[0], values[1] - values[0]
    if changes and all(change * measured > 0 for change in changes.values()):
        scale = abs(measured) / max(abs(sum(changes.values())), abs(ratio - 1))
    found = []
    for file, name in ranked[:_MOST]:
        old, new, change = before[file, name], after[file, name], changes[file, name]
        if abs(change) >= _WORTH_NAMING * abs(changes[ranked[0]]):
            base = old.share * values[0] if change > 0 else new.share * values[1] - change * scale
            figures = (base, max(base + change * scale, 0.0))
            within = _main_callee(old, new, ratio, change)
            found.append(Cause(benchmark, name, file, new.line or old.line, *figures, within))
    return found


def _noise(parts: tuple[_Part, _Part], sides: tuple[Amounts, Amounts], ratio: float) -> float:
    """As a share of the base."""
    errors = [
        whole * math.sqrt(max(part.share * (1 - part.share), 1 / side.samples) / side.samples)
        for part, side, whole in zip(parts, sides, (1, ratio), strict=True)
        if side.samples
    ]
    bias = _BIAS * min(parts[0].share, parts[1].share * ratio)
    return max(_STANDARD_ERRORS * math.hypot(*errors) + bias, _SMALLEST)


def _main_callee(old: _Part, new: _Part, ratio: float, change: float) -> str | None:
    def part(callee: str) -> float:
        return (new.by_callee[callee] * ratio - old.by_callee[callee]) / change

    callee = max({**old.by_callee, **new.by_callee}, key=part, default=None)
    return callee if callee and part(callee) > 0.5 else None
