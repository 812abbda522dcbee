"""From what the profilers recorded to shares by function, caller and line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from pytest_autoresearch.model.profile import Caller, Function, Graph, HotLine, HotSpot, Kind

Stack = tuple[Function, ...]
_MOST_LISTED, _MOST_CALLERS = 50, 5
_DIGITS = 4


@dataclass
class Amounts:
    """For one call of one benchmark."""

    # Seconds or bytes by stack, outermost function first.
    stacks: dict[Stack, float] = field(default_factory=lambda: defaultdict(float))
    # These only say how a function's amount is divided.
    lines: dict[tuple[Function, int], float] = field(default_factory=lambda: defaultdict(float))
    # By callee, and by caller and callee.
    calls: dict[Stack, float] = field(default_factory=lambda: defaultdict(float))
    # 0 where nothing is left to chance.
    samples: int = 0

    @property
    def whole(self) -> float:
        return sum(self.stacks.values())

    def shares(self) -> dict[Stack, float]:
        whole = self.whole
        return {stack: amount / whole for stack, amount in self.stacks.items() if amount > 0}


def together(benchmarks: Sequence[Amounts]) -> Amounts:
    """Each benchmark counts alike, as in the score, and a built-in as part of its caller."""
    found = Amounts()
    for each in benchmarks:
        for stack, share in each.shares().items():
            found.stacks[stack[:-1] if stack[-1].kind == Kind.BUILT_IN else stack] += share
        for key, calls in each.calls.items():
            found.calls[key] += calls
        for place, (share, _) in _line_shares(each).items():
            found.lines[place] += share
    return found


def hot_spots(amounts: Amounts, wanted: Callable[[Function], bool] = bool) -> list[HotSpot]:
    own, total = defaultdict[Function, float](float), defaultdict[Function, float](float)
    callers = defaultdict[Function, dict[Function, float]](lambda: defaultdict(float))
    for stack, share in amounts.shares().items():
        for function in stack[-1:]:
            own[function] += share
        for function in set(stack):
            total[function] += share
        for caller, callee in set(pairwise(stack)):
            callers[callee][caller] += share
    for *calling, callee in amounts.calls:
        for caller in calling:
            callers[callee][caller] += 0

    def calls(*key: Function) -> int | None:
        if key[-1].kind == Kind.BUILT_IN or not amounts.calls:
            return None
        counted = amounts.calls.get(key, 0.0)
        return max(1, round(counted)) if counted else 0

    def spot(function: Function) -> HotSpot:
        by_caller = callers[function]

        def part(caller: Function) -> float:
            """Of the function's time or of its calls, whichever is more."""
            of_calls = (calls(caller, function) or 0) / (calls(function) or 1)
            return max(by_caller[caller] / total[function], of_calls)

        ranked = sorted(by_caller, key=part, reverse=True)
        listed = [
            Caller(
                *_fields(each), total=round(by_caller[each], _DIGITS), calls=calls(each, function)
            )
            for each in ranked[:_MOST_CALLERS]
        ]
        return HotSpot(
            *_fields(function),
            calls=calls(function),
            own=round(own[function], _DIGITS),
            total=round(total[function], _DIGITS),
            callers=listed,
        )

    ranked = sorted(filter(wanted, total), key=lambda each: (-own[each], -total[each]))
    return list(map(spot, ranked[:_MOST_LISTED]))


def _fields(function: Function) -> tuple[str, str, int, Kind]:
    return function.name, function.file, function.line, function.kind


def hot_lines(amounts: Amounts, wanted: Callable[[Function], bool] = bool) -> list[HotLine]:
    found = [
        HotLine(function.name, function.file, line, round(share, _DIGITS), round(part, _DIGITS))
        for (function, line), (share, part) in _line_shares(amounts).items()
        if wanted(function) and round(share, _DIGITS)
    ]
    return sorted(found, key=lambda line: -line.share)[:_MOST_LISTED]


def _line_shares(amounts: Amounts) -> dict[tuple[Function, int], tuple[float, float]]:
    """Each line's share of the whole, and of its function."""
    by_function = defaultdict[Function | None, float](float)
    for stack, share in amounts.shares().items():
        by_function[innermost_own(stack)] += share
    traced = defaultdict[Function, float](float)
    for (function, _), amount in amounts.lines.items():
        traced[function] += amount
    return {
        (function, line): (by_function[function] * part, part)
        for (function, line), amount in amounts.lines.items()
        if amount > 0
        for part in [amount / traced[function]]
    }


def innermost_own(stack: Iterable[Function]) -> Function | None:
    """The last function that is in the repository."""
    own = [function for function in stack if function.kind in (Kind.PROJECT, Kind.TEST)]
    return own[-1] if own else None


def graph(amounts: Amounts) -> Graph:
    numbers: dict[Function, int] = {}
    stacks = [
        ([numbers.setdefault(function, len(numbers)) for function in stack], share)
        for stack, share in amounts.shares().items()
    ]
    return Graph(list(numbers), stacks)
