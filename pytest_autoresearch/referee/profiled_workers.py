"""Profile the candidate's benchmarks, or both sides' to explain a change."""

import linecache
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from posixpath import relpath

from msgspec import structs

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.ids import is_command, module_of
from pytest_autoresearch.model.job import ExplanationJob, ProfileJob
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.profile import BenchmarkProfile, Function, HotLine, Kind, Profiles
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers, Settings
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.model.verdict import GateReport, Row, Verdict
from pytest_autoresearch.referee.dependencies import Dependencies
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.stats import shares
from pytest_autoresearch.stats.causes import causes
from pytest_autoresearch.stats.shares import Amounts
from pytest_autoresearch.text import short, some
from pytest_autoresearch.worker.protocol import Aspect, Home, Mode, Recorded, Start

# With as many samples, two standard errors of a share are at most one and a half points.
_ENOUGH_SAMPLES = 4400
# Each process has a bias of its own, which more samples in it do not lessen.
_PROCESSES = 3
# Sampling for this long tells a change of 10% from noise.
_SECONDS_FOR_A_TENTH = 0.6


@dataclass(frozen=True)
class _Effort:
    """Seconds of sampling, in all and for one benchmark, and of tracing one call's lines."""

    in_all: float
    least: float
    most: float
    one_call: float


_BY_BENCHMARK = _Effort(in_all=20, least=0.5, most=1.5, one_call=20)
_TOGETHER = _Effort(in_all=0.5, least=0.02, most=0.5, one_call=3)


def profile(job: ProfileJob, prepared: PreparedJob) -> Verdict:
    return _Profiling(prepared, {CANDIDATE: job.candidate}).profile(job.by_benchmark)


def explain(job: ExplanationJob, prepared: PreparedJob) -> Verdict:
    return _Profiling(prepared, {BASE: job.base, CANDIDATE: job.candidate}).explain(job.rows)


def _settings_for_profiling(settings: Settings) -> Settings:
    """Under a metric of the project's own, it is time that is profiled."""
    if settings.metric not in (TIME, MEMORY):
        settings = structs.replace(settings, metric=TIME, unit="µs")
    return structs.replace(
        settings, guards=(), answers=Answers.OFF, allow_caching=True, max_pairs=1
    )


class _Profiling:
    def __init__(self, prepared: PreparedJob, commits: dict[str, str]) -> None:
        job, names = prepared.job, list(commits)
        assert job.selection
        prepared.sides.lay_out(commits)
        if job.tests_from:
            prepared.share_tests(job.tests_from, GateReport(), job.selection, names)
        Dependencies(prepared).require(job.selection)
        self._job, self._progress = job, prepared.resources.progress
        self._root = prepared.sides.side(CANDIDATE).rootdir
        self._settings = _settings_for_profiling(job.rules.settings)
        if self._settings.metric == MEMORY and sys.platform == "win32":
            message = (
                "Memory is profiled with memray, which Windows lacks. Use WSL, or profile time."
            )
            raise Refusal(Reason.BAD_SETTING, message)
        # One benchmark that cannot run is no reason to say nothing of the others.
        excused = names if len(names) > 1 else []
        self._source = prepared.tests(names, job.selection, excused, self._settings)
        self._progress("finding the benchmarks")
        plan = self._source.discover(job.seed)
        values, is_time = (
            plan.first.values.get(self._settings.metric, {}),
            self._settings.metric == TIME,
        )
        self._values = {test: values[test] for test in values if is_time or not is_command(test)}
        self._notes = plan.told
        protected = prepared.protected(
            module_of(test) for test in self._values if not is_command(test)
        )
        self._is_test = cache(
            lambda path: protected.covers(path) or is_test_module(path, job.rules.test_names)
        )

    def profile(self, is_thorough: bool) -> Verdict:
        if not self._values:
            cause = (
                "There is no benchmark to profile. autoresearch_benchmarks can name their files."
            )
            if self._settings.metric == MEMORY and self._settings.command:
                cause = "Of a command, only the time can be profiled."
            raise Refusal(Reason.NO_BENCHMARKS, " ".join([cause, *self._notes]))
        effort = _BY_BENCHMARK if is_thorough else _TOGETHER
        seconds = min(max(effort.in_all / len(self._values), effort.least), effort.most)
        seconds = min(seconds, (self._settings.max_time or math.inf) / len(self._values))
        starts = [Start(Mode.PROFILE, aspect=Aspect.CALLS, seconds=seconds / 20)]
        if self._settings.metric == TIME:
            tracing = Start(
                Mode.PROFILE, aspect=Aspect.LINES, seconds=seconds / 2, patience=effort.one_call
            )
            starts.append(tracing)
        passes = self._passes_for_stacks(seconds, _PROCESSES if is_thorough else 1)
        recorded = self._record(passes + [dict.fromkeys(self._values, each) for each in starts])
        found = {test: self._amounts(sides[0]) for test, sides in recorded.items()}
        found = {test: amounts for test, amounts in found.items() if amounts.whole}
        if is_thorough and (few := [t for t in found if 0 < found[t].samples < _ENOUGH_SAMPLES]):
            self._notes.append(f"Shares are rough in {some(few)}, which gave few samples.")
        overall = shares.together(list(found.values()))
        profiles = Profiles(
            self._settings.metric,
            self._settings.unit,
            shares.hot_spots(overall, _is_project),
            self._with_text(shares.hot_lines(overall, _is_project)),
            {test: self._of_one(test, found[test]) for test in found if is_thorough},
        )
        return Verdict(Status.MEASURED, None, "", notes=self._notes, profiles=profiles)

    def _passes_for_stacks(self, seconds: float, most: int) -> list[dict[str, Start]]:
        """Only short calls are sampled in several, as each pass makes at least one."""
        passes: list[dict[str, Start]] = [{} for _ in range(most)]
        for test, values in self._values.items():
            is_short = self._settings.metric == TIME and (
                values[0] * self._settings.scale(TIME) < seconds / most
            )
            own = passes if is_short else passes[:1]
            for starts in own:
                starts[test] = self._start_for_stacks(seconds / len(own))
        return [starts for starts in passes if starts]

    def _of_one(self, test: str, amounts: Amounts) -> BenchmarkProfile:
        functions, lines = shares.hot_spots(amounts), self._with_text(shares.hot_lines(amounts))
        return BenchmarkProfile(self._values[test][0], functions, lines, shares.graph(amounts))

    def explain(self, rows: Mapping[str, Row]) -> Verdict:
        starts = {}
        for test, row in rows.items():
            if test in self._values:
                tenths = max(abs(math.log(row.ratio or 1)) / 0.1, 0.6)
                starts[test] = self._start_for_stacks(max(_SECONDS_FOR_A_TENTH / tenths**2, 0.05))
        selected = self._job.selection and self._job.selection.ids
        if lost := [test for test in selected or () if test in rows and test not in starts]:
            self._notes.append(f"{some(lost)} could not be profiled on both sides.")
        elif not starts:
            self._notes.append("None of the measured benchmarks is selected.")
        found = []
        for test, recorded in self._record([starts] if starts else []).items():
            before, after = map(self._amounts, recorded)
            if not (before.whole and after.whole):
                continue
            row, ratio = rows[test], after.whole / before.whole
            if self._settings.metric == TIME and not self._source.takes_turns(test):
                ratio = row.ratio or ratio  # The machine's speed changed between the two.
            values = (row.base or 0.0, row.candidate or 0.0)
            if named := causes(test, (before, after), values, ratio):
                found += named
            else:
                self._notes.append(
                    f"In {short(test)}, no function's change stands out of the noise."
                )
        return Verdict(Status.MEASURED, None, "", notes=self._notes, causes=found)

    def _start_for_stacks(self, seconds: float) -> Start:
        if self._settings.metric == MEMORY:
            return Start(Mode.PROFILE, aspect=Aspect.ALLOCATIONS)
        return Start(Mode.TIME, aspect=Aspect.STACKS, seconds=seconds)

    def _record(self, passes: Sequence[Mapping[str, Start]]) -> dict[str, list[list[Recorded]]]:
        """Each pass has fresh workers, since a pedantic benchmark may bear only one call."""
        found: dict[str, list[list[Recorded]]] = {}
        for number, starts in enumerate(passes, 1):
            self._progress(f"profiling, pass {number} of {len(passes)}")
            for test, sides in self._source.record(starts, self._job.seed).items():
                for so_far, more in zip(
                    found.setdefault(test, [[] for _ in sides]), sides, strict=True
                ):
                    so_far += more
        self._tell_of_limits(
            {test: [part for side in sides for part in side] for test, sides in found.items()}
        )
        return found

    def _tell_of_limits(self, recorded: Mapping[str, list[Recorded]]) -> None:
        limits: dict[str, Callable[[list[Recorded]], bool]] = {
            "Nothing was recorded in {}: it ran no Python of this environment, or too little.": (
                lambda parts: not any(part.stacks for part in parts)
            ),
            "Other threads or processes work in {}. Only the wait for them is in the profile.": (
                lambda parts: any(part.has_company for part in parts)
            ),
            "The lines of {} are from the first part of a call, as tracing it takes too long.": (
                lambda parts: any(part.is_cut for part in parts)
            ),
        }
        for sentence, applies in limits.items():
            if tests := [test for test, parts in recorded.items() if applies(parts)]:
                self._notes.append(sentence.format(some(tests)))

    def _amounts(self, parts: Iterable[Recorded]) -> Amounts:
        found = Amounts()
        for part in parts:
            functions, runs = [self._function(*each) for each in part.functions], part.runs or 1
            for numbers, amount in part.stacks:
                found.stacks[tuple(functions[n] for n in numbers)] += amount / runs
            for numbers, amount in part.calls:
                found.calls[tuple(functions[n] for n in numbers)] += amount / runs
            for (number, line), amount in part.lines:
                found.lines[functions[number], line] += amount / runs
            found.samples += part.samples
        return found

    def _function(self, home: Home, file: str, line: int, name: str) -> Function:
        if home != Home.PROJECT:
            return Function(
                name, file, line, Kind.BUILT_IN if home == Home.BUILT_IN else Kind.LIBRARY
            )
        kind = Kind.TEST if self._is_test(file) else Kind.PROJECT
        return Function(name, relpath(f"/{file}", f"/{self._job.rules.root}"), line, kind)

    def _with_text(self, lines: list[HotLine]) -> list[HotLine]:
        linecache.clearcache()  # The copy may have held another commit.
        return [
            structs.replace(
                each, text=linecache.getline(str(self._root / each.file), each.line).strip()[:200]
            )
            for each in lines
        ]


def _is_project(function: Function) -> bool:
    return function.kind == Kind.PROJECT
