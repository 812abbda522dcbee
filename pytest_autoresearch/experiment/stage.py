"""All that one run works with: the repository, its settings, its processes and its two sides."""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.invocation import Invocation
from pytest_autoresearch.journal import log, rules
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Run as LoggedRun
from pytest_autoresearch.journal.session import Segment, Session
from pytest_autoresearch.measure.compare import Outcome
from pytest_autoresearch.measure.extras import Extras
from pytest_autoresearch.measure.imports import Imports
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.meter import Tools
from pytest_autoresearch.measure.pairing import Selection
from pytest_autoresearch.measure.project import Project, Tree
from pytest_autoresearch.measure.sides import Builder, Sides
from pytest_autoresearch.processes import Children
from pytest_autoresearch.repo import bytecode, kinds, snapshot
from pytest_autoresearch.repo.git import Change, Repo
from pytest_autoresearch.repo.snapshot import Snapshot
from pytest_autoresearch.text import some
from pytest_autoresearch.values import Run
from pytest_autoresearch.verdict.rule import DEFAULT_MAX_PAIRS, Rule

_TIMEOUT_WITHOUT_BASELINE = 3600.0
_LEAST_TIMEOUT, _TIMEOUT_FACTOR = 60.0, 10
# Showing that nothing changed takes more pairs than showing a gain.
_MAX_PAIRS_FOR_NEUTRAL = 135


class Stage:
    def __init__(
        self,
        invocation: Invocation,
        repo: Repo,
        files: SessionFiles,
        session: Session,
        cache: Path,
        children: Children,
        cleanup: ExitStack,
        progress: Callable[[str], None],
    ) -> None:
        self.invocation = invocation
        self.repo = repo
        self.files = files
        self.session = session
        pinned = session.segment.header.get("defaults") if session.last_baseline else None
        self.defaults: dict[str, str] = (pinned or {}) | invocation.pairs("default")
        self.settings = settings = invocation.settings(self.defaults)
        self._asi = invocation.asi()
        self.children = children
        self.progress = progress
        self.rules = rules.in_force(session)
        self.prefix = f"{repo.relative(files.root)}/".lstrip("/")
        self.timeout = settings.timeout or (
            max(_LEAST_TIMEOUT, _TIMEOUT_FACTOR * self.rules.get("seconds", 0))
            if self.rules
            else _TIMEOUT_WITHOUT_BASELINE
        )
        self.builder = Builder(settings.build, children, self.timeout)
        self.notes: list[str] = []
        self.began = time.monotonic()
        self.gate: Gate | None = None
        self.run: Run | None = None
        self.outcome: Outcome | None = None
        # The entry of a run that has been committed or reverted, and logged.
        self.settled: Entry | None = None
        self._cache = cache
        self._cleanup = cleanup
        self._trees: dict[str, str] = {}
        self._laying_out: Future[None] | None = None

    def prepare(self, taken: Snapshot, other_paths: list[str]) -> None:
        """Find the import roots, given the paths that only the base has, and warm up."""
        invocation, self.snapshot = self.invocation, taken
        self._sources = [*taken.tracked, *taken.left_out, *other_paths]
        imports = Imports.find(self.repo.top, self.prefix, self._sources, bool(self.settings.build))
        self.project = Project(
            top=self.repo.top,
            rootdir=invocation.rootdir,
            cwd=invocation.cwd,
            inifile=invocation.inifile,
            args=invocation.args,
            plugins=invocation.plugins(),
            imports=imports,
            scratch=self._cache / "scratch",
        )
        self._sides = Sides(self.repo, self.project, self._cache, self.builder)
        launcher = Launcher(self.children, self.project, self.timeout, invocation.warm)
        self._cleanup.callback(launcher.close)
        self.tools = Tools(self.settings, launcher, self.children, self.files.measure, self.timeout)

    def lay_out(self, trees: Mapping[str, str]) -> None:
        """Start copying the named trees; the gate can run meanwhile."""
        if self._laying_out:
            self._laying_out.result()
        self._trees |= trees
        pool = self._cleanup.enter_context(ThreadPoolExecutor(1))
        self._laying_out = pool.submit(self._sides.check_out, dict(self._trees))

    def side(self, name: str) -> Tree:
        assert self._laying_out
        self._laying_out.result()
        return self._sides.finish(name, self._extras, self._sources)

    @cached_property
    def ignored(self) -> list[str]:
        return snapshot.ignored(self.repo)

    @cached_property
    def _extras(self) -> Extras:
        # Listed afresh: the gate may have generated files that the benchmarks need.
        untracked = [*snapshot.ignored(self.repo), *self.snapshot.left_out]
        found = Extras.find(self.repo.top, untracked, self.files, bool(self.settings.build))
        return Extras(found.copied, [*found.linked, *self.snapshot.submodules])

    def refresh_checkout(self, changes: list[Change]) -> None:
        """Leave nothing in the working tree that was made from other sources than it has now."""
        top = self.repo.top
        if self.settings.build:
            self.progress("building")
            if any(kinds.suffix(change.path) in kinds.HEADER_SUFFIXES for change in changes):
                # Build tools compare mtimes, and often do not know who includes a header.
                for path in self.snapshot.tracked:
                    if kinds.suffix(path) in kinds.COMPILED_SUFFIXES and (top / path).is_file():
                        os.utime(top / path)
            self.builder.build(self.project.checkout)
        bytecode.drop_stale(top, self._sources)

    def require_buildable(self, changes: list[Change]) -> None:
        compiled = [c.path for c in changes if kinds.suffix(c.path) in kinds.COMPILED_SUFFIXES]
        if self.settings.build or not compiled:
            return
        present = (*self.ignored, *self.snapshot.left_out)
        if binaries := [path for path in present if path.endswith(kinds.BINARY_SUFFIXES)]:
            raise Refusal(
                "wrong_code",
                f"{some(compiled)} changed, but both sides would run the same {some(binaries, 1)}. "
                "Set autoresearch_build to a command that builds in place, such as "
                "`python setup.py build_ext --inplace --force`.",
            )

    def announce(self, kind: str, base: str, paths: list[str]) -> None:
        """Say what is being judged, for the hooks and for whoever watches."""
        invocation = self.invocation
        is_logged_run = kind in ("baseline", "experiment") and not invocation.dry_run
        self.run = Run(
            kind=kind,
            number=self.session.next_number if is_logged_run else None,
            description=invocation.options.autoresearch_note or some(paths) or kind,
            root=invocation.rootdir,
            base=base,
            files=tuple(paths),
            dry_run=invocation.dry_run,
        )

    def keep_outcome(self, outcome: Outcome) -> Outcome:
        self.outcome = outcome
        self.notes += outcome.meter.notes
        return outcome

    def run_entry(self, session_name: str, fields: Entry) -> Entry:
        """A run's log entry, with the keys that other tools read first."""
        assert self.run
        taken, session = self.snapshot, self.session
        entry = {
            "run": session.next_number,
            "commit": taken.head[:7],
            **{key: fields[key] for key in ("metric", "metrics", "status")},
            "description": self.run.description,
            "timestamp": log.now(),
            "segment": session.segment.index,
            "confidence": None,
            "asi": self._asi,
            "reason": None,
            "session": session_name,
            "branch": taken.branch,
            "base": taken.head,
            "candidate": taken.head,
            "files": taken.paths,
            "duration": round(time.monotonic() - self.began, 1),
            **fields,
        }
        with_it = Segment(session.segment.index, session.segment.header)
        with_it.runs = [*session.segment.runs, LoggedRun(entry, 0, 0, session.path, 0)]
        confidence = with_it.confidence
        return entry | {"confidence": confidence and round(confidence, 2)}

    def start_gate(self, tree: Tree) -> Gate:
        self.progress("gate")
        self.gate = Gate(tree, self.tools.launcher, self.timeout, self.run, shown=True)
        self._cleanup.callback(self.gate.close)
        return self.gate

    def selection(self) -> Selection:
        if self.settings.benchmarks:
            return self.invocation.selection(self.settings.benchmarks)
        assert self.gate
        return Selection.of(self.gate.benchmarks)

    def rule(self, is_comparison: bool = False) -> Rule:
        settings = self.settings
        neutral = self.invocation.options.autoresearch_accept_neutral and not is_comparison
        return Rule(
            metric=settings.metric,
            higher_is_better=settings.direction == "higher",
            min_effect=settings.min_effect,
            max_regression=settings.max_regression,
            guards=settings.guards,
            max_pairs=settings.max_pairs
            or (_MAX_PAIRS_FOR_NEUTRAL if neutral else DEFAULT_MAX_PAIRS),
            accept_neutral=neutral,
            is_comparison=is_comparison,
        )
