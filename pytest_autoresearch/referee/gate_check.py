"""When the gate runs, where, and how much of it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from pytest_autoresearch.measure.pairing import refuse_leaks
from pytest_autoresearch.measure.program import programs_of
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import GatePlace
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.verdict import GateReport
from pytest_autoresearch.referee import blame, pinning
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.referee.resources import GATE_PHASE
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.values import Run
from pytest_autoresearch.worker.protocol import ChangedLines

LONG_GATE_SECONDS = 10
_NOT_FINISHED = (
    "The gate was not finished, as the candidate had lost. "
    "To run all of it, set autoresearch_gate = full."
)
_MAY_NEED_QUIET = " If it only needs a quiet machine, set autoresearch_gate = full."


class Gating:
    """With `blames`, a failure counts only if it is the candidate's doing."""

    def __init__(self, prepared: PreparedJob, blames: bool = False) -> None:
        job = self._job = prepared.job
        self._prepared, self._resources, self._blames = prepared, prepared.resources, blames
        self._sides, self._launcher = prepared.sides, prepared.launcher
        pinned = job.rules.pinned if job.selection else None
        is_long = pinned is not None and (pinned.gate_seconds or 0) > LONG_GATE_SECONDS
        # Most candidates lose, and need not wait for a long gate to be told so.
        self.comes_last = is_long and job.rules.settings.gate == "auto"
        # The benchmarks touch nothing outside their process, and so cannot meet a short gate.
        self.can_run_beside = bool(
            pinned
            and not (is_long or pinned.hooks or self._sides.is_built)
            and pinned.side_by_side.keys() >= set(pinned.benchmarks)
            and len(self._launcher.leases.cpus) > 1
            and job.rules.settings.cpus != 1
            and job.rules.settings.gate == "auto"
        )
        self._begun: Gate | None = None
        # Of the whole gate, once it has passed.
        self.gate: Gate | None = None
        self.report = GateReport()

    @contextmanager
    def beside(self, changed: ChangedLines | None) -> Iterator[None]:
        """Start the gate that `check` finishes. Meanwhile the terminal is its own."""
        resources, progress = self._resources, self._resources.progress
        self._launcher.neighbour = self._begun = gate = self._open(changed)
        resources.progress = lambda phase: None if gate.is_running() else progress(phase)
        try:
            yield
        except KeyboardInterrupt:
            gate.interrupt()
            raise
        finally:
            self._launcher.neighbour, resources.progress = None, progress

    def check(self, changed: ChangedLines | None = None) -> list[CheckResult]:
        """A red gate raises its Failure, which carries the result."""
        rules = self._job.rules
        self.gate, self.report = gate, report = self._pass_whole(changed)
        if pinned := rules.pinned:
            self._prepared.require_untouched({*pinned.test_modules, *report.test_modules})
            pinning.require_same_gate(pinned, report, gate.tree.top, self._prepared.tracked)
        commands, evidence = [*rules.settings.checks, *filter(None, [rules.checks_script])], ""
        # What a program prints of its result is its own account of how right the code is.
        is_scored = rules.settings.is_reported and programs_of(rules) and not report.passed
        if not (report.has_plain_test or commands or is_scored):
            what = (
                "no test but benchmarks" if report.passed else "no test and no autoresearch_checks"
            )
            evidence = f"The gate passed {what}, so it checks little."
        if not (report.passed or commands):
            return [CheckResult(Check.GATE, Outcome.NOT_DONE, evidence, waived=True)]
        tests = sum(report.passed.values())
        return [CheckResult(Check.GATE, Outcome.PASSED, evidence, commands, count=tests)]

    def _pass_whole(self, changed: ChangedLines | None) -> tuple[Gate, GateReport]:
        gate = self._begun or self._open(changed)
        report = gate.wait()
        try:
            self._require_green(gate, report)
        except blame.Flaky as flaky:
            # A test with a budget of time can fail for being traced, which is our doing.
            if not (changed and gate.fails_by_tracing(report.culprits)):
                advice = _MAY_NEED_QUIET if self._begun else ""
                raise Refusal(flaky.reason, f"{flaky}{advice}", flaky.output) from None
            gate.close()
            gate = self._open(None)
            self._require_green(gate, report := gate.wait())
        return gate, report

    def pass_those_that_failed_lately(self, failed: list[str]) -> None:
        """In a run of their own, as the whole gate may depend on its order."""
        if not failed:
            return
        tree = self._tree()
        tests = [t for t in failed if (tree.rootdir / module_of(t)).exists()]
        if not tests:
            return
        self._resources.progress("running the tests that failed lately")
        with closing(Gate(tree, self._launcher, None, tests)) as gate:
            report = gate.wait()
            try:
                # One that fails alone on the base too says nothing of the candidate.
                with suppress(Refusal):
                    if report.failed:
                        self._require_green(gate, report)
            except Failure:
                self.skip()
                raise
            finally:
                self._after_gate()

    def skip(self) -> CheckResult:
        """Hooks and result files still need a pytest process."""
        rules = self._job.rules
        if (rules.pinned and rules.pinned.hooks) or any(
            "--benchmark-json" in a for a in rules.args
        ):
            self._open(None, only=[]).wait()
        return CheckResult(Check.GATE, Outcome.NOT_DONE, _NOT_FINISHED)

    def _base(self) -> Callable[[], Tree] | None:
        """In CI a red gate is red, whoever is to blame."""
        return partial(blame.base_side, self._sides) if self._blames else None

    def _tree(self) -> Tree:
        job = self._job
        if job.gate == GatePlace.CHECKOUT and self._resources.repo.is_bare:
            raise Refusal(Reason.GIT_STATE, "A bare clone has no checkout. Run the gate in a copy.")
        if self._sides.is_built:
            self._resources.progress("building")
        try:
            if job.gate == GatePlace.CHECKOUT:
                return self._sides.checkout(self._prepared.changed)
            return self._sides.side(CANDIDATE)
        except Failure:
            # A failed build is the candidate's only if the base builds.
            if job.base != job.candidate:
                blame.base_side(self._sides)
            raise

    def _open(self, changed: ChangedLines | None, only: list[str] | None = None) -> Gate:
        job, resources, label, tree = self._job, self._resources, self._job.label, self._tree()
        resources.progress(GATE_PHASE)
        facts = (label.kind, label.number, label.description, tree.rootdir, job.base)
        run = Run(*facts, tuple(self._prepared.changed), label.dry_run)
        resources.gate = Gate(
            tree,
            self._launcher,
            run,
            only,
            shown=resources.shows_gate,
            changed=changed,
            stops_at_a_failure=self.comes_last,
        )
        resources.cleanup.callback(resources.gate.close)
        return resources.gate

    def _require_green(self, gate: Gate, report: GateReport) -> None:
        refuse_leaks("gate", report.leaked)
        try:
            blame.require_green(self._resources, gate, report, self._base())
        except Failure as failure:
            failure.checks.append(CheckResult(Check.GATE, Outcome.FAILED, str(failure)))
            if self.comes_last and report.failed:
                failure.notes.append(_NOT_FINISHED)
            raise
        finally:
            self._after_gate()

    def _after_gate(self) -> None:
        if self._job.gate == GatePlace.CHECKOUT:
            self._sides.gate_writes.after_gate()
