"""Find each benchmark's steps over a line of commits. No git and no process is touched here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.verdict import Row
from pytest_autoresearch.past.steps import Compare, Rows, has_moved, undecided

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
    unmeasured: list[tuple[int, int]] = field(default_factory=list)
    # These look like steps, but were too noisy to be shown.
    undecided: list[Step] = field(default_factory=list)

    @property
    def stride(self) -> int:
        """A power of two, so that a range which has grown is cut where it was before."""
        return 1 << max(0, ((len(self.commits) - 1) // _FEWEST_STRETCHES).bit_length() - 1)


class Surveyor:
    def __init__(self, commits: Sequence[str], compare: Compare, settings: Settings) -> None:
        self._commits, self._compare, self._settings = commits, compare, settings
        self._found = Survey(commits)

    def survey(self) -> Survey:
        found, last = self._found, len(self._commits) - 1
        marks = [*range(0, last, found.stride), last]
        self._rows(pairwise(marks))
        start = 0
        for stop in marks[1:]:
            # Either end may be what cannot be measured.
            for begin in [mark for mark in marks if start <= mark < stop]:
                if rows := self._rows([(begin, stop)])[0]:
                    found.unmeasured += [(start, begin)] if begin > start else []
                    for test, row in rows.items():
                        found.first.setdefault(test, row.base or 0.0)
                    self._explore(begin, stop, rows)
                    start = stop
                    break
        if start < last:
            found.unmeasured.append((start, last))
        found.steps.sort(key=lambda step: (step.stop, step.benchmark))
        return found

    def _rows(self, stretches: Iterable[tuple[int, int]]) -> list[Rows]:
        return self._compare([(self._commits[a], self._commits[b]) for a, b in stretches], None)

    def _explore(self, start: int, stop: int, rows: Rows) -> None:
        """Each step is measured across itself, and never worked out from others."""
        noisy = undecided(rows, self._settings)
        self._found.undecided += (Step(start, stop, test, rows[test]) for test in noisy)
        if not (moved := {t: row for t, row in rows.items() if has_moved(row, self._settings)}):
            return
        cuts = dict.fromkeys(start + int((stop - start) * share) for share in _CUTS)
        for cut in (cut for cut in cuts if cut > start):
            halves = self._rows([(start, cut), (cut, stop)])
            if all(halves):
                self._explore(start, cut, halves[0])
                self._explore(cut, stop, halves[1])
                explained = {
                    t
                    for half in halves
                    for t, row in half.items()
                    if has_moved(row, self._settings)
                }
                moved = {test: row for test, row in moved.items() if test not in explained}
                break
        self._found.steps += (Step(start, stop, test, row) for test, row in moved.items())
