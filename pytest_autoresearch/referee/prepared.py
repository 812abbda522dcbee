"""A job with its copies and its launcher, once nothing in its change has been refused."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import structs

from pytest_autoresearch.git.repo import ABSENT, Change
from pytest_autoresearch.git.submodules import require_moved_ones, submodules
from pytest_autoresearch.measure.combined import CombinedSource
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import collect_alone
from pytest_autoresearch.measure.program import is_program_alone, programs_of
from pytest_autoresearch.measure.program_lanes import source_of
from pytest_autoresearch.measure.tests import TestSource
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import GatePlace, Job, Selection
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.model.verdict import GateReport
from pytest_autoresearch.referee import pinning, shared_tests
from pytest_autoresearch.referee.protected import Protected
from pytest_autoresearch.referee.resources import Resources
from pytest_autoresearch.sides import compiled
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.layout import Sides
from pytest_autoresearch.sides.tree import Project

_BUILT_AS_A_WHEEL = (
    "Each side was built by the project's build backend, and the gate ran in a copy. "
    "Your own build is as it was."
)


class PreparedJob:
    def __init__(self, job: Job, resources: Resources) -> None:
        self.job, self.resources, self._rules = job, resources, job.rules
        self._repo = repo = resources.repo
        self.changes = repo.changes(job.base, job.candidate)
        self.changed = [change.path for change in self.changes]
        self.tracked = set(repo.paths(job.candidate))
        self.notes: list[str] = []
        # The sides that were given another commit's tests.
        self.with_other_tests: set[str] = set()
        self._pinned = job.rules.pinned
        self.changes_set_up = False
        if self._pinned:
            protected = self.require_untouched(self._pinned.test_modules)
            protected.refuse_out_of_scope(self.changes)
            self.changes_set_up = any(map(protected.is_set_up, self.changes))
        inner_paths, inner_changes = self._in_submodules()
        paths = [*self.tracked.union(self.changed), *inner_paths]
        checkouts = list(dict.fromkeys([] if repo.is_bare else [str(repo.top), *repo.checkouts()]))
        imports = Imports.find(checkouts, job.rules, [*paths, *job.inputs.left_out])
        changed = [*self.changed, *inner_changes]
        wheel = compiled.wheel_to_build(repo, job, paths, changed, imports.installed_only)
        if wheel is not None:
            self.notes.append(_BUILT_AS_A_WHEEL)
            if job.gate == GatePlace.CHECKOUT:  # The user's own build is theirs to replace.
                self.job = structs.replace(job, gate=GatePlace.COPY)
        project = Project(job.rules, checkouts, imports, resources.folder / "scratch", wheel)
        self.launcher = Launcher(resources.children, project, resources.warm)
        self.sides = resources.sides = Sides(repo, resources.children, project, job.inputs, paths)

    def close(self) -> None:
        self.sides.close()
        self.launcher.close()

    def tests(
        self,
        names: Sequence[str],
        selection: Selection,
        excused: Sequence[str] = (),
        settings: Settings | None = None,
    ) -> TestSource:
        sides = [self.sides.side(name) for name in names]
        return TestSource(self.launcher, sides, selection, excused, settings)

    def source(
        self,
        names: Sequence[str],
        selection: Selection,
        excused: Sequence[str] = (),
        settings: Settings | None = None,
    ) -> CombinedSource:
        """The tests and the script, on the named sides."""
        settings, script = settings or self._rules.settings, None
        if programs_of(self._rules):
            sides, children = [self.sides.side(name) for name in names], self.resources.children
            script = source_of(sides, children, self.launcher.await_quiet, excused)
            if is_program_alone(self._rules, selection):
                return CombinedSource(settings, names, script, excused=excused)
        tests = self.tests(names, selection, excused, settings)
        return CombinedSource(settings, names, tests, script, excused)

    def protected(self, modules: Iterable[str], commit: str | None = None) -> Protected:
        """The protected files of a commit, by default the candidate."""
        source = commit or self.job.candidate
        paths = self.tracked if source == self.job.candidate else self._repo.paths(source)
        return Protected(self._rules, modules, paths, lambda path: self._repo.read(source, path))

    def require_untouched(self, modules: Iterable[str]) -> Protected:
        assert self._pinned
        added = {change.path for change in self.changes if change.old.mode == ABSENT}
        older = (module for module in modules if self._rules.root + module not in added)
        on_base, base = self.tracked.union(self.changed) - added, self.job.base
        protected = Protected(
            self._rules, older, on_base, partial(self._repo.read, base), self._contents
        )
        protected.refuse_changes(self.changes)
        pinning.require_same_rules(self._rules, self._pinned)
        return protected

    def _contents(self, change: Change) -> tuple[bytes, bytes]:
        old, new = (
            b"" if blob.mode == ABSENT else self._repo.raw("cat-file", "blob", blob.sha)
            for blob in change[1:]
        )
        return old, new

    def _in_submodules(self) -> tuple[list[str], list[str]]:
        """The candidate's files in there, and those that differ from the base's."""
        if not any(".gitmodules" in paths for paths in (self.tracked, self.changed)):
            return [], []
        then, now = (list(submodules(self._repo, c)) for c in (self.job.base, self.job.candidate))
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

    def share_tests(
        self,
        origin: str,
        report: GateReport,
        selection: Selection,
        sides: Sequence[str] = (BASE, CANDIDATE),
    ) -> list[str]:
        """Give the sides one commit's tests. Returns the benchmarks that the base had besides."""
        job = self.job
        if self._rules.settings.test_suite:  # The tests are what is measured.
            return []
        named = {module for module in map(module_of, selection.paths) if module.endswith(".py")}
        modules, removed = report.test_modules | named, set()
        if job.gate == GatePlace.NOWHERE:
            modules |= self._test_modules(self._repo.paths(origin), named)
        else:
            older = (change.path for change in self.changes if change.old.mode != ABSENT)
            edited = sorted(self._test_modules(older, named))
            removed = self._benchmarks_in(BASE, edited) - self._benchmarks_in(CANDIDATE, edited)
        protected = self.protected(modules, origin)

        def is_test(path: str) -> bool:
            return protected.covers(path) or is_test_module(path, self._rules.test_names)

        if self.changed and all(map(is_test, self.changed)):
            self.notes.append("The two differ only in their tests, so both sides run one code.")
        for name in sides:
            commit = job.base if name == BASE else job.candidate
            if tree := shared_tests.with_tests_of(self._repo, commit, origin, is_test):
                self.sides.lay_out({name: tree})
                self.with_other_tests.add(name)
        return sorted(removed)

    def _test_modules(self, paths: Iterable[str], named: set[str]) -> set[str]:
        root = self._rules.root
        inside = (path.removeprefix(root) for path in paths if path.startswith(root))
        return {
            path for path in inside if path in named or is_test_module(path, self._rules.test_names)
        }

    def _benchmarks_in(self, side: str, files: list[str]) -> set[str]:
        with suppress(Failure):  # The comparison itself reports a side that cannot run.
            if files:
                tree = self.sides.side(side)
                return set(collect_alone(self.launcher, tree, Selection(files), may_fail=True))
        return set()
