"""Metrics from the workers: benchmarks' calls, what tests record, and the metrics hook."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from pytest_autoresearch.measure.discovery import Discovery
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import PairSetup, TestRun
from pytest_autoresearch.measure.rounds import Order, Round, Rounds
from pytest_autoresearch.measure.values import merge
from pytest_autoresearch.model.answers import Observation
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.samples import BASE, CANDIDATE, Plan, Probe, Request, Sample
from pytest_autoresearch.model.settings import MEMORY, TIME, Settings
from pytest_autoresearch.process import memory
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.worker.answers import files
from pytest_autoresearch.worker.protocol import ChangedLines, Mode, Recorded, Start, UnrunLines

HOOK = "pytest_autoresearch_metrics"
_SLOW_START_SECONDS = 0.15
_SMALL_PAIR_BYTES = 200 * 2**20
# A copy of up to so many files is searched for written ones around every watched call.
_SMALL_COPY = 300
# The pairs after which a new parent brings a new hash seed and address layout.
_NEW_PARENT_AFTER = (2, 7, 13, 27, 61)


class Imported(NamedTuple):
    packages: set[str]
    # The project's own.
    files: set[str]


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
        self._rounds = Rounds(launcher, sides, self._settings)
        # The benchmarks whose calls take longer than at first, and why.
        self._slowed: set[tuple[str, str]] = set()
        self._tests: list[str] = []
        self._pairs, self._is_watched = 0, True
        self._confirmations = 0
        self._searches_copy = False

    def discover(self, seed: int, seconds: float = math.inf, watches: bool = True) -> Plan:
        self._rounds.deadline = self._launcher.clock() + seconds
        needed = self._settings.needed_metrics
        mode = Mode.TIME if TIME in needed else Mode.MEMORY if MEMORY in needed else Mode.ONCE
        self._is_watched = watches
        self._rounds.paces.clear()  # A watched call is repeated, however long it is.
        if watches and len(self._sides) > 1 and self._settings.max_pairs != 1:
            self._launcher.prepare_successor()
            if self._pairs > 1 and self._launcher.renews_parents:
                self._launcher.replace_parent()
        if watches:  # What the gate writes would pass for a call's answer.
            self._launcher.await_neighbour()
        self._pairs += 1
        pinned = self._sides[0].project.rules.pinned
        if pinned and set(needed) <= {TIME, MEMORY}:
            self._rounds.self_contained = pinned.side_by_side
        discovery = Discovery(self._launcher, self._rounds, self._selection, self._excused)
        # Calls that report a metric, and commands, are long beside the search of a large copy.
        is_large = any(islice(files.stamps([str(self._sides[-1].top)]), _SMALL_COPY, None))
        self._searches_copy = mode == Mode.ONCE or bool(self._settings.command) or not is_large
        began = time.time_ns()
        start = replace(self._watching(mode), looks_before=True) if watches else Start(mode)
        plan, found = discovery.run(start, seed)
        self._tests = [benchmark.id for benchmark in plan.benchmarks]
        self._record(plan.first, dict.fromkeys(self._tests, mode), found)
        if start.looks and not self._searches_copy and self._tests:
            self._look_again_if_written(plan, began, seed)
        if self._rounds.start_seconds > _SLOW_START_SECONDS and (audits := found.audits):
            everywhere = set.intersection(*(set(audit.libraries) for audit in audits))
            self._launcher.preload([name for name in audits[0].libraries if name in everywhere])
        plan = structs.replace(plan, lanes=self._plan_lanes(plan, found))
        if mode == Mode.TIME and MEMORY in needed and self._tests:
            self._run_pairs([plan.first], dict.fromkeys(self._tests, Mode.MEMORY), [Request(seed)])
        return plan

    def imports(self, seed: int) -> Imported | None:
        """From one run of each benchmark, in place of `discover`. None if a side fails in any."""
        discovery = Discovery(self._launcher, self._rounds, self._selection, self._excused)
        try:
            plan, found = discovery.run(Start(Mode.ONCE), seed)
        except Failure:
            return None
        if plan.new or plan.removed or not plan.benchmarks:
            return None
        packages = {name for audit in found.audits for name in audit.packages}
        return Imported(packages, {path for audit in found.audits for path in audit.loaded})

    def _look_again_if_written(self, plan: Plan, since: int, seed: int) -> None:
        """One search of a large copy shows whether each call needs its own."""
        stamps = files.stamps(str(side.top) for side in self._sides)
        if any(changed >= since for _, (changed, _) in stamps):
            self._searches_copy, observations = True, plan.first.observations
            start = replace(self._watching(Mode.ONCE), looks_before=True, finds_memos=False)
            for test, run in self._run_once(
                list(observations), start, PairSetup(seed)
            ).runs.items():
                observations[test] = tuple(
                    replace(first, answers=again.answers, is_blank=again.is_blank)
                    for first, again in zip(observations[test], _observations(run), strict=True)
                )

    def samples(self, requests: Sequence[Request], seconds: float = math.inf) -> list[Sample]:
        """All of them want the same benchmarks."""
        self._rounds.deadline = self._launcher.clock() + seconds
        if requests[0].probe:
            return list(map(self._probe, requests))
        for _ in requests:
            self._renew_parent()
        slowed = {(test, "forget") for test in requests[0].forget}
        slowed |= {(test, "put_off") for test in requests[0].put_off}
        for test, _ in slowed - self._slowed:
            self._rounds.paces.pop(test, None)
        self._slowed |= slowed
        samples, wanted = [Sample() for _ in requests], requests[0].wanted
        timed, traced = wanted.get(TIME, set()), wanted.get(MEMORY, set())
        rest = set().union(*(wanted[metric] for metric in wanted if metric not in (TIME, MEMORY)))
        modes = {
            test: Mode.TIME if test in timed else Mode.ONCE
            for test in self._tests
            if test in timed or test in rest
        }
        if modes or HOOK in rest:
            self._run_pairs(samples, modes, requests)
        if traced:
            modes = {test: Mode.MEMORY for test in self._tests if test in traced}
            self._run_pairs(samples, modes, requests)
        return samples

    def _run_once(self, tests: Collection[str], start: Start, pair_setup: PairSetup) -> Round:
        return self._rounds.run([Order(dict.fromkeys(tests, start), pair_setup)])[0]

    def record(self, starts: Mapping[str, Start], seed: int) -> dict[str, list[list[Recorded]]]:
        """After `discover`: by test and side, what the profilers found."""
        self._rounds.paces.clear()  # A profiler makes the calls longer.
        (found,) = self._rounds.run([Order(starts, PairSetup(seed))])
        return {test: [each.found or [] for each in found.runs[test].replies] for test in starts}

    def takes_turns(self, test: str) -> bool:
        return not (self._rounds.is_exclusive or test in self._rounds.exclusive)

    def unrun_lines(self, tests: Collection[str], changed: ChangedLines) -> UnrunLines | None:
        return (
            self._run_once(tests, Start(Mode.ONCE), PairSetup(seed=0, changed=changed))
            .audits[0]
            .unrun
        )

    def _watching(self, mode: Mode) -> Start:
        """A call that only reports a metric may take minutes, and is not repeated."""
        settings = self._settings
        return Start(
            mode,
            watched_calls=2 if {TIME, MEMORY}.intersection(settings.needed_metrics) else 1,
            looks=settings.compares_answers,
            searches_copy=self._searches_copy,
            finds_memos=len(self._sides) > 1
            and settings.metric == TIME
            and not settings.allow_caching,
        )

    def _probe(self, request: Request) -> Sample:
        tests = [test for test in self._tests if test in request.probed]
        if request.probe in (Probe.ANSWERS, Probe.WHOLE_ANSWERS):
            # Other hash seeds show which orders are the base's only by chance, and swapped names
            # show what a fixture made of AUTORESEARCH_SIDE.
            self._confirmations += 1
            aliases = {BASE: CANDIDATE, CANDIDATE: BASE} if self._confirmations % 3 == 2 else {}
            pair_setup = PairSetup(request.seed, origin=self._launcher.afresh(), aliases=aliases)
            is_whole = request.probe == Probe.WHOLE_ANSWERS
            start = replace(self._watching(Mode.ONCE), reads_whole=is_whole, finds_memos=False)
            runs = self._run_once(tests, start, pair_setup).runs
            return Sample(observations={test: _observations(run) for test, run in runs.items()})
        mode = Mode.STEPS if request.probe == Probe.STEPS else Mode.LINGERING
        runs = self._run_once(
            tests, Start(mode, patience=request.patience), PairSetup(request.seed)
        ).runs
        found = {test: tuple(reply.found for reply in run.replies) for test, run in runs.items()}
        found = {test: each for test, each in found.items() if None not in each}
        return Sample(steps=found) if mode == Mode.STEPS else Sample(lingering=found)

    def _renew_parent(self) -> None:
        # A metric that repeats exactly is decided on two pairs, which must not share a hash seed.
        pairs = self._pairs if self._settings.metric == TIME else self._pairs + 1
        self._pairs += 1
        # Most losers are gone before a second parent could have started.
        is_worth_it = self._is_watched or pairs > _NEW_PARENT_AFTER[0]
        if is_worth_it and len(self._sides) > 1 and self._tests and self._launcher.renews_parents:
            if pairs in _NEW_PARENT_AFTER:
                self._launcher.replace_parent()
            elif pairs + 2 in _NEW_PARENT_AFTER:
                self._launcher.prepare_successor()

    def _run_pairs(
        self, samples: Sequence[Sample], modes: Mapping[str, Mode], requests: Sequence[Request]
    ) -> None:
        forget, put_off = requests[0].forget, requests[0].put_off
        starts = {
            test: Start(
                mode,
                finds_memos=bool(forget),
                forget=forget.get(test, []),
                put_off=put_off.get(test) if mode == Mode.TIME else None,
            )
            for test, mode in modes.items()
        }
        orders = [Order(starts, PairSetup(each.seed), each.stretches) for each in requests]
        for sample, found in zip(samples, self._rounds.run(orders), strict=True):
            self._record(sample, modes, found)
            if not sample.setup:
                sample.setup.extend(found.setup_seconds)

    def _plan_lanes(self, plan: Plan, found: Round) -> int:
        rounds, benchmarks = self._rounds, plan.benchmarks
        rounds.self_contained = {
            each.id: each.seconds for each in benchmarks if each.is_self_contained
        }
        # Other metrics are whatever the project makes of a pair, perhaps of all its tests.
        if set(self._settings.needed_metrics) - {TIME, MEMORY}:
            rounds.lanes = 1
        if (peak := sum(audit.peak_bytes for audit in found.audits)) > _SMALL_PAIR_BYTES:
            rounds.lanes = max(1, min(rounds.lanes, memory.available() // 2 // peak))
        return rounds.lanes if rounds.self_contained else 1

    def _record(self, sample: Sample, modes: Mapping[str, Mode], found: Round) -> None:
        for test, mode in modes.items():
            self._record_test(sample, test, mode, found.runs[test])
        if len(audits := found.audits) == len(self._sides):
            merge(sample.values, HOOK, [audit.metrics for audit in audits])
            sample.newly_loaded.update(set(audits[-1].loaded).difference(audits[0].loaded))

    def _record_test(self, sample: Sample, test: str, mode: Mode, run: TestRun) -> None:
        merge(sample.values, test, [reply.metrics for reply in run.replies])
        if all(reply.observation for reply in run.replies):
            sample.observations[test] = _observations(run)
        if run.timing and run.pace:
            after = tuple(reply.seconds_after for reply in run.replies)
            self._rounds.paces[test] = run.pace
            sample.timings[test] = structs.replace(run.timing, after=after)
            metric, found = TIME, list(run.timing.typical)
        elif mode == Mode.MEMORY and all(reply.found for reply in run.replies):
            metric, found = MEMORY, [reply.found for reply in run.replies]
        else:
            return
        scale = self._settings.scale(metric)
        sample.values.setdefault(metric, {})[test] = tuple(value / scale for value in found)


def _observations(run: TestRun) -> tuple[Observation, ...]:
    return tuple(reply.observation or Observation() for reply in run.replies)
