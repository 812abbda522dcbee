"""The `autoresearch_*` options: parsed and checked before anything runs."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum, auto
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from pathspec import GitIgnoreSpec

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.options import OPTIONS
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.text import BYTES_PER, SECONDS_PER, shell_words

T = TypeVar("T")
Typed = str | list[str]

TIME = "time"
MEMORY = "peak_memory"
# As a session's `min_effect`, this has its first baseline choose one.
BY_NOISE = "by noise"
SUITE_COMMAND = "python -m pytest"
_BUILT_IN_UNITS = {TIME: ("µs", SECONDS_PER), MEMORY: ("B", BYTES_PER)}
_GUARD = re.compile(r"(\S.*?)\s*(<=|>=)\s*([^<>=]+)")
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "0"), False)
_LISTS = (
    "guards",
    "editable",
    "protected",
    "checks",
    "command",
    "holdout",
    "share_secrets",
    "link",
    "fixed_seeds",
    "unvaried",
)
# These bound the effort or describe the goal, and cannot make a candidate look better.
_UNPINNED: tuple[str, ...] = ("objective", "max_time", "max_pairs", "timeout", "max_iterations")
_UNPINNED += ("exclusive", "gate", "cpus", "share_secrets", "link")


class Answers(StrEnum):
    SAME = auto()
    NOTE = auto()
    OFF = auto()


class Amount(Struct, frozen=True):
    """A share of the base (0.01 for 1%), or a number in the metric's unit."""

    value: float
    relative: bool = True

    def __str__(self) -> str:
        return f"{self.value * 100:.10g}%" if self.relative else f"{self.value:.10g}"


class Guard(Struct, frozen=True):
    metric: str
    is_upper: bool
    limit: Amount
    text: str


class Settings(Struct, frozen=True):
    objective: str
    benchmarks: list[str]
    metric: str
    direction: str
    unit: str
    min_effect: Amount
    max_regression: Amount
    allow_caching: bool
    # None leaves it to the kind of run and of benchmark.
    answers: Answers | None
    tolerance: float
    payback: int
    guards: tuple[Guard, ...]
    editable: list[str]
    protected: list[str]
    build: str
    checks: list[str]
    score_pattern: str
    max_time: float | None
    max_pairs: int | None
    timeout: float | None
    max_iterations: int | None
    command: list[str] = []
    holdout: list[str] = []
    share_secrets: list[str] = []
    link: list[str] = []
    fixed_seeds: list[str] = []
    exclusive: bool = False
    gate: str = "auto"
    cpus: int | None = None
    other_inputs: float = 0.0
    unvaried: list[str] = []
    test_suite: bool = False

    @property
    def needed_metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, *(guard.metric for guard in self.guards)]))

    @property
    def is_reported(self) -> bool:
        """Whether the project works the metric out itself."""
        return self.metric not in _BUILT_IN_UNITS

    @property
    def is_by_seed(self) -> bool:
        return self.is_reported and self.max_pairs != 1

    @property
    def compares_answers(self) -> bool:
        """What a test suite prints and writes is no answer."""
        return self.answers != Answers.OFF and not self.test_suite

    def is_held_out(self, path: str) -> bool:
        """`path` is relative to the rootdir."""
        return bool(self.holdout) and _spec(tuple(self.holdout)).match_file(path)

    def is_shared_secret(self, path: str) -> bool:
        return bool(self.share_secrets) and _spec(tuple(self.share_secrets)).match_file(path)

    def has_fixed_seeds(self, path: str) -> bool:
        return bool(self.fixed_seeds) and _spec(tuple(self.fixed_seeds)).match_file(path)

    def scale(self, metric: str) -> float:
        """Seconds or bytes in one unit of a built-in metric."""
        default, units = _BUILT_IN_UNITS[metric]
        return units[self.unit if metric == self.metric else default]

    def pinned(self) -> dict[str, Any]:
        """The settings that judge, in the form that a baseline records."""
        pinned = {name: getattr(self, name) for name in OPTIONS if name not in _UNPINNED}
        return pinned | {
            "min_effect": str(self.min_effect),
            "max_regression": str(self.max_regression),
            "guards": [guard.text for guard in self.guards],
            "max_pairs": 1 if self.max_pairs == 1 else None,
        }


def refuse_unknown(keys: Iterable[str]) -> None:
    for key in keys:
        if key.removeprefix("autoresearch_") not in OPTIONS:
            closest = difflib.get_close_matches(key[len("autoresearch_") :].lower(), OPTIONS, n=1)
            hint = f"Did you mean autoresearch_{closest[0]}? " if closest else ""
            raise Refusal(
                Reason.BAD_SETTING,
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
            raise Refusal(Reason.BAD_SETTING, message) from None

    metric = read("metric", _metric, TIME, "time, peak_memory, or the name of a reported metric")
    default_unit, units = _BUILT_IN_UNITS.get(metric, ("", {}))
    spellings = {unit.casefold(): unit for unit in units}
    amounts = "a percentage such as 2%, or a number in the metric's unit; not a negative one"
    patterns = "patterns in gitignore syntax, one a line"
    seconds = "a positive number of seconds, such as 120"
    test_suite = read("test_suite", _boolean, False, "true or false")
    programs = [SUITE_COMMAND] if test_suite else []
    settings = Settings(
        objective=read("objective", str, "", "text"),
        benchmarks=read("benchmarks", _words, [], "pytest arguments, quoted as in a shell"),
        command=read("command", _commands, programs, "shell commands, one a line"),
        test_suite=test_suite,
        exclusive=read("exclusive", _boolean, False, "true or false"),
        gate=read("gate", _one_of(auto="auto", full="full"), "auto", "auto or full"),
        cpus=read("cpus", _count, None, "a whole number from 1"),
        holdout=read("holdout", _patterns, [], patterns),
        share_secrets=read("share_secrets", _patterns, [], patterns),
        link=read("link", _paths, [], "paths relative to the rootdir, one a line"),
        fixed_seeds=read("fixed_seeds", _patterns, [], patterns),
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
        min_effect=read("min_effect", threshold, Amount(0.01), amounts),
        max_regression=read("max_regression", threshold, Amount(0.05), amounts),
        allow_caching=read("allow_caching", _boolean, False, "true or false"),
        answers=read("answers", lambda text: Answers(text.lower()), None, "same, note or off"),
        tolerance=read("tolerance", _share, 1e-9, "a number from 0 to below 1, such as 1e-6"),
        other_inputs=read("other_inputs", _seconds_or_off, 3.0, f"{seconds}, or off"),
        unvaried=read("unvaried", _dotted, [], "dotted names such as lib.parse, one a line"),
        payback=read("payback", _calls, 1000, "a whole number of calls, from 1"),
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
            "score_pattern", _with_group, "", r"a regular expression with a group: loss=(\S+)"
        ),
        max_time=read("max_time", _seconds, None, seconds),
        max_pairs=read("max_pairs", _count, None, "a whole number from 1 to 100000"),
        timeout=read("timeout", _seconds, None, seconds),
        max_iterations=read("max_iterations", _count, None, "a whole number from 1 to 100000"),
    )
    _refuse_unreachable(settings)
    return settings


def _refuse_unreachable(settings: Settings) -> None:
    """Times and sizes are positive, so they cannot fall by 100%, nor below zero."""
    name = "min_effect" if settings.direction == "lower" else "max_regression"
    fall: Amount = getattr(settings, name)
    if settings.metric in _BUILT_IN_UNITS and fall.relative and fall.value >= 1:
        raise Refusal(
            Reason.BAD_SETTING,
            f"autoresearch_{name} cannot be '{fall}', as {settings.metric} cannot fall by that "
            "much. It takes less than 100%: twice as fast is 50%.",
        )
    for guard in settings.guards:
        zero = -1 if guard.limit.relative else 0
        if guard.metric in _BUILT_IN_UNITS and guard.limit.value <= zero:
            raise Refusal(
                Reason.BAD_SETTING,
                f"autoresearch_guards cannot be '{guard.text}', as {guard.metric} is always "
                "positive. It takes a limit above 0, or above -100%.",
            )


def _one_of(**meanings: T) -> Callable[[str], T]:
    return lambda text: meanings[text.casefold()]


def _boolean(text: str) -> bool:
    return _BOOLEANS[text.lower()]


def _metric(text: str) -> str:
    return text.lower() if text.lower() in _BUILT_IN_UNITS else text


def _words(value: Typed) -> list[str]:
    return shell_words(value) if isinstance(value, str) else value


def _commands(lines: list[str]) -> list[str]:
    for line in lines:
        shell_words(line)
    return list(dict.fromkeys(lines))


def _amount(text: str) -> Amount:
    number = float(text.removesuffix("%"))
    if not math.isfinite(number):
        raise ValueError
    return Amount(number / 100) if text.endswith("%") else Amount(number, relative=False)


def threshold(text: str) -> Amount:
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


def _paths(lines: list[str]) -> list[str]:
    if any(re.search(r"^[/\\]|^\w:|\*", line) for line in lines):
        raise ValueError
    return lines


@cache
def _spec(lines: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(lines)


def _with_group(text: str) -> str:
    if not re.compile(text).groups:
        raise ValueError
    return text


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text.removesuffix("s"))) < math.inf:
        raise ValueError
    return seconds


def _seconds_or_off(text: str) -> float:
    return 0.0 if text == "0.0" or _BOOLEANS.get(text.lower()) is False else _seconds(text)


def _dotted(lines: list[str]) -> list[str]:
    if not all(re.fullmatch(r"[\w.*<>]+", line) for line in lines):
        raise ValueError
    return lines


def _share(text: str) -> float:
    if not 0 <= (share := _amount(text).value) < 1:
        raise ValueError
    return share


def _calls(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError
    return number


def _count(text: str) -> int:
    if not 1 <= (number := int(text)) <= 100_000:
        raise ValueError
    return number
