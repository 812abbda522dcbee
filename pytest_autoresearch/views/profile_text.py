"""A profile for a terminal, and for the brief."""

from collections.abc import Sequence

from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.model.profile import (
    BenchmarkProfile,
    Caller,
    Function,
    HotLine,
    HotSpot,
    Kind,
)
from pytest_autoresearch.model.settings import MEMORY
from pytest_autoresearch.text import one_line, quantity, short
from pytest_autoresearch.views.tables import columns

_ROWS_FOR_ONE, _ROWS_FOR_EACH = 20, 10
_MOST_CALLERS = 3
_WORTH_A_ROW = 0.002


def label(function: Function) -> str:
    if function.kind == Kind.BUILT_IN:
        return one_line(f"{function.name} (built-in)", 200)
    return one_line(f"{function.file}:{function.line} {function.name}", 200)


def function_line(spot: HotSpot) -> str:
    return f"{spot.own:6.1%} own, {spot.total:6.1%} with callees  {label(spot)}"


def source_line(line: HotLine) -> str:
    place = one_line(f"{line.file}:{line.line}", 200)
    part = f"{line.share_of_function:4.0%} of {one_line(line.name, 80)}"
    return f"{line.share:6.1%}  {place} ({part.strip()}): {one_line(line.text, 100)}"


def render(profile: Profile, with_lines: bool, with_callers: bool) -> str:
    what = "peak memory" if profile.profiled == MEMORY else "time"
    rows = _ROWS_FOR_ONE if len(profile.profiles) == 1 else _ROWS_FOR_EACH
    blocks = [
        _benchmark(name, each, profile, rows, with_lines, with_callers)
        for name, each in profile.profiles.items()
    ]
    if len(blocks) > 1 and profile.functions:
        overall = [f"Share of the benchmarks' {what}, with built-ins as their callers' own:"]
        overall += map(function_line, profile.functions[:rows])
        if with_lines:
            overall += _lines(profile.lines[:rows])
        blocks.append(overall)
    if blocks and not profile.functions:
        blocks.append(["The benchmarks call none of the project's own Python functions."])
    blocks.append(list(map(one_line, profile.notes)))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _benchmark(
    name: str, found: BenchmarkProfile, profile: Profile, most: int, lines: bool, callers: bool
) -> list[str]:
    per = "at its peak" if profile.profiled == MEMORY else "a call"
    rows = [("Own", "Total", "Calls", "Function")]
    for spot in found.functions[:most]:
        if max(spot.own, spot.total) >= _WORTH_A_ROW:
            named = label(spot) + ("" if callers else _main_caller(spot))
            rows.append((f"{spot.own:.1%}", f"{spot.total:.1%}", _calls(spot.calls), named))
            rows += (_caller(each, spot) for each in spot.callers[:_MOST_CALLERS] if callers)
    return [
        f"{one_line(short(name))}: {quantity(found.value, profile.unit)} {per}",
        *(f"  {row}" for row in columns(rows, right=(0, 1, 2))),
        *(_lines(found.lines[:most]) if lines else ()),
    ]


def _calls(calls: int | None) -> str:
    return "" if calls is None else f"{calls:,}"


def _main_caller(spot: HotSpot) -> str:
    """A built-in alone does not say what to edit."""
    if spot.kind != Kind.BUILT_IN or not spot.callers or spot.callers[0].total < spot.total / 2:
        return ""
    return f", {'mostly ' if len(spot.callers) > 1 else ''}from {label(spot.callers[0])}"


def _caller(caller: Caller, callee: HotSpot) -> tuple[str, str, str, str]:
    part = (
        f" ({caller.calls / callee.calls:.0%} of the calls)"
        if caller.calls and callee.calls
        else ""
    )
    if label(caller) == label(callee):
        return "", "", _calls(caller.calls), f"<- itself{part}"
    return "", f"{caller.total:.1%}", _calls(caller.calls), f"<- {label(caller)}{part}"


def _lines(lines: Sequence[HotLine]) -> list[str]:
    shown = [f"  {source_line(line)}" for line in lines if line.share >= _WORTH_A_ROW]
    return ["  Hot lines:", *shown] if shown else []
