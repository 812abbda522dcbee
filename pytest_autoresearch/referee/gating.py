"""When the gate runs, where, and how much of it."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from pytest_autoresearch.git.repo import Change
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import refuse_leaks
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import GatePlace, Job, Purpose
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.verdict import GateReport
from pytest_autoresearch.referee import blame, unrun
from pytest_autoresearch.referee.bench import GATE_PHASE, Bench
from pytest_autoresearch.referee.gate import Gate
from pytest_autoresearch.sides.layout import Sides
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.values import Run
from pytest_autoresearch.worker.protocol import ChangedLines

LONG_GATE_SECONDS = 10
_NOT_FINISHED = (
    "The gate was not finished, as the candidate had lost. "
    "To run all of it, set autoresearch_gate = full."
)


class Gating:
    def __init__(
        self, job: Job, bench: Bench, sides: Sides, launcher: Launcher, changes: list[Change]
    ) -> None:
        self._job, self._bench, self._sides, self._launcher = job, bench, sides, launcher
        self._changes, self._changed = changes, [change.path for change in changes]
        self._is_experiment = job.purpose == Purpose.EXPERIMENT
        pinned = job.rules.pinned if self._is_experiment and job.selection else None
        is_long = pinned is not None and (pinned.gate_seconds or 0) > LONG_GATE_SECONDS
        # Most candidates lose, and need not wait for a long gate to be told so.
        self.comes_last = is_long and job.rules.settings.gate == "auto"

    def pass_whole(self) -> tuple[Gate, GateReport]:
        repo, rules = self._bench.repo, self._job.rules
        changed = unrun.changed_lines(repo, self._changes, rules) if self._is_experiment else None
        gate = self._open(changed)
        report = gate.wait()
        try:
            self._require_green(gate, report)
        except blame.Flaky:
            # A test with a budget of time can fail for being traced, which is our doing.
            if not (changed and gate.fails_by_tracing(report.culprits)):
                raise
            gate.close()
            gate = self._open(None)
            self._require_green(gate, report := gate.wait())
        return gate, report

    def pass_those_that_failed_lately(self) -> None:
        """In a run of their own, as the whole gate may depend on its order."""
        if not self._job.failed_lately:
            return
        tree = self._tree()
        tests = [t for t in self._job.failed_lately if (tree.rootdir / module_of(t)).exists()]
        if not tests:
            return
        self._bench.progress("running the tests that failed lately")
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

    def skip(self) -> str:
        """Returns the note that says so. Hooks and result files still need a pytest process."""
        rules = self._job.rules
        if (rules.pinned and rules.pinned.hooks) or any(
            "--benchmark-json" in a for a in rules.args
        ):
            self._open(None, only=[]).wait()
        return _NOT_FINISHED

    def _base(self) -> Callable[[], Tree] | None:
        """In CI a red gate is red, whoever is to blame."""
        return partial(blame.base_side, self._sides) if self._is_experiment else None

    def _tree(self) -> Tree:
        job = self._job
        if job.gate == GatePlace.CHECKOUT and self._bench.repo.is_bare:
            raise Refusal(Reason.GIT_STATE, "A bare clone has no checkout. Run the gate in a copy.")
        if job.rules.settings.build:
            self._bench.progress("building")
        try:
            if job.gate == GatePlace.CHECKOUT:
                return self._sides.checkout(self._changed)
            return self._sides.side(CANDIDATE)
        except Failure:
            # A failed build is the candidate's only if the base builds.
            if job.purpose != Purpose.BASELINE:
                blame.base_side(self._sides)
            raise

    def _open(self, changed: ChangedLines | None, only: list[str] | None = None) -> Gate:
        job, bench, label, tree = self._job, self._bench, self._job.label, self._tree()
        bench.progress(GATE_PHASE)
        facts = (label.kind, label.number, label.description, tree.rootdir, job.base)
        run = Run(*facts, tuple(self._changed), label.dry_run)
        bench.gate = Gate(
            tree,
            self._launcher,
            run,
            only,
            shown=bench.shows_gate,
            changed=changed,
            stops_at_a_failure=self.comes_last,
        )
        bench.cleanup.callback(bench.gate.close)
        return bench.gate

    def _require_green(self, gate: Gate, report: GateReport) -> None:
        refuse_leaks("gate", report.leaked)
        try:
            blame.require_green(self._bench, gate, report, self._base())
        except Failure as failure:
            if self.comes_last and report.failed:
                failure.notes.append(_NOT_FINISHED)
            raise
        finally:
            self._after_gate()

    def _after_gate(self) -> None:
        if self._job.gate == GatePlace.CHECKOUT:
            self._sides.leavings.after_gate()
