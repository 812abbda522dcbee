"""Metrics from `.auto/measure.sh`."""

import math
import random
import re
from collections.abc import Callable, Collection, Sequence

from pytest_autoresearch.measure.values import Values, merge
from pytest_autoresearch.model.samples import Plan, Request, Sample
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.sides.commands import failure_of, run_in
from pytest_autoresearch.sides.tree import Tree

_METRIC_LINE = re.compile(r"METRIC\s+([^\s=]+)\s*=\s*(\S*)\s*", re.IGNORECASE)
_MOST_METRICS = 100


class ScriptSource:
    """The `excused` sides may fail at discovery, and then report nothing."""

    def __init__(
        self,
        script: str,
        sides: Sequence[Tree],
        children: Children,
        await_quiet: Callable[[], None],
        excused: Collection[str],
    ) -> None:
        self._script, self._sides, self._children = script, sides, children
        self._await_quiet, self._excused = await_quiet, excused
        self._rules = sides[0].project.rules
        self._name = script.removeprefix(self._rules.root)

    def discover(self, seed: int, seconds: float = math.inf) -> Plan:
        return Plan(self._run_on_all(seed, self._excused))

    def samples(self, requests: Sequence[Request], seconds: float = math.inf) -> list[Sample]:
        return list(map(self._sample, requests))

    def _sample(self, request: Request) -> Sample:
        is_wanted = any(self._name in sources for sources in request.wanted.values())
        return self._run_on_all(request.seed, ()) if is_wanted else Sample()

    def _run_on_all(self, seed: int, excused: Collection[str]) -> Sample:
        self._await_quiet()
        shuffled = random.sample(self._sides, len(self._sides))
        found = {side.name: self._run(side, seed, side.name in excused) for side in shuffled}
        values: Values = {}
        merge(values, self._name, [found[side.name] for side in self._sides])
        return Sample(values)

    def _run(self, side: Tree, seed: int, may_fail: bool) -> dict[str, float]:
        """The last value that the script prints for each metric; NaN where that is no number."""
        settings, needed = self._rules.settings, self._rules.settings.needed_metrics
        printed: dict[str, str] = {}

        def read(line: str) -> None:
            # A progress bar ends in a carriage return.
            if found := _METRIC_LINE.fullmatch(line.rpartition("\r")[2]):
                name = found[1]
                if len(printed) < _MOST_METRICS or name in printed or name in needed:
                    printed[name] = found[2]
            if settings.score_pattern:
                for score in re.finditer(settings.score_pattern, line):
                    printed[settings.metric] = score[1] or ""

        hash_seed = side.environment().get("PYTHONHASHSEED", str(seed))
        env = {"PYTHONHASHSEED": hash_seed, "AUTORESEARCH_SEED": str(seed)}
        done = run_in(side, self._children, side.top / self._script, env, read)
        if failure := failure_of(done, side, f"On the {side.name}, {self._name}"):
            if may_fail:
                return {}
            raise failure
        return {name: _number(text) for name, text in printed.items()}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
