"""The metrics in a program's output."""

import math
import re

from pytest_autoresearch.model.settings import MEMORY, TIME, Settings

_METRIC_LINE = re.compile(r"METRIC\s+([^\s=]+)\s*=\s*(\S*)\s*", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_WHOLE = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)"
_NUMBER = rf"[-+]?(?:(?:{_WHOLE}(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf\b|nan\b)"
_MOST_METRICS = 100


class Printed:
    """The last value for a name counts. A plain line counts only where nothing else gives it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._declared: dict[str, str] = {}
        self._plain: dict[str, str] = {}
        self._patterns = {
            # Also as in a printed dictionary, or as `tensor(0.4)`.
            name: re.compile(
                rf"""(?<![\w/.-]){re.escape(name)}["']?\s*[:=]\s*(?:[\w.]+\()?({_NUMBER})""",
                re.IGNORECASE,
            )
            for name in settings.needed_metrics
            if name not in (TIME, MEMORY)
            and not (settings.score_pattern and name == settings.metric)
        }

    def read(self, line: str) -> None:
        settings, declared = self._settings, self._declared
        # A progress bar ends in a carriage return.
        if found := _METRIC_LINE.fullmatch(line.rpartition("\r")[2]):
            name = found[1]
            if len(declared) < _MOST_METRICS or name in declared or name in settings.needed_metrics:
                declared[name] = found[2]
        if settings.score_pattern:
            for score in re.finditer(settings.score_pattern, line):
                declared[settings.metric] = score[1] or ""
        for name, pattern in self._patterns.items():
            if name.lower() in line.lower():
                for text in pattern.findall(_COLOUR.sub("", line)):
                    self._plain[name] = text.replace(",", "")

    @property
    def values(self) -> dict[str, float]:
        """NaN where what was printed is no number."""
        return {name: _number(text) for name, text in (self._plain | self._declared).items()}

    @property
    def plain(self) -> list[str]:
        return [name for name in self._plain if name not in self._declared]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
