"""Measure the two sides of a comparison, and find out whose fault it is if that fails."""

from collections.abc import Callable
from contextlib import closing, suppress

from msgspec import structs

from pytest_autoresearch.measure.combined import CombinedSource
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import ComparisonJob, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import BASE, CANDIDATE, Source
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import blame, by_seed, policy
from pytest_autoresearch.referee.decision import decide, measure_alone, needs_base
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.text import count, some

_MAY_LACK_A_FILE = (Reason.ERROR, Reason.TESTS, Reason.BASE_FAILS, Reason.NO_BENCHMARKS)


def measure(
    job: ComparisonJob, prepared: PreparedJob, selection: Selection, removed: list[str]
) -> Verdict:
    """`removed` are benchmarks that the base had, before it was given the candidate's tests."""
    verdict = with_inputs(prepared, lambda: _compare(job, prepared, selection, removed))
    if BASE in prepared.with_other_tests and policy.counts(job, Check.LIMITS):
        verdict = _with_the_bases_own_tests(job, prepared, verdict)
    found, notes = verdict.measurement, list(verdict.notes)
    for tests, what in (
        (found.new, "new, which the base cannot run"),
        (found.removed, "removed, which the candidate cannot run"),
    ):
        if tests:
            notes.append(f"{count(len(tests), 'benchmark')} {what}: {some(tests, 10)}.")
    with suppress(Refusal):  # None of them has the metric.
        if job.times_new_benchmarks and found.new:
            # They have no verdict, but a dashboard wants their first figures.
            source = prepared.source([CANDIDATE], Selection.of(found.new))
            alone = measure_alone(job, source).measurement
            measured, seconds = found.measured + alone.measured, found.seconds | alone.seconds
            found = structs.replace(found, measured=measured, seconds=seconds)
    return structs.replace(verdict, measurement=found, notes=notes)


def with_inputs(prepared: PreparedJob, measured: Callable[[], Verdict]) -> Verdict:
    """A benchmark may need a file that only another test makes, or write to one that is shared."""
    job, sides = prepared.job, prepared.sides
    linked = sides.linked_stamps()
    try:
        verdict = measured()
    except (Failure, Refusal) as error:
        if not (error.reason in _MAY_LACK_A_FILE and sides.gate_writes.made):
            raise
        prepared.resources.progress("running the tests in each copy")
        for side in sides.ready():
            with closing(Gate(side, prepared.launcher, None)) as gate:
                gate.wait()
        verdict = measured()
        note = (
            "The benchmarks need a file that another test makes "
            f"({some(sorted(sides.gate_writes.made))}), so each side ran all tests first. "
            "A fixture would be quicker."
        )
        verdict = structs.replace(verdict, notes=[*verdict.notes, note])
    now = sides.linked_stamps()
    if not (written := [path for path in now if now[path] != linked.get(path, now[path])]):
        return verdict
    evidence = (
        f"{some(written)} is shared by both sides, and changed while in use. Have the benchmarks "
        "write to `tmp_path`, or run again if it was something else."
    )
    if not isinstance(job, ComparisonJob):
        return structs.replace(verdict, notes=[*verdict.notes, evidence])
    return policy.apply(job, verdict, [CheckResult(Check.LIMITS, Outcome.NOT_DONE, evidence)])


def _compare(
    job: ComparisonJob, prepared: PreparedJob, selection: Selection, removed: list[str]
) -> Verdict:
    """Only a failure that is the candidate's own stays a Failure."""
    if by_seed.applies(job, selection):
        return by_seed.compare(job, prepared, selection)
    if not needs_base(job):

        def both_sides() -> Source:
            blame.base_side(prepared.sides)
            return prepared.source([BASE, CANDIDATE], selection)

        alone = prepared.source([CANDIDATE], selection)
        return decide(job, alone, prepared.resources.progress, both_sides=both_sides)
    # A commit need not be able to run another's tests.
    commits = {BASE: job.base, CANDIDATE: job.candidate}
    excused = [name for name in commits if job.tests_from and commits[name] != job.tests_from]
    if job.search:  # One broken benchmark must not hide the others.
        excused = list(commits)
    blame.base_side(prepared.sides)
    source = prepared.source([BASE, CANDIDATE], selection, excused)
    source.removed += removed
    try:
        return decide(job, source, prepared.resources.progress, prepared.launcher.clock)
    except Failure as failure:
        if failure.side == BASE:
            raise blame.base_fails(failure, "without the candidate's change") from None
        if failure.reason in (Reason.TESTS, Reason.ERROR) and _passes_alone(
            prepared.source([CANDIDATE], selection), source, job.seed
        ):
            where = "only now and then, or only beside the base (try autoresearch_exclusive)"
            raise blame.base_fails(failure, where) from None
        raise


def _passes_alone(alone: CombinedSource, failed: CombinedSource, seed: int) -> bool:
    """Whether the candidate can repeat, with no twin beside it, the sample that it failed."""
    request = failed.last_request
    try:
        plan = alone.discover(request.seed if request else seed)
        if request:
            alone.samples([request])
    except (Failure, Refusal):
        return False
    return all(plan.wanted[metric] >= found for metric, found in failed.wanted.items())


def _with_the_bases_own_tests(job: ComparisonJob, prepared: PreparedJob, first: Verdict) -> Verdict:
    """A benchmark that the base cannot run may be an old one, whose function has a new name."""
    found, root = first.measurement, job.rules.root
    unrun = [
        test
        for each in first.checks
        if (each.check, each.outcome) == (Check.LIMITS, Outcome.NOT_DONE)
        for test in each.subjects
        if test not in found.benchmarks
    ]
    on_base = set(prepared.resources.repo.paths(job.base)) if found.new or unrun else set()
    tests = [test for test in (*found.new, *unrun) if root + module_of(test) in on_base]
    if not tests or first.reason == Reason.ANSWERS:
        return first
    prepared.sides.lay_out({BASE: job.base})
    try:
        second = _compare(job, prepared, Selection.of(tests), [])
    except Refusal as refusal:
        if refusal.reason != Reason.NO_BENCHMARKS:
            raise
        return first
    more = second.measurement
    if not more.pairs and policy.stands(second):
        return first
    notes = [*first.notes]
    if more.pairs:
        notes.append(
            f"The base cannot run {some(more.benchmarks)} as it is now, so it ran its own test of "
            "that id."
        )
    new = [test for test in found.new if test not in more.benchmarks]
    if not found.pairs and policy.stands(first):
        alone = structs.replace(more, new=new, removed=found.removed)
        return structs.replace(second, notes=notes + second.notes, measurement=alone)
    worse = [
        test for each in second.checks if each.outcome == Outcome.FAILED for test in each.subjects
    ]
    both = structs.replace(
        found,
        benchmarks=found.benchmarks | more.benchmarks,
        measured=found.measured + more.measured,
        seconds=found.seconds | more.seconds,
        new=new,
        is_open=found.is_open or more.is_open,
        decided_by=found.decided_by or next((t for t in worse if t in more.benchmarks), None),
    )
    return policy.apply(job, structs.replace(first, notes=notes, measurement=both), second.checks)
