"""Whether anything would notice if the changed code were wrong."""

import ast
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from pytest_autoresearch.measure.program import is_program_alone
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.ids import function_of, is_command
from pytest_autoresearch.model.job import Rules, Selection
from pytest_autoresearch.model.kinds import BINARY_SUFFIXES
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.settings import MEMORY, TIME
from pytest_autoresearch.model.verdict import GateReport, Measurement
from pytest_autoresearch.referee import same_tests, unrun
from pytest_autoresearch.referee.gate_check import Gating
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.referee.python_source import asserting, parsed
from pytest_autoresearch.sides.compiled import is_compiled_source
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import count, some
from pytest_autoresearch.worker.lines import lines_in_functions
from pytest_autoresearch.worker.protocol import ChangedLines, UnrunLines

_WAY_OUT = (
    "Have the function return its result or the command print it, assert something in the "
    "benchmark, or add a test or an autoresearch_checks command."
)


def check(prepared: PreparedJob, gating: Gating, found: Measurement) -> list[CheckResult]:
    if not gating.gate:
        return [CheckResult(Check.COVERAGE, Outcome.NOT_DONE, "No test was run.")]
    if prepared.changes_set_up:  # Then it is the tests that nothing else checks.
        return same_tests.check(prepared)
    winners = _winners(found)
    blind = _blind(prepared, found.unanswered)
    if blind.issuperset(winners):
        unmeasured = set(gating.report.benchmarks).difference(found.benchmarks)
        others = gating.report.ran - blind - _blind(prepared, sorted(unmeasured))
        if not _runs_the_change(prepared, gating.gate.tree, sorted(others)):
            evidence = (
                f"But nothing checks the changed code: {some(winners)} has no answer and asserts "
                f"nothing, and no other test was seen to run a changed line. {_WAY_OUT}"
            )
            return [CheckResult(Check.COVERAGE, Outcome.NOT_DONE, evidence, winners)]
    left = _unrun(prepared, gating.gate, gating.report, found)
    lines = unrun.spelt(left.lines) if left.is_certain else ""
    return [CheckResult(Check.COVERAGE, Outcome.PASSED, unrun.sentence(left), unreached=lines)]


def outlook(prepared: PreparedJob, report: GateReport, found: Measurement) -> list[str]:
    """What a baseline can tell of the keeps to come."""
    if not (blind := sorted(_blind(prepared, found.unanswered))):
        return []
    kept = "only if another test runs a changed line"
    if report.ran.issubset(blind):
        kept = "only once something checks it, as there is no other test"
    return [
        f"There is no answer to compare and no assertion in {count(len(blind), 'benchmark')} "
        f"({some(blind)}). A gain there is committed {kept}. {_WAY_OUT}"
    ]


def _winners(found: Measurement) -> list[str]:
    gains = {test: -math.log(row.ratio or 1) for test, row in found.benchmarks.items()}
    least = max(gains.values()) / 2 if found.improved else -math.inf
    return [test for test, gain in gains.items() if gain >= least] or list(gains)


def _blind(prepared: PreparedJob, unanswered: list[str]) -> set[str]:
    if not unanswered or _has_checks_of_its_own(prepared.job.rules):
        return set()
    return set(unanswered) - asserting(prepared.sides.side(CANDIDATE).rootdir, unanswered)


def _has_checks_of_its_own(rules: Rules) -> bool:
    """A metric that the project works out is its own account of how right the code is."""
    own_metrics = set(rules.settings.needed_metrics) - {TIME, MEMORY}
    settings = rules.settings
    return bool(own_metrics or settings.test_suite or settings.checks or rules.checks_script)


def _runs_the_change(prepared: PreparedJob, tree: Tree, tests: list[str]) -> bool:
    """The tests run again, watched for as long as it takes, until one gets there."""
    if not tests:
        return False
    prepared.resources.progress("looking for a test that runs the change")
    lines = _lines_to_watch(prepared, tree)
    changed = ChangedLines(lines, tree.project.rules.timeout, one_is_enough=True) if lines else None
    with closing(Gate(tree, prepared.launcher, None, tests, changed=changed)) as gate:
        report = gate.wait()
    if lines:
        return any(not each.lines for each in gate.unrun_lines())
    # Code outside functions runs on import, and compiled code has no lines to watch.
    is_compiled = any(is_compiled_source(tree.top, path) for path in prepared.changed)
    return bool(report.passed) and any(
        path in prepared.changed or (is_compiled and path.endswith(BINARY_SUFFIXES))
        for path in report.imported
    )


def _lines_to_watch(prepared: PreparedJob, tree: Tree) -> dict[str, list[int]]:
    """The new lines in functions. Where there are none, the functions that lost some."""
    added, around = {}, {}
    for change in unrun.python_sources(prepared.changes, tree.project.rules):
        file, hunks = tree.top / change.path, unrun.hunks(prepared.resources.repo, change)
        runnable = lines_in_functions(str(file))
        added[change.path] = sorted(runnable.intersection(n for hunk in hunks for n in hunk))
        functions = _functions(parsed(file.read_bytes()))
        touched = (span for span in functions if any(hunk.start in span for hunk in hunks))
        around[change.path] = sorted(runnable.intersection(n for span in touched for n in span))
    chosen = added if any(added.values()) else around
    return {path: lines for path, lines in chosen.items() if lines}


def _functions(module: ast.Module | None) -> Iterator[range]:
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            yield range(first, (node.end_lineno or first) + 1)


def _unrun(prepared: PreparedJob, gate: Gate, report: GateReport, found: Measurement) -> UnrunLines:
    """Benchmarks that the gate did not run get their turn at the lines that it left."""
    if is_program_alone(prepared.job.rules, Selection.of([each.id for each in found.measured])):
        return UnrunLines({}, True)  # The gate's tests are not what checks a training.
    left = unrun.run_by_none(gate.unrun_lines())
    others = [
        each.id
        for each in found.measured
        if function_of(each.id) not in report.passed and not is_command(each.id)
    ]
    if gate.changed and left.lines and left.is_certain and others:
        source = prepared.tests([CANDIDATE], Selection.of(others))
        try:
            left = source.unrun_lines(others, replace(gate.changed, lines=left.lines)) or left
        except Failure:
            left = replace(left, is_certain=False)
    if left.lines and prepared.job.rules.settings.command:
        left = replace(left, is_certain=False)  # A program's lines are not watched.
    return left
