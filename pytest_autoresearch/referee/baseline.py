"""Gate and measure one commit, and pin the rules that later ones are held to."""

from functools import partial

from msgspec import structs
from pathspec import GitIgnoreSpec

from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import BaselineJob, GatePlace, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.seeds import SeedRun
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import advice, blame, by_seed, coverage, pinning, screening
from pytest_autoresearch.referee.decision import measure_alone
from pytest_autoresearch.referee.dependencies import Dependencies
from pytest_autoresearch.referee.gate_check import Gating
from pytest_autoresearch.referee.measuring import with_inputs
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.text import some

_SEEDS_ARE_VARIED = (
    " Constant seeds are varied here. If one has to stay, name its file in "
    "autoresearch_fixed_seeds."
)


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
    (dependencies := Dependencies(prepared)).before_the_gate()
    checks, report = gating.check(), gating.report
    selection = job.selection or Selection.of(report.benchmarks)
    versions = dependencies.require(selection)

    runs: list[SeedRun] = []

    def alone() -> Verdict:
        if by_seed.applies(job, selection):
            found, runs[:] = by_seed.measure(prepared, selection)
            return found
        source = prepared.source([CANDIDATE], selection)
        found = measure_alone(job, source, prepared.resources.progress)
        if source.script:
            screening.refuse_a_fixed_seed(job, source.script)
        return found

    try:
        verdict = with_inputs(prepared, alone)
    except Refusal as refusal:
        if refusal.reason == Reason.NO_BENCHMARKS and isinstance(job, BaselineJob):
            refusal.output = advice.what_to_measure(job, report)
        raise
    except Failure as failure:
        if settings.is_by_seed and "assert" in failure.output.lower():
            failure.way_around += _SEEDS_ARE_VARIED
        raise
    if verdict.wanted:
        return verdict
    notes = [each.evidence for each in checks if each.evidence]
    notes += _who_prints(prepared, runs[0]) if runs else []
    if settings.command and not (settings.benchmarks or runs) and report.benchmarks:
        notes.append(
            f"Only the commands are timed. To add {some(report.benchmarks)}, name it in "
            "autoresearch_benchmarks."
        )
    notes += [*versions, *verdict.notes]
    if job.label.kind == "baseline":
        notes += coverage.outlook(prepared, report, verdict.measurement)
    assert gating.gate
    measured = verdict.measurement.measured
    pins = pinning.pin(job.rules, report, gating.gate.tree.top, prepared.tracked, measured)
    pins = structs.replace(pins, seconds=sum(run.seconds for run in runs))
    return structs.replace(verdict, notes=notes, checks=checks, gate=report, pins=pins)


def _who_prints(prepared: PreparedJob, run: SeedRun) -> list[str]:
    """Nothing where a file that a candidate may not change names the metric."""
    rules, read = prepared.job.rules, partial(prepared.resources.repo.read, prepared.job.candidate)
    metric, protected = rules.settings.metric, prepared.protected([])
    tracked = prepared.tracked.intersection(run.loaded)
    naming = sorted(path for path in tracked if metric.encode() in read(path))
    editable = GitIgnoreSpec.from_lines(rules.settings.editable or ["*"])
    if not naming or any(
        protected.covers(path) or not editable.match_file(path.removeprefix(rules.root))
        for path in naming
    ):
        return []
    return [
        f"A candidate may edit {some(naming)}, and so how {metric} is worked out. To prevent that, "
        "end the command with a script that prints it, and leave that out of autoresearch_editable."
    ]
