"""Take one sample of the wanted metrics from every side, from whichever source has them."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import Pair, Played, Selection, function_of, open_pair
from pytest_autoresearch.measure.project import Tree
from pytest_autoresearch.measure.script import run_script
from pytest_autoresearch.measure.turns import Pace, Timing
from pytest_autoresearch.processes import Children
from pytest_autoresearch.settings import MEMORY, TIME, Settings
from pytest_autoresearch.text import some

HOOK = "pytest_autoresearch_metrics"
_SLOW_START_SECONDS = 0.4
# The squares of larger values would overflow.
_LARGEST = 1e100

# By metric and source, one value for each side.
Values = dict[str, dict[str, tuple[float, ...]]]


@dataclass
class Sample:
    values: Values = field(default_factory=lambda: defaultdict(dict))
    timings: dict[str, Timing] = field(default_factory=dict)


@dataclass(frozen=True)
class Tools:
    settings: Settings
    launcher: Launcher
    children: Children
    script: Path
    timeout: float


class Meter:
    """The candidate is the last side. The first sample finds out what there is to measure."""

    def __init__(
        self, tools: Tools, sides: Sequence[Tree], selection: Selection, may_be_new: bool = False
    ) -> None:
        self.tools = tools
        self.sides = sides
        self._selection = selection
        self._may_be_new = may_be_new
        self._settings = tools.settings
        self._script_name = tools.script.relative_to(sides[0].project.rootdir).as_posix()
        self._paces: dict[str, Pace] = {}
        self.tests: list[str] = []
        self.unscored: set[str] = set()
        # Tests that the base cannot run, and ones left out for a reason that the user should hear.
        self.new: list[str] = []
        self.notes: list[str] = []
        self.candidate_seconds: dict[str, list[float]] = defaultdict(list)
        self.descriptions: dict[str, Any] = {}
        self.loaded: list[set[str]] = [set() for _ in sides]
        self.sources: dict[str, set[str]] = {}
        self.last_request: tuple[Mapping[str, Collection[str]], int, Mapping[str, float]]

    def first_sample(self, seed: int) -> Sample:
        self.last_request = ({}, seed, {})
        needed, sample = self._settings.needed_metrics, Sample()
        mode = "time" if TIME in needed else "memory" if MEMORY in needed else "once"
        self._discover(sample, mode, seed)
        if TIME in needed and MEMORY in needed and self.tests:
            self._play(sample, dict.fromkeys(self.tests, "memory"), seed)
        lacking = [metric for metric in needed if not sample.values.get(metric)]
        is_for_script = self._settings.score_pattern or set(lacking) - {TIME, MEMORY}
        if is_for_script and self.tools.script.is_file():
            self._run_script(sample, seed)
        for metric in needed:
            found = sample.values.get(metric, {})
            if self._may_be_new and len(self.sides) > 1:
                new = [s for s, v in found.items() if math.isnan(v[0]) and math.isfinite(v[1])]
                self.new += [source for source in new if source not in self.new]
                found = sample.values[metric] = {s: v for s, v in found.items() if s not in new}
            self.sources[metric] = set(found)
            if not found and not self.new:
                raise self._nothing_measured(metric, sample)
        if self.sources[self._settings.metric] <= self.unscored and not self.new:
            message = 'Every benchmark is marked role="guard", so none is scored. Unmark one.'
            raise Refusal("no_benchmarks", message)
        self._require(sample, self.sources)
        return sample

    def sample(
        self, wanted: Mapping[str, Collection[str]], seed: int, stretches: Mapping[str, float]
    ) -> Sample:
        self.last_request = (wanted, seed, stretches)
        sample = Sample()
        timed, traced = wanted.get(TIME, ()), wanted.get(MEMORY, ())
        rest = {
            s for metric, found in wanted.items() if metric not in (TIME, MEMORY) for s in found
        }
        modes = {t: "time" if t in timed else "once" for t in self.tests if t in timed or t in rest}
        if modes or HOOK in rest:
            self._play(sample, modes, seed, stretches)
        if traced:
            self._play(sample, {test: "memory" for test in self.tests if test in traced}, seed)
        if self._script_name in rest:
            self._run_script(sample, seed)
        self._require(sample, wanted)
        return sample

    def probe(self, tests: Collection[str], mode: str) -> dict[str, list[Any]]:
        """What one of `inside.probes` finds on each side."""
        with open_pair(self.tools.launcher, self.sides, Selection.of(tests), 0) as pair:
            played = self._play_all(pair, dict.fromkeys(tests, mode), {})
            pair.finish()
        return {test: [reply["found"] for reply in each.replies] for test, each in played.items()}

    def _discover(self, sample: Sample, mode: str, seed: int) -> None:
        began = time.monotonic()
        with open_pair(self.tools.launcher, self.sides, self._selection, seed, True) as pair:
            starts_slowly = time.monotonic() - began > _SLOW_START_SECONDS
            for worker, errors in zip(pair.workers, pair.errors, strict=True):
                if errors and not (self._may_be_new and worker.side.name == "base"):
                    raise worker.failure("error", "could not collect the benchmarks", errors)
                if errors:
                    cause = errors.strip().rpartition("\n")[2].removeprefix("E").strip()
                    self.notes.append(f"The base could not collect all benchmarks: {cause}")
            markers = pair.collected[-1]
            tests = self._selection.among(markers)
            found = set(map(function_of, tests))
            if lost := [t for t in self._selection.ids or () if function_of(t) not in found]:
                self.notes.append(f"Left out, as not collected in a copy: {some(lost)}.")
            self._read_roles({test: markers[test] for test in tests})
            self.new = [test for test in tests if test not in pair.collected[0]]
            shared = {test: mode for test in tests if test not in self.new}
            for test, played in self._play_all(pair, shared, {}, discovering=True).items():
                self._admit(sample, test, mode, played)
            reports = self._finish(pair, sample)
        if starts_slowly and reports:
            everywhere = set.intersection(*(set(report["imported"]) for report in reports))
            self.tools.launcher.preload([m for m in reports[0]["imported"] if m in everywhere])

    def _read_roles(self, markers: Mapping[str, object]) -> None:
        for test, role in markers.items():
            if role and str(role).lower() != "guard":
                raise Refusal(
                    "bad_setting",
                    f"{test} has an autoresearch marker with {role!r}. "
                    'Its one form is `@pytest.mark.autoresearch(role="guard")`.',
                )
            if role:
                self.unscored.add(test)

    def _admit(self, sample: Sample, test: str, mode: str, played: Played) -> None:
        base, candidate = played.replies[0], played.replies[-1]
        if candidate.get("unawaited"):
            self.notes.append(
                f"{test} was left out: pytest-benchmark does not await an `async def`. "
                "Benchmark a function that runs it."
            )
        elif candidate["finished"] == "passed" and base["finished"] != "passed":
            self.new.append(test)
        elif candidate["finished"] == "passed":
            self.tests.append(test)
            self.descriptions[test] = candidate.get("description")
            self._record(sample, test, mode, played)

    def _play(
        self,
        sample: Sample,
        modes: Mapping[str, str],
        seed: int,
        stretches: Mapping[str, float] | None = None,
    ) -> None:
        with open_pair(self.tools.launcher, self.sides, Selection.of(modes), seed) as pair:
            for worker, found, errors in zip(
                pair.workers, pair.collected, pair.errors, strict=True
            ):
                if lost := [test for test in modes if test not in found]:
                    what = f"no longer collects {some(lost)} (ids must be alike in every process)"
                    raise worker.failure("error", what, errors)
            for test, played in self._play_all(pair, modes, stretches or {}).items():
                self._record(sample, test, modes[test], played)
            self._finish(pair, sample)

    def _play_all(
        self,
        pair: Pair,
        modes: Mapping[str, str],
        stretches: Mapping[str, float],
        discovering: bool = False,
    ) -> dict[str, Played]:
        results = {}
        for test, following in zip(modes, [*modes, None][1:], strict=False):
            pace, stretch = self._paces.get(test), stretches.get(test, 0.0)
            played = results[test] = pair.play(test, following, modes[test], pace, stretch)
            for worker, reply in zip(pair.workers, played.replies, strict=True):
                excused = discovering and self._may_be_new and worker.side.name == "base"
                if reply["finished"] in ("wrong", "failed") and not excused:
                    reason = "tests" if reply["finished"] == "wrong" else "error"
                    raise worker.failure(reason, f"failed in {test}", reply["output"])
        return results

    def _record(self, sample: Sample, test: str, mode: str, played: Played) -> None:
        _merge(sample, test, [reply["metrics"] for reply in played.replies])
        if timing := played.timing:
            scale = self._settings.scale(TIME)
            self._paces[test] = timing.pace
            self.candidate_seconds[test].append(timing.typical[-1])
            sample.timings[test] = timing
            sample.values[TIME][test] = tuple(seconds / scale for seconds in timing.typical)
        elif mode == "memory" and all(reply["found"] for reply in played.replies):
            scale = self._settings.scale(MEMORY)
            sample.values[MEMORY][test] = tuple(r["found"] / scale for r in played.replies)

    def _finish(self, pair: Pair, sample: Sample) -> list[dict[str, Any]]:
        reports = pair.finish()
        if len(reports) == len(self.sides):
            _merge(sample, HOOK, [report["metrics"] for report in reports])
            for loaded, report in zip(self.loaded, reports, strict=True):
                loaded.update(report["loaded"])
        return reports

    def _run_script(self, sample: Sample, seed: int) -> None:
        tools, found = self.tools, {}
        tools.launcher.await_quiet()
        for side in random.sample(self.sides, len(self.sides)):
            try:
                found[side.name] = run_script(
                    tools.script, side, seed, self._settings, tools.children, tools.timeout
                )
            except Failure:
                if not (self._may_be_new and side.name == "base" and not self.sources):
                    raise
                found[side.name] = {}
        _merge(sample, self._script_name, [found[side.name] for side in self.sides])

    def _require(self, sample: Sample, wanted: Mapping[str, Collection[str]]) -> None:
        for metric, sources in wanted.items():
            for source in sorted(sources):
                values = sample.values[metric].get(source) or [1.0] * (len(self.sides) - 1) + [
                    math.nan
                ]
                for side, value in zip(self.sides, values, strict=True):
                    if not math.isfinite(value):
                        what = f"is infinite, or beyond {_LARGEST:g},"
                        what = "is missing or not a number" if math.isnan(value) else what
                        message = f"The metric {metric} {what} in {source} on the {side.name}."
                        raise Failure("error", message, side=side.name)

    def _nothing_measured(self, metric: str, sample: Sample) -> Refusal:
        if metric in (TIME, MEMORY):
            cause = (
                f"{some(self.tests)} never called `benchmark`"
                if self.tests
                else "no test that uses the `benchmark` fixture was collected and ran"
            )
            script = f", or autoresearch_metric to a metric of {self._script_name}"
            return Refusal(
                "no_benchmarks",
                f"Nothing measures {metric}: {cause}. {' '.join(self.notes)} Set "
                "autoresearch_benchmarks to the files that hold the benchmarks"
                f"{script if self.tools.script.is_file() else ''}.".replace(".  ", ". "),
            )
        known = some(sorted(name for name, found in sample.values.items() if found), 10)
        return Refusal(
            "no_benchmarks",
            f"Nothing reports the metric {metric}{f' (only {known})' if known else ''}. Report it "
            f"with `record_metric`, or print `METRIC {metric}=VALUE` from {self._script_name}.",
        )


def _merge(sample: Sample, source: str, reported: Sequence[Mapping[str, float]]) -> None:
    """A metric that one side lacks is NaN there. The built-in names are the plugin's own."""
    for metric in dict.fromkeys(name for side in reported for name in side):
        if metric not in (TIME, MEMORY):
            values = (side.get(metric, math.nan) for side in reported)
            sample.values[metric][source] = tuple(
                math.inf if abs(value) > _LARGEST else value for value in values
            )
