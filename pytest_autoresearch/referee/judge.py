"""Gate and measure two commits under the job's rules, and say what came of it."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial

from msgspec import structs

from pytest_autoresearch.git.repo import ABSENT, Change
from pytest_autoresearch.git.submodules import require_moved_ones, submodules
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import collect_alone
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import GatePlace, Job, Purpose, Selection
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.verdict import GateReport, Verdict
from pytest_autoresearch.referee import advice, blame, pinning, shared_tests
from pytest_autoresearch.referee.added_tests import only_adds_tests
from pytest_autoresearch.referee.bench import Bench
from pytest_autoresearch.referee.gate import Gate
from pytest_autoresearch.referee.gating import Gating
from pytest_autoresearch.referee.measuring import Measuring
from pytest_autoresearch.referee.profiling import Profiling
from pytest_autoresearch.referee.protected import Protected, is_named_as_test
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.layout import Sides
from pytest_autoresearch.sides.tree import Project
from pytest_autoresearch.text import some


def judge(job: Job, bench: Bench) -> Verdict:
    """A refusal and a failure are verdicts too."""
    earlier, verdict = bench.sides, _verdict(job, bench)
    changed = bench.sides.leavings.changed if bench.sides and bench.sides is not earlier else []
    if changed and job.purpose == Purpose.EXPERIMENT and verdict.status != Status.KEEP:
        files = some(changed, 10)
        note = f"The gate changed ignored or untracked files, which no revert puts back: {files}."
        return structs.replace(verdict, notes=[*verdict.notes, note])
    return verdict


def _verdict(job: Job, bench: Bench) -> Verdict:
    try:
        with closing(_Referee(job, bench)) as referee:
            return referee.verdict()
    except Failure as failure:
        if job.purpose != Purpose.BASELINE:
            return Verdict.of(failure)
        where = "on HEAD itself"
        if job.gate != GatePlace.CHECKOUT:
            where = "in a copy of HEAD (`git stash` first to test HEAD in place)"
        lost = (
            "nothing was measured"
            if job.label.kind == "measurement"
            else "no baseline was recorded"
        )
        return Verdict.of(blame.base_fails(failure, f"{where}, so {lost}"))
    except Refusal as refusal:
        return Verdict.of(refusal)


class _Referee:
    def __init__(self, job: Job, bench: Bench) -> None:
        self._job, self._bench, self._rules = job, bench, job.rules
        self._repo = repo = bench.repo
        self._changes = repo.changes(job.base, job.candidate)
        self._changed = [change.path for change in self._changes]
        self._tracked = set(repo.paths(job.candidate))
        self._notes: list[str] = []
        self._pinned = job.rules.pinned if job.purpose == Purpose.EXPERIMENT else None
        if self._pinned:
            self._require_untouched(self._pinned.test_modules).refuse_out_of_scope(self._changes)
        inner_paths, inner_changes = self._in_submodules()
        self._require_buildable([*self._changed, *inner_changes])

        paths = [*self._tracked.union(self._changed), *inner_paths]
        checkouts = list(dict.fromkeys([] if repo.is_bare else [str(repo.top), *repo.checkouts()]))
        imports = Imports.find(checkouts, job.rules, [*paths, *job.inputs.left_out])
        project = Project(job.rules, checkouts, imports, bench.folder / "scratch")
        self._launcher = Launcher(bench.children, project, bench.warm)
        self._launcher.renews_parents = not (job.search and job.search.expected)
        self._sides = bench.sides = Sides(repo, bench.children, project, job.inputs, paths)

    def close(self) -> None:
        self._sides.close()
        self._launcher.close()

    def verdict(self) -> Verdict:
        job = self._job
        is_alone = job.purpose in (Purpose.BASELINE, Purpose.PROFILE, Purpose.HOT_SPOTS)
        self._sides.lay_out({CANDIDATE: job.candidate} | ({} if is_alone else {BASE: job.base}))
        if job.purpose in (Purpose.PROFILE, Purpose.HOT_SPOTS, Purpose.EXPLANATION):
            return self._profile([CANDIDATE] if is_alone else [BASE, CANDIDATE])
        if not is_alone and job.rules.settings.max_pairs != 1:
            self._launcher.prepare_successor()
        gating = Gating(job, self._bench, self._sides, self._launcher, self._changes)
        early = self._measure_first(gating) if gating.comes_last else None
        if early and early.status != Status.KEEP:
            return structs.replace(early, notes=[*early.notes, gating.skip()])
        gate, report = None, GateReport()
        if job.gate != GatePlace.NOWHERE:
            gate, report = gating.pass_whole()
            self._require_pinned_gate(gate, report)
        selection = job.selection or Selection.of(report.benchmarks)
        removed = self._share_tests(job.tests_from, report, selection) if job.tests_from else []
        measuring = Measuring(job, self._bench, self._sides, self._launcher, selection)
        try:
            verdict = early or measuring.verdict(removed)
        except Refusal as refusal:
            if refusal.reason == Reason.NO_BENCHMARKS and job.purpose == Purpose.BASELINE:
                refusal.output = advice.what_to_measure(self._rules, report)
            raise
        settings = self._rules.settings
        if settings.command and not settings.benchmarks and report.benchmarks and not self._pinned:
            self._notes.append(
                f"Only the commands are timed. To add {some(report.benchmarks)}, name it in "
                "autoresearch_benchmarks."
            )
        if gate and job.purpose == Purpose.EXPERIMENT and verdict.status == Status.KEEP:
            self._notes += measuring.unrun_note(gate.unrun_lines(), gate.changed, report, verdict)
        verdict = structs.replace(verdict, gate=report, notes=self._notes + verdict.notes)
        if gate and job.purpose == Purpose.BASELINE:
            measured = verdict.measurement.measured
            pins = pinning.pin(job.rules, report, gate.tree.top, self._tracked, measured)
            return structs.replace(verdict, pins=pins)
        may_be_vetoed = self._pinned and verdict.status == Status.KEEP
        if gate and may_be_vetoed and (vetoes := gate.call("veto", verdict.as_result())):
            message = f"{verdict.message} A hook vetoed it: {'; '.join(vetoes)}"
            vetoed = {"status": Status.DISCARD, "reason": Reason.VETOED, "message": message}
            return structs.replace(verdict, **vetoed)
        return verdict

    def _profile(self, names: list[str]) -> Verdict:
        job = self._job
        assert job.selection
        if job.tests_from:
            self._share_tests(job.tests_from, GateReport(), job.selection, names)
        sides = [self._sides.side(name) for name in names]
        parts = (self._launcher, sides, job.selection, self._protected, self._bench.progress)
        if job.purpose == Purpose.EXPLANATION and job.recorded:
            return Profiling(job, *parts).explain(job.recorded.benchmarks)
        return Profiling(job, *parts).profile()

    def _measure_first(self, gating: Gating) -> Verdict | None:
        """None where measuring fails, since the gate tells better whose fault that is."""
        assert self._job.selection
        gating.pass_those_that_failed_lately()
        try:
            parts = (self._bench, self._sides, self._launcher, self._job.selection)
            return Measuring(self._job, *parts).verdict([])
        except (Failure, Refusal) as error:
            if error.reason in (Reason.TIMEOUT, Reason.ANSWERS, Reason.INTERRUPTED):
                raise
            return None
        finally:
            self._sides.lay_out({BASE: self._job.base})  # It may have held the baseline.

    def _require_pinned_gate(self, gate: Gate, report: GateReport) -> None:
        if self._pinned:
            self._require_untouched({*self._pinned.test_modules, *report.test_modules})
            pinning.require_same_gate(self._pinned, report, gate.tree.top, self._tracked)
        if not (report.has_plain_test or self._rules.settings.checks or self._rules.checks_script):
            what = (
                "no test but benchmarks" if report.passed else "no test and no autoresearch_checks"
            )
            self._notes.append(f"The gate passed {what}, so it checks little.")

    def _protected(self, modules: Iterable[str], commit: str | None = None) -> Protected:
        """The protected files of a commit, by default the candidate."""
        source = commit or self._job.candidate
        paths = self._tracked if source == self._job.candidate else self._repo.paths(source)
        return Protected(self._rules, modules, paths, lambda path: self._repo.read(source, path))

    def _require_untouched(self, modules: Iterable[str]) -> Protected:
        assert self._pinned
        added = {change.path for change in self._changes if change.old.mode == ABSENT}
        older = (module for module in modules if self._rules.root + module not in added)
        on_base, base = self._tracked.union(self._changed) - added, self._job.base
        protected = Protected(
            self._rules, older, on_base, partial(self._repo.read, base), self._only_adds_tests
        )
        protected.refuse_changes(self._changes)
        pinning.require_same_rules(self._rules, self._pinned)
        return protected

    def _only_adds_tests(self, change: Change) -> bool:
        if change.old.mode != change.new.mode:
            return False
        old, new = (self._repo.raw("cat-file", "blob", blob.sha) for blob in change[1:])
        return only_adds_tests(old, new)

    def _in_submodules(self) -> tuple[list[str], list[str]]:
        """The candidate's files in there, and those that differ from the base's."""
        if not any(".gitmodules" in paths for paths in (self._tracked, self._changed)):
            return [], []
        then, now = (list(submodules(self._repo, c)) for c in (self._job.base, self._job.candidate))
        require_moved_ones(self._repo, then, now)
        older = {each.path: each.commit for each in then}
        paths: list[str] = []
        changed: list[str] = []
        for path, commit, inner in now:
            if inner:
                paths += (f"{path}/{name}" for name in inner.paths(commit))
                changed += (
                    f"{path}/{c.path}" for c in inner.changes(older.get(path, commit), commit)
                )
        return paths, changed

    def _require_buildable(self, changed: list[str]) -> None:
        compiled = [path for path in changed if kinds.suffix(path) in kinds.COMPILED_SUFFIXES]
        binaries = [p for p in self._job.inputs.untracked if p.endswith(kinds.BINARY_SUFFIXES)]
        if compiled and binaries and not self._rules.settings.build:
            raise Refusal(
                Reason.WRONG_CODE,
                f"{some(compiled)} changed, but both sides would run the same {some(binaries, 1)}. "
                "Set autoresearch_build to a command that builds in place, such as "
                "`python setup.py build_ext --inplace --force`.",
                files=compiled,
            )

    def _share_tests(
        self,
        origin: str,
        report: GateReport,
        selection: Selection,
        sides: Sequence[str] = (BASE, CANDIDATE),
    ) -> list[str]:
        """Give the sides one commit's tests. Returns the benchmarks that the base had besides."""
        job = self._job
        named = {module for module in map(module_of, selection.paths) if module.endswith(".py")}
        modules, removed = report.test_modules | named, set()
        if job.gate == GatePlace.NOWHERE:
            modules |= self._test_modules(self._repo.paths(origin), named)
        else:
            older = (change.path for change in self._changes if change.old.mode != ABSENT)
            edited = sorted(self._test_modules(older, named))
            removed = self._benchmarks_in(BASE, edited) - self._benchmarks_in(CANDIDATE, edited)
        protected = self._protected(modules, origin)

        def is_test(path: str) -> bool:
            return protected.covers(path) or is_named_as_test(path, self._rules)

        if self._changed and all(map(is_test, self._changed)):
            self._notes.append("The two differ only in their tests, so both sides run one code.")
        for name in sides:
            commit = job.base if name == BASE else job.candidate
            if tree := shared_tests.with_tests_of(self._repo, commit, origin, is_test):
                self._sides.lay_out({name: tree})
        return sorted(removed)

    def _test_modules(self, paths: Iterable[str], named: set[str]) -> set[str]:
        root = self._rules.root
        inside = (path.removeprefix(root) for path in paths if path.startswith(root))
        return {path for path in inside if path in named or is_named_as_test(path, self._rules)}

    def _benchmarks_in(self, side: str, files: list[str]) -> set[str]:
        with suppress(Failure):  # The comparison itself reports a side that cannot run.
            if files:
                tree = self._sides.side(side)
                return set(collect_alone(self._launcher, tree, Selection(files), may_fail=True))
        return set()
