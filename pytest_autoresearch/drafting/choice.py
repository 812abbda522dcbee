"""Which functions and inputs the benchmarks get."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_autoresearch.drafting.inputs import Input
from pytest_autoresearch.drafting.timer import TimedCall, Workload

_MOST_FUNCTIONS, _MOST_TRIED, _MOST_BORROWED = 4, 12, 3
_LEAST_SHARE = 0.03
# For one function's inputs, beyond the first two. A verdict makes each call some hundred times.
_MOST_LINES, _MOST_SECONDS = 9, 0.1

Repeatable = Callable[[TimedCall], Input | None]


class Chosen(NamedTuple):
    function: str
    share: float
    scored: list[Input]
    held_out: list[Input]


def choose(workloads: Sequence[Workload], repeatable: Repeatable) -> list[Chosen]:
    """The dearest inputs of the dearest functions. Every third, from the second, is held out."""
    total, by_function = sum(each.seconds for each in workloads), Counter[str]()
    for each in workloads:
        by_function.update(each.functions)
    chosen, is_held_out = list[Chosen](), dict[object, bool]()
    for function, seconds in by_function.most_common(_MOST_TRIED):
        if seconds < _LEAST_SHARE * by_function.total() or len(chosen) == _MOST_FUNCTIONS:
            break
        found = Chosen(function, seconds / total, [], [])
        for call in _calls_of(function, workloads):
            texts = _texts(call)
            # What one benchmark scores, no other may hold out.
            roles = {is_held_out[text] for text in texts if text in is_held_out}
            holds_out = roles.pop() if roles else len(found.scored) > 2 * len(found.held_out)
            is_wanted = not roles and (found.scored or not holds_out) and _has_room(found, call)
            if is_wanted and (input := repeatable(call)):
                (found.held_out if holds_out else found.scored).append(input)
                is_held_out |= dict.fromkeys(texts, holds_out)
        chosen += [found] if found.scored else []
    return chosen


def hold_out(chosen: Sequence[Chosen], others: Sequence[Workload], repeatable: Repeatable) -> None:
    """Where a function had no input to spare, take some from another workload."""
    scored = {text for c in chosen for each in c.scored for text in _texts(each.recorded)}
    for found in (each for each in chosen if not each.held_out):
        for call in _calls_of(found.function, others):
            is_wanted = len(found.held_out) < _MOST_BORROWED and scored.isdisjoint(_texts(call))
            if is_wanted and _has_room(found, call) and (input := repeatable(call)):
                found.held_out.append(input)


def _calls_of(function: str, workloads: Sequence[Workload]) -> list[TimedCall]:
    """Not those whose set-up, which every pair repeats, would dwarf them."""
    calls = {
        tuple(call.lines): call
        for each in workloads
        for call in each.calls
        if call.functions[-1] == function
        and call.setup_seconds < max(10 * call.seconds, _MOST_SECONDS)
    }
    return sorted(calls.values(), key=lambda call: -call.seconds)


def _texts(call: TimedCall) -> set[object]:
    """Those that are long enough to be an input, and not the name of an option."""
    nodes = ast.walk(ast.parse("\n".join(call.lines)))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str | bytes) and len(value) > 20}


def _has_room(chosen: Chosen, call: TimedCall) -> bool:
    calls = [*(each.recorded for each in (*chosen.scored, *chosen.held_out)), call]
    seconds = sorted(each.seconds for each in calls)
    return len(calls) <= 2 or (
        sum(len(each.lines) for each in calls) <= _MOST_LINES and sum(seconds[:-2]) <= _MOST_SECONDS
    )
