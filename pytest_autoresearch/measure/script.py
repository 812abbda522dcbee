"""Metrics from `.auto/measure.sh`."""

import codecs
import math
import re
from pathlib import Path

from pytest_autoresearch.errors import Failure
from pytest_autoresearch.measure.project import Tree
from pytest_autoresearch.processes import Children
from pytest_autoresearch.settings import Settings

_METRIC_LINE = re.compile(r"METRIC\s+([^\s=]+)\s*=\s*(\S*)\s*", re.IGNORECASE)
_MOST_METRICS = 100


def script_text(script: Path) -> bytes:
    return script.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def shell_command(script: Path) -> list[str]:
    """Run with bash, whatever its mode, line ends or byte-order mark."""
    text = script_text(script)
    if text == script.read_bytes():
        return ["bash", str(script)]
    return ["bash", "-c", text.decode(errors="surrogateescape"), str(script)]


def run_script(
    script: Path, side: Tree, seed: int, settings: Settings, children: Children, timeout: float
) -> dict[str, float]:
    """The last value that the script prints for each metric; NaN where that is no number."""
    printed: dict[str, str] = {}

    def read(line: str) -> None:
        # A progress bar ends in a carriage return.
        if found := _METRIC_LINE.fullmatch(line.rpartition("\r")[2]):
            name = found[1]
            if len(printed) < _MOST_METRICS or name in printed or name in settings.needed_metrics:
                printed[name] = found[2]
        if settings.score_pattern:
            for score in settings.score_pattern.finditer(line):
                printed[settings.metric] = score[1] or ""

    done = children.run(
        shell_command(side.moved(script)),
        cwd=side.rootdir,
        env={"PYTHONHASHSEED": str(seed)} | side.environment() | {"AUTORESEARCH_SEED": str(seed)},
        timeout=timeout,
        on_line=read,
    )
    if done.timed_out:
        message = f"{script.name} ran past autoresearch_timeout ({timeout:g} s) on the {side.name}."
        raise Failure("timeout", message, done.tail, side.name)
    if done.code:
        message = f"{script.name} ended with {done.how} on the {side.name}."
        raise Failure("error", message, done.tail, side.name)
    return {name: _number(text) for name, text in printed.items()}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
