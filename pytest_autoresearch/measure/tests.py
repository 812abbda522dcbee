"""Metrics from the tests: their `benchmark` calls, what they record, and the metrics hook."""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import Pair, TestRun, open_pair
from pytest_autoresearch.measure.turns import Pace
from pytest_autoresearch.measure.values import merge
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import Selection, function_of
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import (
    CANDIDATE,
    Benchmark,
    Plan,
    Probe,
    Request,
    Sample,
    Sight,
)
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers, Settings
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import some
from pytest_autoresearch.worker.protocol import (
    Audit,
    ChangedLines,
    Marker,
    Mode,
    Outcome,
    Start,
    UnrunLines,
)

HOOK = "pytest_autoresearch_metrics"
_SLOW_START_SECONDS = 0.4
# The pairs after which a new parent brings a new hash seed and address layout.
_NEW_PARENT_AFTER = (2, 6, 13, 28, 60)
_NAMES_AN_EXCEPTION = re.compile(r"[\w.]+(: |$)|assert ")
_REASONS = {Outcome.WRONG: Reason.TESTS, Outcome.FAILED: Reason.ERROR}


class TestSource:
    """The candidate is the last side. The `excused` ones may fail at discovery."""

    def __init__(
        self,
        launcher: Launcher,
        sides: Sequence[Tree],
        selection: Selection,
        excused: Collection[str] = (),
        settings: Settings | None = None,
    ) -> None:
        self._launcher, self._sides = launcher, sides
        self._selection, self._excused = selection, excused
        self._settings = settings or sides[0].project.rules.settings
        self._forgetful: set[str] = set()
        self._tests: list[str] = []
        self._paces: dict[str, Pace] = {}
        self._pairs = 1

    def discover(self, seed: int) -> Plan:
        needed, plan = self._settings.needed_metrics, Plan(Sample())
        mode = Mode.TIME if TIME in needed else Mode.MEMORY if MEMORY in needed else Mode.ONCE
        if len(self._sides) > 1 and self._settings.max_pairs != 1:
            self._launcher.prepare_successor()
        began = time.monotonic()
        with open_pair(self._launcher, self._sides, self._selection, seed, True) as pair:
            starts_slowly = time.monotonic() - began > _SLOW_START_SECONDS
            shared = self._collected_on_all(pair, plan)
            starts = dict.fromkeys(shared, self._watching(mode))
            for test, run in self._run_all(pair, starts, {}, self._excused):
                if self._admit(plan, test, run, pair.collected[-1][test]):
                    self._record(plan.first, test, mode, run)
            audits = self._finish(pair, plan.first)
        if starts_slowly and audits:
            everywhere = set.intersection(*(set(audit.libraries) for audit in audits))
            self._launcher.preload([name for name in audits[0].libraries if name in everywhere])
        self._tests = [benchmark.id for benchmark in plan.benchmarks]
        if mode == Mode.TIME and MEMORY in needed and self._tests:
            self._run_pair(plan.first, dict.fromkeys(self._tests, Mode.MEMORY), Request(seed))
        return plan

    def sample(self, request: Request) -> Sample:
        if request.probe:
            return self._probe(request)
        self._renew_parent()
        for test in request.forget.keys() - self._forgetful:
            self._paces.pop(test, None)  # Its calls take longer now.
            self._forgetful.add(test)
        sample, wanted = Sample(), request.wanted
        timed, traced = wanted.get(TIME, set()), wanted.get(MEMORY, set())
        rest = set().union(*(wanted[metric] for metric in wanted if metric not in (TIME, MEMORY)))
        modes = {
            test: Mode.TIME if test in timed else Mode.ONCE
            for test in self._tests
            if test in timed or test in rest
        }
        if modes or HOOK in rest:
            self._run_pair(sample, modes, request)
        if traced:
            modes = {test: Mode.MEMORY for test in self._tests if test in traced}
            self._run_pair(sample, modes, request)
        return sample

    def profiles(self, tests: Collection[str]) -> list[Any]:
        runs, _ = self._untimed(tests, Start(Mode.PROFILE))
        return [run.replies[0].found for run in runs.values()]

    def unrun_lines(self, tests: Collection[str], changed: ChangedLines) -> UnrunLines | None:
        _, audits = self._untimed(tests, Start(Mode.ONCE), changed=changed)
        return audits[0].unrun

    def _watching(self, mode: Mode) -> Start:
        """A call that only reports a metric may take minutes, and is not repeated."""
        settings = self._settings
        return Start(
            mode,
            watched_calls=2 if {TIME, MEMORY}.intersection(settings.needed_metrics) else 1,
            looks=settings.answers != Answers.OFF,
            looks_before=len(self._sides) == 1,
            finds_memos=len(self._sides) > 1
            and settings.metric == TIME
            and not settings.allow_caching,
        )

    def _probe(self, request: Request) -> Sample:
        tests = [test for test in self._tests if test in request.probed]
        if request.probe == Probe.ANSWERS:
            # Other hash seeds show which orders are the base's only by chance.
            start = replace(self._watching(Mode.ONCE), finds_memos=False)
            runs, _ = self._untimed(tests, start, request.seed, afresh=True)
            return Sample(sights={test: _sights(run) for test, run in runs.items()})
        mode = Mode.STEPS if request.probe == Probe.STEPS else Mode.LINGERING
        runs, _ = self._untimed(tests, Start(mode, patience=request.patience), request.seed)
        found = {test: tuple(reply.found for reply in run.replies) for test, run in runs.items()}
        return Sample(steps=found) if mode == Mode.STEPS else Sample(lingering=found)

    def _untimed(
        self,
        tests: Collection[str],
        start: Start,
        seed: int = 0,
        afresh: bool = False,
        changed: ChangedLines | None = None,
    ) -> tuple[dict[str, TestRun], list[Audit]]:
        chosen = Selection.of(tests)
        with open_pair(self._launcher, self._sides, chosen, seed, False, afresh, changed) as pair:
            _require_collected(pair, tests)
            runs = dict(self._run_all(pair, dict.fromkeys(tests, start), {}))
            return runs, pair.finish()

    def _renew_parent(self) -> None:
        # A metric that repeats exactly is decided on two pairs, which must not share a hash seed.
        pairs = self._pairs if self._settings.metric == TIME else self._pairs + 1
        self._pairs += 1
        if len(self._sides) > 1 and self._tests:
            if pairs in _NEW_PARENT_AFTER:
                self._launcher.replace_parent()
            elif pairs + 2 in _NEW_PARENT_AFTER:
                self._launcher.prepare_successor()

    def _collected_on_all(self, pair: Pair, plan: Plan) -> list[str]:
        for worker, errors in zip(pair.workers, pair.errors, strict=True):
            if errors and worker.side.name not in self._excused:
                raise worker.failure(Reason.ERROR, "could not collect the benchmarks", errors)
            if errors:
                cause = _cause(errors)
                plan.notes.append(f"The {worker.side.name} could not collect all tests: {cause}")
        on_base, on_candidate = pair.collected[0], pair.collected[-1]
        tests = self._selection.among(on_candidate)
        found = set(map(function_of, tests))
        if lost := [test for test in self._selection.ids or () if function_of(test) not in found]:
            plan.notes.append(f"Left out, as not collected in a copy: {some(lost)}.")
        plan.new.extend(test for test in tests if test not in on_base)
        if self._sides[-1].name in self._excused:
            plan.removed.extend(test for test in on_base if test not in on_candidate)
        return [test for test in tests if test in on_base]

    def _admit(self, plan: Plan, test: str, run: TestRun, marker: Marker) -> bool:
        if marker.mistake:
            raise Refusal(
                Reason.BAD_SETTING,
                f"{test} has an autoresearch marker with {marker.mistake}. "
                'It takes `role="guard"`, and `answer=False` or `answer=KEY_FUNCTION`.',
            )
        base, candidate = run.replies[0], run.replies[-1]
        if candidate.unawaited and not base.unawaited and CANDIDATE not in self._excused:
            raise Failure(
                Reason.ANSWERS,
                f"{test} answers otherwise than the base: it now calls an `async def`, which "
                "returns a coroutine and leaves the work undone.",
            )
        if candidate.unawaited or base.unawaited:
            plan.notes.append(
                f"{test} was left out: pytest-benchmark does not await an `async def`. "
                "Benchmark a function that runs it."
            )
        elif candidate.outcome == base.outcome == Outcome.PASSED:
            plan.benchmarks.append(Benchmark(test, marker.is_guard, candidate.description))
            return True
        elif candidate.outcome == Outcome.PASSED:
            plan.new.append(test)
        elif base.outcome == Outcome.PASSED:
            plan.removed.append(test)
        elif candidate.outcome != Outcome.SKIPPED:
            plan.notes.append(
                f"{test} was left out, as it fails on both sides: {_cause(candidate.output)}"
            )
        return False

    def _run_pair(self, sample: Sample, modes: Mapping[str, Mode], request: Request) -> None:
        with open_pair(self._launcher, self._sides, Selection.of(modes), request.seed) as pair:
            _require_collected(pair, modes)
            starts = {
                test: Start(
                    mode, finds_memos=bool(request.forget), forget=request.forget.get(test, [])
                )
                for test, mode in modes.items()
            }
            for test, run in self._run_all(pair, starts, request.stretches):
                self._record(sample, test, modes[test], run)
            if not sample.setup:
                sample.setup.extend(pair.setup_seconds)
            self._finish(pair, sample)

    def _run_all(
        self,
        pair: Pair,
        starts: Mapping[str, Start],
        stretches: Mapping[str, float],
        excused: Collection[str] = (),
    ) -> Iterator[tuple[str, TestRun]]:
        for test, following in zip(starts, [*starts, None][1:], strict=False):
            start = replace(starts[test], test=test, following=following)
            run = pair.run(start, self._paces.get(test), stretches.get(test, 0.0))
            for worker, reply in zip(pair.workers, run.replies, strict=True):
                if reply.outcome in _REASONS and worker.side.name not in excused:
                    raise worker.failure(_REASONS[reply.outcome], f"failed in {test}", reply.output)
            yield test, run

    def _record(self, sample: Sample, test: str, mode: Mode, run: TestRun) -> None:
        merge(sample.values, test, [reply.metrics for reply in run.replies])
        if all(reply.seen for reply in run.replies):
            sample.sights[test] = _sights(run)
        if run.timing and run.pace:
            self._paces[test], sample.timings[test] = run.pace, run.timing
            metric, found = TIME, list(run.timing.typical)
        elif mode == Mode.MEMORY and all(reply.found for reply in run.replies):
            metric, found = MEMORY, [reply.found for reply in run.replies]
        else:
            return
        scale = self._settings.scale(metric)
        sample.values.setdefault(metric, {})[test] = tuple(value / scale for value in found)

    def _finish(self, pair: Pair, sample: Sample) -> list[Audit]:
        audits = pair.finish()
        if len(audits) == len(self._sides):
            merge(sample.values, HOOK, [audit.metrics for audit in audits])
            sample.newly_loaded.update(set(audits[-1].loaded).difference(audits[0].loaded))
        return audits


def _cause(report: str) -> str:
    """The line of pytest's report that names the exception."""
    lines = report.strip().splitlines() or [""]
    marked = (line.removeprefix("E ").strip() for line in lines if line.startswith("E "))
    named = [line for line in marked if _NAMES_AN_EXCEPTION.match(line)]
    return (named or lines)[-1].removeprefix("E ").strip()[:300]


def _require_collected(pair: Pair, tests: Collection[str]) -> None:
    for worker, found, errors in zip(pair.workers, pair.collected, pair.errors, strict=True):
        if lost := [test for test in tests if test not in found]:
            what = f"no longer collects {some(lost)} (ids must be alike in every process)"
            raise worker.failure(Reason.ERROR, what, errors)


def _sights(run: TestRun) -> tuple[Sight, ...]:
    return tuple(Sight(**vars(reply.seen)) if reply.seen else Sight() for reply in run.replies)
