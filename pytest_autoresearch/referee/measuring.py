"""Measure the two sides of a job, once its gate is green."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from pytest_autoresearch.measure.combined import CombinedSource
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.script import ScriptSource
from pytest_autoresearch.measure.tests import TestSource
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import function_of, is_command
from pytest_autoresearch.model.job import Job, Purpose, Selection
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import GateReport, Verdict
from pytest_autoresearch.referee import blame, drift, unrun
from pytest_autoresearch.referee.bench import Bench
from pytest_autoresearch.referee.decision import decide, needs_base
from pytest_autoresearch.sides.layout import Sides
from pytest_autoresearch.text import some
from pytest_autoresearch.worker.protocol import ChangedLines, UnrunLines


class Measuring:
    def __init__(
        self, job: Job, bench: Bench, sides: Sides, launcher: Launcher, selection: Selection
    ) -> None:
        self._job, self._bench, self._selection = job, bench, selection
        self._sides, self._launcher = sides, launcher

    def verdict(self, removed: list[str]) -> Verdict:
        """`removed` are benchmarks that the base had, before it was given the candidate's tests."""
        linked = self._sides.linked_stamps()
        verdict = self._sharing_if_need_be(removed)
        if written := [
            p for p, stamp in self._sides.linked_stamps().items() if stamp != linked.get(p, stamp)
        ]:
            note = f"Warning: {some(written)} is too large to copy, and changed while in use."
            return structs.replace(verdict, notes=[*verdict.notes, note])
        return verdict

    def _sharing_if_need_be(self, removed: list[str]) -> Verdict:
        """A benchmark may need a file that only another test makes."""
        try:
            return self._verdict(removed)
        except (Failure, Refusal) as error:
            may_lack_a_file = error.reason in (
                Reason.ERROR,
                Reason.TESTS,
                Reason.BASE_FAILS,
                Reason.NO_BENCHMARKS,
            )
            if not (may_lack_a_file and (shared := self._sides.share_leavings())):
                raise
        verdict = self._verdict(removed)
        note = (
            f"Warning: the benchmarks need what the gate made ({some(shared)}), so both sides got "
            "one copy, and a change to how it is made was not measured. Make it in a fixture."
        )
        return structs.replace(verdict, notes=[*verdict.notes, note])

    def _verdict(self, removed: list[str]) -> Verdict:
        job = self._job
        if needs_base(job):
            verdict = self._compare(removed)
        else:
            verdict = decide(
                job, self._source(job, [CANDIDATE], self._selection), self._bench.progress
            )
        if verdict.status == Status.KEEP and (
            near := drift.near_the_limit(job, verdict.measurement)
        ):
            return self._against_baseline(verdict, near)
        return self._with_new_benchmarks(verdict) if job.times_new_benchmarks else verdict

    def unrun_note(
        self,
        by_gate: list[UnrunLines],
        changed: ChangedLines | None,
        report: GateReport,
        verdict: Verdict,
    ) -> list[str]:
        """Benchmarks that the gate did not run get their turn at what it left."""
        left = unrun.run_by_none(by_gate)
        others = [
            each.id
            for each in verdict.measurement.measured
            if function_of(each.id) not in report.passed and not is_command(each.id)
        ]
        if changed and left.lines and left.is_certain and others:
            source = TestSource(self._launcher, [self._sides.side(CANDIDATE)], self._selection)
            try:
                left = source.unrun_lines(others, replace(changed, lines=left.lines)) or left
            except Failure:
                left = replace(left, is_certain=False)
        if left.lines and self._job.rules.settings.command:
            left = replace(left, is_certain=False)  # A program's lines are not watched.
        return unrun.note(left)

    def _source(
        self, job: Job, names: Sequence[str], selection: Selection, excused: Sequence[str] = ()
    ) -> CombinedSource:
        sides, script = [self._sides.side(name) for name in names], None
        if path := job.rules.measure_script:
            children, await_quiet = self._bench.children, self._launcher.await_quiet
            script = ScriptSource(path, sides, children, await_quiet, excused)
        tests = TestSource(self._launcher, sides, selection, excused, job.rules.settings)
        return CombinedSource(job.rules.settings, names, tests, script, excused)

    def _compare(self, removed: list[str]) -> Verdict:
        """Only a failure that is the candidate's own stays a Failure."""
        job = self._job
        # A commit need not be able to run another's tests.
        commits = {BASE: job.base, CANDIDATE: job.candidate}
        excused = [name for name in commits if job.tests_from and commits[name] != job.tests_from]
        if job.search:  # One broken benchmark must not hide the others.
            excused = list(commits)
        blame.base_side(self._sides)
        source = self._source(job, [BASE, CANDIDATE], self._selection, excused)
        source.removed += removed
        try:
            return decide(job, source, self._bench.progress)
        except Failure as failure:
            if failure.side == BASE:
                raise blame.base_fails(failure, "without the candidate's change") from None
            if failure.reason in (Reason.TESTS, Reason.ERROR) and self._passes_alone(source):
                where = "only now and then, or only beside the base (try autoresearch_exclusive)"
                raise blame.base_fails(failure, where) from None
            raise

    def _passes_alone(self, failed: CombinedSource) -> bool:
        """Whether the candidate can repeat, with no twin beside it, the sample that it failed."""
        alone, request = self._source(self._job, [CANDIDATE], self._selection), failed.last_request
        try:
            plan = alone.discover(request.seed if request else self._job.seed)
            if request:
                alone.samples([request])
        except (Failure, Refusal):
            return False
        return all(plan.wanted[metric] >= found for metric, found in failed.wanted.items())

    def _against_baseline(self, verdict: Verdict, near: list[str]) -> Verdict:
        direct, selection = drift.direct_job(self._job), self._selection
        scored = [each.id for each in verdict.measurement.measured if not each.is_guard]
        if direct.rules.settings.metric == TIME and not direct.rules.settings.guards:
            selection = Selection.of(near if set(near) & set(scored) else [*near, scored[0]])
        self._bench.progress("measuring against the baseline")
        try:
            self._sides.lay_out({BASE: direct.base})
            source = self._source(direct, [BASE, CANDIDATE], selection)
            return drift.with_drift(
                self._job, verdict, decide(direct, source, self._bench.progress)
            )
        except (Failure, Refusal) as error:
            note = f"The keeps come near a limit, but the baseline could not be measured. {error}"
            return structs.replace(verdict, notes=[*verdict.notes, note])

    def _with_new_benchmarks(self, verdict: Verdict) -> Verdict:
        """They have no verdict, but a dashboard wants their first figures."""
        found = verdict.measurement
        with suppress(Refusal):  # None of them has the metric.
            if found.new:
                job = structs.replace(self._job, purpose=Purpose.BASELINE)
                alone = decide(
                    job, self._source(job, [CANDIDATE], Selection.of(found.new))
                ).measurement
                measured, seconds = found.measured + alone.measured, found.seconds | alone.seconds
                found = structs.replace(found, measured=measured, seconds=seconds)
        return structs.replace(verdict, measurement=found)
