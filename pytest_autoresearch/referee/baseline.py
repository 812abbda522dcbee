"""Gate and measure one commit, and pin the rules that later ones are held to."""

from msgspec import structs

from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import GatePlace, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import advice, blame, coverage, pinning
from pytest_autoresearch.referee.decision import measure_alone
from pytest_autoresearch.referee.gate_check import Gating
from pytest_autoresearch.referee.measuring import with_inputs
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.text import some


def measure(prepared: PreparedJob) -> Verdict:
    job = prepared.job
    try:
        return _measure(prepared)
    except Failure as failure:
        where, lost = "on HEAD itself", "no baseline was recorded"
        if job.gate != GatePlace.CHECKOUT:
            where = "in a copy of HEAD (`git stash` first to test HEAD in place)"
        if job.label.kind == "measurement":
            lost = "nothing was measured"
        raise blame.base_fails(failure, f"{where}, so {lost}") from None


def _measure(prepared: PreparedJob) -> Verdict:
    job, settings, gating = prepared.job, prepared.job.rules.settings, Gating(prepared)
    prepared.sides.lay_out({CANDIDATE: job.candidate})
    checks, report = gating.check(), gating.report
    selection = job.selection or Selection.of(report.benchmarks)

    def alone() -> Verdict:
        return measure_alone(
            job, prepared.source([CANDIDATE], selection), prepared.resources.progress
        )

    try:
        verdict = with_inputs(prepared, alone)
    except Refusal as refusal:
        if refusal.reason == Reason.NO_BENCHMARKS:
            refusal.output = advice.what_to_measure(job.rules, report)
        raise
    notes = [each.evidence for each in checks if each.evidence]
    if settings.command and not settings.benchmarks and report.benchmarks:
        notes.append(
            f"Only the commands are timed. To add {some(report.benchmarks)}, name it in "
            "autoresearch_benchmarks."
        )
    notes += verdict.notes
    if job.label.kind == "baseline":
        notes += coverage.outlook(prepared, report, verdict.measurement)
    assert gating.gate
    measured = verdict.measurement.measured
    pins = pinning.pin(job.rules, report, gating.gate.tree.top, prepared.tracked, measured)
    return structs.replace(verdict, notes=notes, checks=checks, gate=report, pins=pins)
