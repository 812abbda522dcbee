"""Many comparisons under one choice of benchmarks, through the referee, and kept for later."""

import random
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import ComparisonJob, Search, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import TIME, Answers
from pytest_autoresearch.model.verdict import Row, Verdict
from pytest_autoresearch.past.steps import Rows, Runnable
from pytest_autoresearch.run.compare import Choice, comparison_job, require_figures
from pytest_autoresearch.run.executors import Executor, InThisProcess
from pytest_autoresearch.run.queueing import open_executor
from pytest_autoresearch.run.remembered import RememberedResults
from pytest_autoresearch.run.why import Why, explain_losses

# These would meet every pair of commits.
_FATAL = (Reason.BAD_SETTING, Reason.LOCKED, Reason.INTERRUPTED, Reason.WRONG_CODE)
_Map = Callable[[Callable[[tuple[str, str]], Rows], Iterable[tuple[str, str]]], Iterable[Rows]]


class SearchOptions(NamedTuple):
    choice: Choice
    # How many comparisons run at once, and on which cluster.
    jobs: int
    scheduler: str | None
    progress: Callable[[str], None]


class _Comparison(NamedTuple):
    base: str
    candidate: str
    rows: dict[str, Row]
    new: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Comparisons:
    def __init__(
        self,
        job: ComparisonJob,
        executor: Executor,
        each: _Map,
        progress: Callable[[str], None],
    ) -> None:
        self._job, self._executor, self._map, self._progress = job, executor, each, progress
        self.settings = job.rules.settings
        self.count = self._failures = 0
        self.runnable: Runnable = defaultdict(set)
        # By pair, what the referee could not measure or check.
        self.notes: dict[tuple[str, str], tuple[str, ...]] = {}
        self.last_failure: Verdict | None = None
        self._known: dict[tuple[str, str], Rows] = {}
        self._store: RememberedResults[_Comparison] | None = None
        self._turn = threading.Lock()

    def remember_in(self, repo: Repo, scheduler: str | None, outputs: Collection[Path]) -> None:
        self._store = RememberedResults(repo, self._job, _Comparison, scheduler or "", outputs)
        for line in self._store:
            self._learn(line)

    def _learn(self, line: _Comparison) -> None:
        self._known[line.base, line.candidate] = line.rows
        self.notes[line.base, line.candidate] = line.notes
        self.runnable[line.base].update(line.rows, line.removed)
        self.runnable[line.candidate].update(line.rows, line.new)

    def __call__(
        self, pairs: Sequence[tuple[str, str]], only: Collection[str] | None
    ) -> list[Rows]:
        return list(self._map(lambda pair: self._rows(*pair, only, Search()), pairs))

    def compare_roughly(self, pairs: Sequence[tuple[str, str]], expected: Rows) -> list[Rows]:
        search = Search(dict(expected))
        return list(self._map(lambda pair: self._rows(*pair, expected, search), pairs))

    def _rows(
        self, base: str, candidate: str, only: Collection[str] | None, search: Search
    ) -> Rows:
        if only is None and (base, candidate) in self._known:
            return self._known[base, candidate]
        with self._turn:
            self.count += 1
            failed = f", after {self._failures} that measured nothing" if self._failures else ""
            self._progress(f"comparison {self.count}, {base[:7]} with {candidate[:7]}{failed}")
        # Only the metric's rows are used.
        settings = structs.replace(
            self.settings, guards=(), answers=Answers.OFF, allow_caching=True
        )
        job = structs.replace(
            self._job,
            base=base,
            candidate=candidate,
            rules=structs.replace(self._job.rules, settings=settings),
            search=search,
            seed=random.randrange(1, 2**31),
        )
        if only is not None and settings.metric == TIME:
            job = structs.replace(job, selection=Selection.of(only))
        verdict = self._executor.judge(job)
        if verdict.reason in _FATAL:
            verdict.unless_refused()
        found = verdict.measurement
        rows = found.benchmarks
        line = _Comparison(
            base, candidate, rows, tuple(found.new), tuple(found.removed), tuple(verdict.notes)
        )
        with self._turn:
            if not rows:
                self.last_failure, self._failures = verdict, self._failures + 1
            if only is None:
                self._learn(line)
            if only is None and rows and self._store:
                self._store.add(line)
        return rows

    def explain(self, base: str, candidate: str, rows: Rows) -> Why:
        self._progress(f"profiling {base[:7]} and {candidate[:7]}")
        job = structs.replace(self._job, base=base, candidate=candidate)
        return explain_losses(job, rows, self._executor.judge)

    def why_nothing(self, choice: Choice) -> AutoresearchError:
        try:
            if self.last_failure:
                require_figures(self.last_failure, choice)
        except AutoresearchError as error:
            return error
        return AutoresearchError("Nothing could be measured.")


@contextmanager
def open_comparisons(
    repo: Repo,
    folder: Path,
    options: SearchOptions,
) -> Iterator[Comparisons]:
    choice, jobs, scheduler, progress = options
    job = comparison_job(repo, folder, choice, "", "")
    if jobs == 1 and not scheduler:
        with closing(InThisProcess(repo, cache_name="past")) as here:
            yield Comparisons(job, here, map, progress)
        return
    with (
        ThreadPoolExecutor(jobs) as pool,
        closing(
            open_executor(repo, job.rules.plugins, jobs, scheduler, cache_name="past")
        ) as executor,
    ):
        yield Comparisons(job, executor, pool.map, progress)
