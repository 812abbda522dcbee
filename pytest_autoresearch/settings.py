"""The `autoresearch_*` options: parsed and checked before anything runs."""

import difflib
import math
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pathspec import GitIgnoreSpec

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.plugin import OPTIONS
from pytest_autoresearch.text import BYTES_PER, SECONDS_PER
from pytest_autoresearch.verdict.evidence import Amount
from pytest_autoresearch.verdict.rule import Guard

T = TypeVar("T")
Typed = str | list[str]

TIME = "time"
MEMORY = "peak_memory"
_BUILT_IN_UNITS = {TIME: ("µs", SECONDS_PER), MEMORY: ("B", BYTES_PER)}
_GUARD = re.compile(r"(\S.*?)\s*(<=|>=)\s*([^<>=]+)")
_LISTS = ("guards", "editable", "protected", "checks")
# These bound the effort or describe the goal, and cannot make a candidate look better.
_UNPINNED = ("objective", "max_time", "max_pairs", "timeout", "max_iterations")


@dataclass(frozen=True)
class Settings:
    objective: str
    benchmarks: list[str]
    metric: str
    direction: str
    unit: str
    min_effect: Amount
    max_regression: Amount
    allow_caching: bool
    guards: tuple[Guard, ...]
    editable: list[str]
    protected: list[str]
    build: str
    checks: list[str]
    score_pattern: re.Pattern[str] | None
    max_time: float | None
    max_pairs: int | None
    timeout: float | None
    max_iterations: int | None

    @property
    def needed_metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, *(guard.metric for guard in self.guards)]))

    def scale(self, metric: str) -> float:
        """Seconds or bytes in one unit of a built-in metric."""
        default, units = _BUILT_IN_UNITS[metric]
        return units[self.unit if metric == self.metric else default]

    def pinned(self) -> dict[str, Any]:
        """The settings that judge, in the form that a baseline records."""
        pinned = {name: getattr(self, name) for name in OPTIONS if name not in _UNPINNED}
        return pinned | {
            "min_effect": _spell(self.min_effect),
            "max_regression": _spell(self.max_regression),
            "guards": [guard.text for guard in self.guards],
            "score_pattern": self.score_pattern.pattern if self.score_pattern else "",
            "max_pairs": 1 if self.max_pairs == 1 else None,
        }


def refuse_unknown(keys: Iterable[str]) -> None:
    for key in keys:
        if key.removeprefix("autoresearch_") not in OPTIONS:
            closest = difflib.get_close_matches(key[len("autoresearch_") :].lower(), OPTIONS, n=1)
            hint = f"Did you mean autoresearch_{closest[0]}? " if closest else ""
            raise Refusal(
                "bad_setting",
                f"There is no option {key}. {hint}"
                f"The options are: {', '.join(OPTIONS)}, each after `autoresearch_`.",
            )


def parse(typed: Mapping[str, Typed]) -> Settings:
    """Settings from what the user typed, by option name without its prefix."""

    def read(name: str, convert: Callable[[Any], T], default: T, forms: str) -> T:
        value = typed.get(name, "")
        if name in _LISTS:
            lines = value.splitlines() if isinstance(value, str) else value
            value = [line.strip() for line in lines if line.strip()]
        elif isinstance(value, str):
            value = value.strip()
        try:
            if isinstance(value, list) and value and name not in (*_LISTS, "benchmarks"):
                raise ValueError
            return convert(value) if value else default
        except (ValueError, KeyError, re.error):
            message = f"autoresearch_{name} cannot be {value!r}. It takes {forms}."
            raise Refusal("bad_setting", message) from None

    metric = read("metric", _metric, TIME, "time, peak_memory, or the name of a reported metric")
    default_unit, units = _BUILT_IN_UNITS.get(metric, ("", {}))
    spellings = {unit.casefold(): unit for unit in units}
    amounts = "a percentage such as 2%, or a number in the metric's unit; not a negative one"
    patterns = "patterns in gitignore syntax, one a line"
    seconds = "a positive number of seconds, such as 120"
    return Settings(
        objective=read("objective", str, "", "text"),
        benchmarks=read("benchmarks", _words, [], "pytest arguments, quoted as in a shell"),
        metric=metric,
        direction=read(
            "direction", _one_of(lower="lower", higher="higher"), "lower", "lower or higher"
        ),
        unit=read(
            "unit",
            _one_of(**spellings) if units else str,
            default_unit,
            f"one of {', '.join(units)} for {metric}" if units else "text",
        ),
        min_effect=read("min_effect", _threshold, Amount(0.01), amounts),
        max_regression=read("max_regression", _threshold, Amount(0.05), amounts),
        allow_caching=read("allow_caching", _boolean, False, "true or false"),
        guards=read(
            "guards",
            lambda lines: tuple(map(_guard, lines)),
            (),
            "one limit a line: a number, as in `accuracy >= 0.9`, or a signed percentage of the "
            "base, as in `peak_memory <= +10%`",
        ),
        editable=read("editable", _patterns, [], patterns),
        protected=read("protected", _patterns, [], patterns),
        build=read("build", str, "", "one shell command"),
        checks=read("checks", list, [], "shell commands, one a line"),
        score_pattern=read(
            "score_pattern", _with_group, None, r"a regular expression with a group: loss=(\S+)"
        ),
        max_time=read("max_time", _seconds, None, seconds),
        max_pairs=read("max_pairs", _count, None, "a whole number from 1 to 100000"),
        timeout=read("timeout", _seconds, None, seconds),
        max_iterations=read("max_iterations", _count, None, "a whole number from 1 to 100000"),
    )


def _one_of(**meanings: T) -> Callable[[str], T]:
    return lambda text: meanings[text.casefold()]


def _boolean(text: str) -> bool:
    return ("false", "true", "no", "yes", "off", "on", "0", "1").index(text.lower()) % 2 == 1


def _metric(text: str) -> str:
    return text.lower() if text.lower() in _BUILT_IN_UNITS else text


def _words(value: Typed) -> list[str]:
    return shlex.split(value) if isinstance(value, str) else value


def _amount(text: str) -> Amount:
    number = float(text.removesuffix("%"))
    if not math.isfinite(number):
        raise ValueError
    return Amount(number / 100) if text.endswith("%") else Amount(number, relative=False)


def _spell(amount: Amount) -> str:
    return f"{amount.value * 100:.10g}%" if amount.relative else f"{amount.value:.10g}"


def _threshold(text: str) -> Amount:
    if (amount := _amount(text)).value < 0:
        raise ValueError
    return amount


def _guard(line: str) -> Guard:
    found = _GUARD.fullmatch(line)
    if not found or (found[3].endswith("%") and found[3][0] not in "+-"):
        raise ValueError
    return Guard(_metric(found[1]), found[2] == "<=", _amount(found[3]), " ".join(found.groups()))


def _patterns(lines: list[str]) -> list[str]:
    GitIgnoreSpec.from_lines(lines)
    return lines


def _with_group(text: str) -> re.Pattern[str]:
    if not (pattern := re.compile(text)).groups:
        raise ValueError
    return pattern


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text.removesuffix("s"))) < math.inf:
        raise ValueError
    return seconds


def _count(text: str) -> int:
    if not 1 <= (number := int(text)) <= 100_000:
        raise ValueError
    return number
