"""The referee's one entrance, and the order in which a comparison is checked and measured."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial

from msgspec import structs

from pytest_autoresearch import passwords
from pytest_autoresearch.measure.rounds import GateFailed
from pytest_autoresearch.measure.warm import Process
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import (
    ComparisonJob,
    DraftJob,
    ExplanationJob,
    GatePlace,
    Job,
    ProfileJob,
    SeedJob,
    Selection,
)
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import (
    baseline,
    by_seed,
    coverage,
    drift,
    forks,
    names,
    policy,
    profiled_workers,
    unrun,
)
from pytest_autoresearch.referee.decision import may_discard_early
from pytest_autoresearch.referee.dependencies import Dependencies
from pytest_autoresearch.referee.gate_check import Gating
from pytest_autoresearch.referee.measuring import measure
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.referee.resources import Resources
from pytest_autoresearch.sides import cache
from pytest_autoresearch.storage import converted
from pytest_autoresearch.text import some
from pytest_autoresearch.worker.protocol import ChangedLines

# Each gets the verdict so far, which still stands.
Checks = dict[Check, Callable[[Verdict], list[CheckResult]]]


def judge(job: Job, resources: Resources) -> Verdict:
    """A refusal and a failure are verdicts too. Only in here are passwords not masked."""
    if not job.rules.passwords:
        return _verdict(job, resources)
    passwords.adopt(job.rules.passwords)
    return converted(_verdict(converted(job, passwords.unmasked), resources), passwords.masked)


def _verdict(job: Job, resources: Resources) -> Verdict:
    try:
        with cache.in_use(resources.folder):
            return forks.unless_to_blame(partial(_attempt, job), resources)
    except (Failure, Refusal) as error:
        return Verdict.of(error)


def _attempt(job: Job, resources: Resources, may_fork: bool) -> tuple[Verdict, list[Process]]:
    with closing(PreparedJob(job, resources)) as prepared:
        if not may_fork:
            prepared.launcher.stop_forking()
        return _carry_out(job, prepared), prepared.launcher.crashed()


def _carry_out(job: Job, prepared: PreparedJob) -> Verdict:
    try:
        match job:
            case ComparisonJob():
                return _Comparison(job, prepared).verdict()
            case SeedJob():
                return by_seed.carry_out(job, prepared)
            case ProfileJob():
                return profiled_workers.profile(job, prepared)
            case ExplanationJob():
                return profiled_workers.explain(job, prepared)
            case DraftJob():
                from pytest_autoresearch.referee import benchmark_draft

                return benchmark_draft.draft(job, prepared)
        return baseline.measure(prepared)
    except (Failure, Refusal) as error:
        return Verdict.of(error)


class _Comparison:
    def __init__(self, job: ComparisonJob, prepared: PreparedJob) -> None:
        self._job, self._prepared, self._dependencies = job, prepared, Dependencies(prepared)
        prepared.launcher.renews_parents = not (job.search and job.search.expected)
        prepared.sides.lay_out({CANDIDATE: job.candidate, BASE: job.base})
        if job.rules.settings.max_pairs != 1 and not may_discard_early(job):
            prepared.launcher.prepare_successor()
        # In CI a red gate is red, whoever is to blame.
        self._gating = Gating(prepared, blames=policy.seeks_gain(job))

    def verdict(self) -> Verdict:
        try:
            verdict = self._judged()
        except (Failure, Refusal) as error:
            verdict = Verdict.of(error)
        notes = [*self._prepared.notes, *verdict.notes]
        changed = self._prepared.sides.gate_writes.changed
        if changed and policy.seeks_gain(self._job) and verdict.status != Status.KEEP:
            notes.append(
                "The gate changed ignored or untracked files, which no revert puts back: "
                f"{some(changed, 10)}."
            )
        ratios = {test: ratio for each in verdict.checks for test, ratio in each.ratios.items()}
        found = structs.replace(verdict.measurement, drift=ratios)
        return structs.replace(verdict, gate=self._gating.report, notes=notes, measurement=found)

    def _judged(self) -> Verdict:
        job, prepared, gating = self._job, self._prepared, self._gating
        before_measuring: Checks = {
            Check.GATE: self._gate,
            Check.NAMES: lambda _: names.check(
                prepared.resources.repo, job.candidate, prepared.changes
            ),
        }
        after_measuring: Checks = {
            Check.DRIFT: lambda so_far: drift.check(job, prepared, self._selection(), so_far),
            Check.COVERAGE: lambda so_far: coverage.check(prepared, gating, so_far.measurement),
            Check.OTHER_INPUTS: self._other_inputs,
            Check.VETO: self._veto,
        }
        if job.gate != GatePlace.NOWHERE:
            self._dependencies.before_the_gate()
        measured: Verdict | Failure | Refusal | None = None
        if gating.comes_last:
            gating.pass_those_that_failed_lately(job.failed_lately)
            if isinstance(measured := self._measure_first(), Exception):
                raise measured
            if measured and not policy.stands(measured):
                return policy.apply(job, measured, [gating.skip()])
        elif gating.can_run_beside and may_discard_early(job):
            with gating.beside(self._changed_lines):
                measured = self._measure_first()
        verdict = self._checked(Verdict(Status.PASS, None, ""), before_measuring)
        if policy.stands(verdict):
            if isinstance(measured, Exception):
                raise measured
            verdict = policy.apply(job, measured or self._measure(), verdict.checks)
        return self._checked(verdict, after_measuring)

    def _checked(self, verdict: Verdict, checks: Checks) -> Verdict:
        for check, run in checks.items():
            if policy.stands(verdict) and policy.cell(self._job, check):
                verdict = policy.apply(self._job, verdict, run(verdict))
        return verdict

    def _gate(self, _: Verdict) -> list[CheckResult]:
        if self._job.gate == GatePlace.NOWHERE:
            return []
        return self._gating.check(self._changed_lines)

    @cached_property
    def _changed_lines(self) -> ChangedLines | None:
        job, prepared = self._job, self._prepared
        if not policy.cell(job, Check.COVERAGE):
            return None
        return unrun.changed_lines(prepared.resources.repo, prepared.changes, job.rules)

    def _selection(self) -> Selection:
        return self._job.selection or Selection.of(self._gating.report.benchmarks)

    def _measure(self) -> Verdict:
        job, selection, removed = self._job, self._selection(), list[str]()
        if job.tests_from:
            removed = self._prepared.share_tests(job.tests_from, self._gating.report, selection)
        results = self._dependencies.check(selection)
        if not policy.stands(
            unmeasured := policy.apply(job, Verdict(Status.PASS, None, ""), results)
        ):
            return unmeasured
        return policy.apply(job, measure(job, self._prepared, selection, removed), results)

    def _measure_first(self) -> Verdict | Failure | Refusal | None:
        """None where measuring fails, since the gate tells better whose fault that is."""
        try:
            return self._measure()
        except GateFailed:
            return None
        except (Failure, Refusal) as error:
            is_final = error.reason in (Reason.TIMEOUT, Reason.ANSWERS, Reason.INTERRUPTED)
            return error if is_final else None

    def _other_inputs(self, _: Verdict) -> list[CheckResult]:
        from pytest_autoresearch.referee import other_inputs  # Which no loser waits for.

        return other_inputs.check(self._job, self._prepared, self._gating.report.passed)

    def _veto(self, verdict: Verdict) -> list[CheckResult]:
        gate = self._gating.gate
        if not (gate and self._job.rules.pinned and "veto" in self._gating.report.hooks):
            return []
        if vetoes := gate.call("veto", verdict.as_result()):
            return [
                CheckResult(Check.VETO, Outcome.FAILED, f"A hook vetoed it: {'; '.join(vetoes)}")
            ]
        return [CheckResult(Check.VETO, Outcome.PASSED)]
