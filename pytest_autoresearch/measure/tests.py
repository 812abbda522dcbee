"""Metrics from the tests: their `benchmark` calls, what they record, and the metrics hook."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import Pair, TestRun, open_pair
from pytest_autoresearch.measure.turns import Pace
from pytest_autoresearch.measure.values import merge
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Selection, function_of
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import Benchmark, Plan, Request, Sample
from pytest_autoresearch.model.settings import MEMORY, TIME
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import some
from pytest_autoresearch.worker.protocol import Audit, Mode, Outcome, Start

HOOK = "pytest_autoresearch_metrics"
_SLOW_START_SECONDS = 0.4
# The pairs after which a new parent brings a new hash seed and address layout.
_NEW_PARENT_AFTER = (2, 6, 13, 28, 60)
_REASONS = {Outcome.WRONG: Reason.TESTS, Outcome.FAILED: Reason.ERROR}


class TestSource:
    """The candidate is the last side. The `excused` ones may fail at discovery."""

    def __init__(
        self,
        launcher: Launcher,
        sides: Sequence[Tree],
        selection: Selection,
        excused: Collection[str] = (),
    ) -> None:
        self._launcher, self._sides = launcher, sides
        self._selection, self._excused = selection, excused
        self._settings = sides[0].project.rules.settings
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
            for test, run in self._run_all(pair, dict.fromkeys(shared, mode), {}, self._excused):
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
        if request.count_steps:
            counted = self.probe(request.count_steps, Mode.STEPS)
            return Sample(steps={test: tuple(found) for test, found in counted.items()})
        self._renew_parent()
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

    def probe(self, tests: Collection[str], mode: Mode) -> dict[str, list[Any]]:
        """What one of `worker.probes` finds on each side."""
        with open_pair(self._launcher, self._sides, Selection.of(tests), 0) as pair:
            runs = dict(self._run_all(pair, dict.fromkeys(tests, mode), {}))
            pair.finish()
        return {test: [reply.found for reply in run.replies] for test, run in runs.items()}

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
                cause = errors.strip().rpartition("\n")[2].removeprefix("E").strip()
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

    def _admit(self, plan: Plan, test: str, run: TestRun, role: object) -> bool:
        if role and str(role).lower() != "guard":
            raise Refusal(
                Reason.BAD_SETTING,
                f"{test} has an autoresearch marker with {role!r}. "
                'Its one form is `@pytest.mark.autoresearch(role="guard")`.',
            )
        base, candidate = run.replies[0], run.replies[-1]
        if candidate.unawaited:
            plan.notes.append(
                f"{test} was left out: pytest-benchmark does not await an `async def`. "
                "Benchmark a function that runs it."
            )
        elif candidate.outcome == base.outcome == Outcome.PASSED:
            plan.benchmarks.append(Benchmark(test, bool(role), candidate.description))
            return True
        elif candidate.outcome == Outcome.PASSED:
            plan.new.append(test)
        elif base.outcome == Outcome.PASSED:
            plan.removed.append(test)
        elif candidate.outcome != Outcome.SKIPPED:
            plan.notes.append(f"{test} was left out: it fails on both sides.")
        return False

    def _run_pair(self, sample: Sample, modes: Mapping[str, Mode], request: Request) -> None:
        with open_pair(self._launcher, self._sides, Selection.of(modes), request.seed) as pair:
            for worker, found, errors in zip(
                pair.workers, pair.collected, pair.errors, strict=True
            ):
                if lost := [test for test in modes if test not in found]:
                    what = f"no longer collects {some(lost)} (ids must be alike in every process)"
                    raise worker.failure(Reason.ERROR, what, errors)
            for test, run in self._run_all(pair, modes, request.stretches):
                self._record(sample, test, modes[test], run)
            self._finish(pair, sample)

    def _run_all(
        self,
        pair: Pair,
        modes: Mapping[str, Mode],
        stretches: Mapping[str, float],
        excused: Collection[str] = (),
    ) -> Iterator[tuple[str, TestRun]]:
        for test, following in zip(modes, [*modes, None][1:], strict=False):
            start = Start(test, following, modes[test])
            run = pair.run(start, self._paces.get(test), stretches.get(test, 0.0))
            for worker, reply in zip(pair.workers, run.replies, strict=True):
                if reply.outcome in _REASONS and worker.side.name not in excused:
                    raise worker.failure(_REASONS[reply.outcome], f"failed in {test}", reply.output)
            yield test, run

    def _record(self, sample: Sample, test: str, mode: Mode, run: TestRun) -> None:
        merge(sample.values, test, [reply.metrics for reply in run.replies])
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
