"""Run the gate's checks, and find out whether a failure is the candidate's doing."""

from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import BASE
from pytest_autoresearch.model.verdict import Fault, GateReport
from pytest_autoresearch.referee.advice import going_on_without
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.resources import Resources
from pytest_autoresearch.sides.commands import failure_of, run_in
from pytest_autoresearch.sides.layout import Sides
from pytest_autoresearch.sides.tree import Tree

_NOT_BLAMED = "so the candidate is not to blame. Fix that, then run again."


class Flaky(Refusal):
    """Tests failed once, and then passed."""


def base_fails(failure: Failure, where: str) -> Refusal:
    message = f"{failure} That happens {where}. Fix it, then run again.{failure.way_around}"
    return Refusal(Reason.BASE_FAILS, message, failure.output)


def base_side(sides: Sides) -> Tree:
    try:
        return sides.side(BASE)
    except Failure as failure:
        raise base_fails(failure, "on the base") from None


def require_green(
    resources: Resources, gate: Gate, report: GateReport, base: Callable[[], Tree] | None
) -> None:
    """Raise what is wrong: a Refusal if it is wrong on the `base` too, else a Failure."""
    if fault := report.fault:
        if base:
            resources.progress("trying the failure on the base")
            _refuse_unless_candidates(gate, fault, report.culprits, report.ran, base())
        red, rules = fault.as_failure(), gate.tree.project.rules
        red.way_around = going_on_without(structs.replace(rules, pinned=None), report, report.ran)
        red.tests = sorted(report.failed)
        raise red
    rules = gate.tree.project.rules
    checks: list[str | Path] = list(rules.settings.checks)
    if rules.checks_script:
        checks.append(Path(rules.checks_script))

    for check in checks:
        name = check if isinstance(check, str) else check.name
        resources.progress(f"checking: {name}")
        done = run_in(gate.tree, resources.children, check)
        if failure := failure_of(done, gate.tree, f"The check `{name}`", Reason.CHECKS):
            # One that ends in another way there, as "not found", only misses something in the copy.
            there = run_in(base(), resources.children, check) if base else None
            if there and (there.code, there.timed_out) == (done.code, done.timed_out):
                raise _fails_on_base(str(failure), there.tail)
            raise failure


def _fails_on_base(what: str, output_there: str, way_around: str = "") -> Refusal:
    message = f"{what} It fails in a copy of the base as well, {_NOT_BLAMED}{way_around}"
    return Refusal(Reason.BASE_FAILS, message, output_there)


def _refuse_unless_candidates(
    gate: Gate, fault: Fault, culprits: list[str] | None, ran: set[str], base: Tree
) -> None:
    if culprits:
        culprits = [test for test in culprits if (base.rootdir / module_of(test)).exists()]
        if not culprits:
            return  # Only test modules that came with the candidate.
    on_base = gate.again(base, culprits, fault)
    there = on_base.fault
    way_around = going_on_without(base.project.rules, on_base, ran)
    if not culprits or fault.reason != Reason.TESTS:
        if there and there.reason == fault.reason:
            raise _fails_on_base(fault.message, there.output, way_around)
        return

    newly = [t for t in culprits if t not in on_base.failed and (t in on_base.ran or not there)]
    if there and not newly:
        raise _fails_on_base(fault.message, there.output, way_around)
    if gate.again(gate.tree, newly, fault).fault:
        return
    # A failure that needs other tests to have run first shows only in a whole run.
    if gate.again(gate.tree, None, fault).failed.isdisjoint(newly):
        message = f"{fault.message} It passed when run again: the test is flaky, {_NOT_BLAMED}"
        raise Flaky(Reason.BASE_FAILS, message, fault.output)
    if gate.again(base, None, fault).failed.issuperset(newly):
        raise _fails_on_base(fault.message, fault.output)
