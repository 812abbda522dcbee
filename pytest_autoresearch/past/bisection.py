"""Find the commit that made it slower. No git and no process is touched here."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from itertools import pairwise
from statistics import fmean
from typing import Protocol

from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.past.steps import Compare, RoughCompare, Rows, has_moved, loss

# One commit is the cause if its own step is this much of the whole.
_MOST_OF_IT = 0.6
_MOST_SKIPPED = 24


class Graph(Protocol):
    def line(self, good: str, bad: str) -> list[str]:
        """The first parents after `good` and up to `bad`, oldest first."""

    def parents(self, commit: str) -> list[str]: ...

    def fork_point(self, one: str, other: str) -> str | None: ...


class Kind(StrEnum):
    COMMIT = auto()
    SPREAD = auto()
    HIDDEN = auto()  # Among commits that cannot be measured.
    NONE = auto()
    UNMEASURED = auto()


@dataclass(frozen=True)
class Finding:
    kind: Kind
    # The two commits between which it lies, with their rows.
    between: tuple[str, str]
    rows: Rows = field(default_factory=dict)
    # Those that are worse at the search's last commit than at its first.
    whole: Rows = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        ratios = [math.log(row.ratio) for row in self.rows.values() if row.ratio]
        return math.exp(fmean(ratios)) if ratios else None


class Bisection:
    def __init__(
        self,
        graph: Graph,
        compare: Compare,
        settings: Settings,
        jobs: int = 1,
        compare_roughly: RoughCompare | None = None,
    ) -> None:
        self._graph, self._compare, self._settings, self._jobs = graph, compare, settings, jobs
        self._compare_roughly = compare_roughly
        self.skipped: list[str] = []

    def search(self, good: str, bad: str, only: Collection[str] | None = None) -> Finding:
        (ends,) = self._compare([(good, bad)], only)
        moved = {
            test: row
            for test, row in ends.items()
            if has_moved(row, self._settings) and loss(row, self._settings) > 0
        }
        if not moved:
            return Finding(Kind.NONE if ends else Kind.UNMEASURED, (good, bad), ends)
        commits = [good, *self._graph.line(good, bad)]
        found = self._confirm(commits, moved, *self._narrow(commits, moved, self._compare_roughly))
        if (
            found.kind == Kind.SPREAD and self._compare_roughly
        ):  # Or else a rough comparison was wrong.
            found = self._confirm(commits, moved, *self._narrow(commits, moved, None))
        if found.kind == Kind.COMMIT:
            first, *merged = self._graph.parents(found.between[1]) or [good]
            for tip in merged:
                if fork := self._graph.fork_point(first, tip):
                    inside = self.search(fork, tip, moved)
                    if inside.kind not in (Kind.NONE, Kind.UNMEASURED):
                        return replace(inside, whole=moved)
        return replace(found, whole=moved)

    def _confirm(self, commits: Sequence[str], moved: Rows, low: int, high: int) -> Finding:
        ends, culprit = (commits[0], commits[-1]), commits[high]
        before = commits[low]
        if high - low == 1:
            before = next(iter(self._graph.parents(culprit)), before)
        step = moved if (before, culprit) == ends else self._compare([(before, culprit)], moved)[0]
        step = {test: row for test, row in step.items() if test in moved}
        if not step:
            return Finding(Kind.HIDDEN, (commits[low], culprit), moved)
        own, whole = self._loss(step, moved) or 0.0, self._loss(moved, moved) or 0.0
        if not any(row.is_shown for row in step.values()) or own < _MOST_OF_IT * whole:
            return Finding(Kind.SPREAD, ends, moved)
        return Finding(Kind.HIDDEN if high - low > 1 else Kind.COMMIT, (before, culprit), step)

    def _loss(self, rows: Rows, moved: Rows) -> float | None:
        """None unless all that moved was measured."""
        if not moved.keys() <= rows.keys():
            return None
        return fmean(loss(rows[test], self._settings) for test in moved)

    def _narrow(
        self, commits: Sequence[str], moved: Rows, compare_roughly: RoughCompare | None
    ) -> tuple[int, int]:
        """Each commit is held against the first, so that no noise adds up."""
        low, high, whole = 0, len(commits) - 1, self._loss(moved, moved) or 0.0
        levels = {low: 0.0, high: whole}
        broken = {number for number, commit in enumerate(commits) if commit in self.skipped}
        while (left := [n for n in range(low + 1, high) if n not in broken]) and len(
            broken
        ) < _MOST_SKIPPED:
            probes = self._probes(left, low, high, broken)
            found = (compare_roughly or self._compare)(
                [(commits[0], commits[n]) for n in probes], moved
            )
            for number, rows in zip(probes, found, strict=True):
                if (level := self._loss(rows, moved)) is None:
                    broken.add(number)
                    self.skipped.append(commits[number])
                elif compare_roughly:
                    levels[number] = whole if level > whole / 2 else 0.0
                else:
                    levels[number] = level
            known = sorted(n for n in levels if low <= n <= high)
            low, high = max(pairwise(known), key=lambda pair: levels[pair[1]] - levels[pair[0]])
        return low, high

    def _probes(self, left: list[int], low: int, high: int, broken: set[int]) -> list[int]:
        """Broken commits come in stretches, so the widest gap between those tried comes next."""
        tried = sorted({low, high, *(n for n in broken if low < n < high)})
        # A stretch between two broken ones is likely to be broken too.
        gaps = [gap for gap in pairwise(tried) if gap[1] - gap[0] > 1]
        start, stop = max(gaps, key=lambda gap: (not broken.issuperset(gap), gap[1] - gap[0]))
        shares = (start + (stop - start) * (n + 1) // (self._jobs + 1) for n in range(self._jobs))
        return sorted(set(shares).intersection(left))
