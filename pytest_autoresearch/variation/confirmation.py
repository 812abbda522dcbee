"""Make sure of a difference in fresh processes, and find the smallest case that shows it."""

import time
from collections.abc import Sequence
from contextlib import closing

from pytest_autoresearch.model.cases import Case, Counterexample
from pytest_autoresearch.variation import edits, wording
from pytest_autoresearch.variation.differences import Agreement, Finding, held_against
from pytest_autoresearch.variation.messages import Trial
from pytest_autoresearch.variation.runners import Runners, Setup

_SECONDS_A_CASE = 1.0
_SHRINKING_SECONDS, _MOST_SHRINKS = 4.0, 500
# A result that is one of two at random, or by the order of a set, survives once in 128 times.
_HASH_SEEDS, _REPEATS = 7, 3
_MOST_EARLIER = 100


class Confirmation:
    def __init__(self, setups: Sequence[Setup], hash_seed: int, tolerance: float) -> None:
        self._setups, self._hash_seed, self._tolerance = setups, hash_seed, tolerance
        self._runners: Runners | None = None

    def close(self) -> None:
        if self._runners:
            self._runners.close()

    def confirm(self, case: Case, earlier: list[Case]) -> Counterexample | None:
        """`earlier` returned before it in the same processes, which the candidate may remember."""
        if not self._finding(case).differs:
            case = self._after(case, earlier)
        if not all(self._finding(case).differs for _ in range(_REPEATS)):
            return None
        small = self._shrunk(case)
        base, candidate = self._try(small.lines)
        finding = self._held(base, candidate)
        if not (finding.differs and self._base_repeats([case, small])):
            return None
        test = wording.as_test(small, base, finding.difference, self._try)
        sentence = wording.sentence(small, base, candidate, finding.difference)
        return Counterexample(small, sentence, test)

    def _try(self, lines: list[str]) -> tuple[Trial, ...]:
        return self._try_all(["\n".join(lines)])[0]

    def _try_all(self, sources: list[str]) -> list[tuple[Trial, ...]]:
        self._runners = self._runners or Runners(self._setups, self._hash_seed)
        return self._runners.run(sources, _SECONDS_A_CASE, apart=True)

    def _finding(self, case: Case) -> Finding:
        return self._held(*self._try(case.lines))

    def _held(self, base: Trial, other: Trial) -> Finding:
        return held_against(base, other, self._tolerance, _SECONDS_A_CASE)

    def _after(self, case: Case, earlier: list[Case]) -> Case:
        """The case, with the earlier calls of its function in front of it."""
        alike = [each for each in earlier if each.functions[-1] == case.functions[-1]]
        alike = alike[: _MOST_EARLIER // 2] + alike[_MOST_EARLIER // 2 :][-_MOST_EARLIER // 2 :]
        return Case(
            [line for each in (*alike, case) for line in each.lines],
            [function for each in (*alike, case) for function in each.functions],
            sorted({module for each in (*alike, case) for module in each.modules}),
        )

    def _shrunk(self, case: Case) -> Case:
        until, tried = time.monotonic() + _SHRINKING_SECONDS, set[tuple[str, ...]]()
        pending = edits.smaller(case)
        while (smaller := next(pending, None)) and len(tried) < _MOST_SHRINKS:
            if time.monotonic() > until:
                break
            if tuple(smaller.lines) not in tried:
                tried.add(tuple(smaller.lines))
                if self._finding(smaller).differs:
                    case, pending = smaller, edits.smaller(smaller)
        return case

    def _base_repeats(self, cases: Sequence[Case]) -> bool:
        sources = ["\n".join(case.lines) for case in cases]
        expected = [base for base, _ in self._try_all(sources)]
        for other in range(1, _HASH_SEEDS + 1):
            with closing(Runners(self._setups[:1], self._hash_seed + other)) as fresh:
                found = fresh.run(sources, _SECONDS_A_CASE, other, apart=True)
            for first, (again,) in zip(expected, found, strict=True):
                if self._held(first, again).agreement != Agreement.SAME:
                    return False
        return True
