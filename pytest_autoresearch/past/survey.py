"""Find each benchmark's steps over a line of commits. No git and no process is touched here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.verdict import Row
from pytest_autoresearch.past.steps import Compare, Rows, Runnable, has_moved, undecided

_FEWEST_STRETCHES = 6
# Where a stretch is cut. The later ones step around commits that cannot be measured.
_CUTS = (1 / 2, 1 / 4, 3 / 4)


@dataclass(frozen=True)
class Step:
    """Somewhere after `start` and up to `stop`, which are places in the line."""

    start: int
    stop: int
    benchmark: str
    row: Row


@dataclass
class Survey:
    commits: Sequence[str]
    steps: list[Step] = field(default_factory=list)
    # By benchmark, its value where it was first measured.
    first: dict[str, float] = field(default_factory=dict)
    # Each benchmark from the first commit that runs it to the last, compared directly.
    ends: list[Step] = field(default_factory=list)
    # The shortest stretches that were measured, whether anything moved in them or not.
    stretches: list[Step] = field(default_factory=list)
    # Where no benchmark could be measured, and where only this one could not.
    unmeasured: list[tuple[int, int]] = field(default_factory=list)
    gaps: list[tuple[int, int, str]] = field(default_factory=list)
    # These look like steps, but were too noisy to be shown.
    undecided: list[Step] = field(default_factory=list)

    @property
    def stride(self) -> int:
        """A power of two, so that a range which has grown is cut where it was before."""
        return 1 << max(0, ((len(self.commits) - 1) // _FEWEST_STRETCHES).bit_length() - 1)


class Surveyor:
    """`compare` adds to `runnable` what it learns of benchmarks that only one side can run."""

    def __init__(
        self,
        commits: Sequence[str],
        compare: Compare,
        settings: Settings,
        runnable: Runnable | None = None,
    ) -> None:
        self._commits, self._compare, self._settings = commits, compare, settings
        self._runnable = defaultdict(set) if runnable is None else runnable
        self._found = Survey(commits)

    def survey(self) -> Survey:
        found, last = self._found, len(self._commits) - 1
        # Each benchmark is followed from one mark that can run it to the next.
        stretches = defaultdict[tuple[int, int], set[str]](set)
        by_benchmark = self._marks_by_benchmark([*range(0, last, found.stride), last])
        for test, marks in by_benchmark.items():
            found.gaps += [(0, marks[0], test), (marks[-1], last, test)]
            for stretch in pairwise(marks):
                stretches[stretch].add(test)
        for (start, stop), rows in zip(
            sorted(stretches), self._rows(sorted(stretches)), strict=True
        ):
            tests = stretches[start, stop]
            found.gaps += ((start, stop, test) for test in sorted(tests - rows.keys()))
            rows = _only(rows, tests)
            for test, row in rows.items():
                found.first.setdefault(test, row.base or 0.0)
            self._explore(start, stop, rows)
        self._compare_ends({test: (m[0], m[-1]) for test, m in by_benchmark.items() if m[1:]})
        places = [place for stretch in stretches for place in stretch] or [0]
        ends = [(0, min(places)), (max(places), last)]
        found.unmeasured = [(start, stop) for start, stop in ends if start < stop]
        found.gaps = [gap for gap in found.gaps if gap[0] < gap[1] and gap[:2] not in ends]
        found.steps.sort(key=lambda step: (step.stop, step.benchmark))
        found.stretches.sort(key=lambda step: (step.stop, step.benchmark))
        return found

    def _compare_ends(self, spans: dict[str, tuple[int, int]]) -> None:
        """Steps that are each too small to be seen add up here."""
        found, distinct = self._found, sorted(set(spans.values()))
        measured = dict(zip(distinct, self._rows(distinct), strict=True))
        for test, span in spans.items():
            if row := measured[span].get(test):
                found.ends.append(whole := Step(*span, test, row))
                found.first.setdefault(test, row.base or 0.0)
                if undecided({test: row}, self._settings) and whole not in found.undecided:
                    found.undecided.append(whole)
            elif (*span, test) not in found.gaps:
                found.gaps.append((*span, test))

    def _marks_by_benchmark(self, marks: list[int]) -> dict[str, list[int]]:
        def runs(mark: int) -> set[str]:
            return self._runnable[self._commits[mark]]

        self._rows(pairwise(marks))
        if not any(map(runs, marks)):
            self._rows([(marks[0], marks[-1])])
        # A mark may have failed only because its neighbours did.
        if working := list(filter(runs, marks)):
            for mark in (mark for mark in marks if mark not in working):
                nearest = min((abs(other - mark), other) for other in working)[1]
                self._rows([(min(mark, nearest), max(mark, nearest))])
        tests = sorted(set().union(*map(runs, marks)))
        return {test: [mark for mark in marks if test in runs(mark)] for test in tests}

    def _rows(self, stretches: Iterable[tuple[int, int]]) -> list[Rows]:
        pairs = [(self._commits[start], self._commits[stop]) for start, stop in stretches]
        found = self._compare(pairs, None)
        for pair, rows in zip(pairs, found, strict=True):
            for commit in pair:
                self._runnable[commit].update(rows)
        return found

    def _moved(self, rows: Rows) -> set[str]:
        return {test for test, row in rows.items() if has_moved(row, self._settings)}

    def _explore(self, start: int, stop: int, rows: Rows) -> None:
        """Each step is measured across itself, and never worked out from others."""
        noisy = undecided(rows, self._settings)
        self._found.undecided += (Step(start, stop, test, rows[test]) for test in noisy)
        unexplained, uncut = self._moved(rows), set(rows)
        for cut in dict.fromkeys(start + int((stop - start) * share) for share in _CUTS):
            if cut == start or not unexplained & uncut:
                continue
            earlier, later = self._rows([(start, cut), (cut, stop)])
            tests = uncut.intersection(earlier, later)
            earlier, later = _only(earlier, tests), _only(later, tests)
            self._explore(start, cut, earlier)
            self._explore(cut, stop, later)
            unexplained -= self._moved(earlier) | self._moved(later)
            uncut -= tests
        self._found.steps += (Step(start, stop, test, rows[test]) for test in unexplained)
        self._found.stretches += (Step(start, stop, test, rows[test]) for test in uncut)


def _only(rows: Rows, tests: set[str]) -> Rows:
    return {test: row for test, row in rows.items() if test in tests}
