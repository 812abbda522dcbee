"""Try recorded and varied calls on both sides, until one differs or the work is spent."""

import time
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from pytest_autoresearch.model.cases import Case, Counterexample
from pytest_autoresearch.variation import seeds
from pytest_autoresearch.variation.changes import Changes
from pytest_autoresearch.variation.confirmation import Confirmation
from pytest_autoresearch.variation.differences import Agreement, held_against
from pytest_autoresearch.variation.edits import Variations
from pytest_autoresearch.variation.messages import Ending, Trial
from pytest_autoresearch.variation.parents import Parent, Parents
from pytest_autoresearch.variation.runners import Runners, Setup

_BATCH, _SEEDS_IN_A_BATCH = 24, 8
_SECONDS_A_CASE = 0.1
# Work is counted and not timed, so that a busy machine tries the same inputs. These are about
# the seconds that a case, a step of Python and a character of source or answer take.
_CASE, _STEP, _SOURCE, _ANSWER = 300e-6, 1.3e-6, 3e-6, 0.3e-6
# Of the time that the search is given: for its work, for the CPU time which that really takes,
# and for going on while nothing new is reached.
_WORK_SHARE, _CLOCK_SHARE, _IDLE_SHARE = 0.65, 0.8, 0.4
# A function that differs so often without proof does not repeat itself.
_MOST_DOUBTS = 3


@dataclass
class Outcome:
    # The inputs that reached the change, and had the base's answer or were rejected alike.
    agreed: int = 0
    # By the place of a file among those watched, the candidate's lines that they ran.
    reached: set[tuple[int, int]] = field(default_factory=set)
    # The recorded calls that reach the change, and that are not varied as they could do harm.
    stopped: int = 0
    found: Counterexample | None = None


class _Attempt(NamedTuple):
    case: Case
    parent: Parent | None = None
    # It has a text that a changed pattern matches, or descends from such a case.
    is_matched: bool = False


class Search:
    def __init__(
        self, setups: Sequence[Setup], changes: Changes, tolerance: float, seed: int
    ) -> None:
        self._setups, self._changes, self._tolerance = setups, changes, tolerance
        self._random = Random(seed)
        self._hash_seed = self._random.randrange(1, 2**31)
        self._confirmation = Confirmation(setups, self._hash_seed, tolerance)
        self._variations = Variations(self._random, changes.constants)
        self._outcome, self._parents = Outcome(), Parents()
        self._sources: set[str] = set()
        self._tried: list[Case] = []
        self._doubts = Counter[str]()
        self._work = self._last_news = 0.0

    def run(self, saved: list[Case], recorded: list[Case], seconds: float) -> Outcome:
        """`saved` have told a candidate from its base before."""
        began, elsewhere = time.thread_time(), 0.0
        with (
            closing(Runners(self._setups, self._hash_seed)) as runners,
            closing(self._confirmation),
        ):
            matched = seeds.matched_by(self._changes.patterns, recorded, runners.each[0])
            pending = deque(map(_Attempt, saved))
            pending += (_Attempt(case, is_matched=True) for case in matched)
            pending += map(_Attempt, recorded)
            while batch := self._batch(pending, max(_BATCH, len(saved))):
                pairs = runners.run(list(batch), _SECONDS_A_CASE)
                for attempt, (base, candidate) in zip(batch.values(), pairs, strict=True):
                    self._take(attempt, base, candidate)
                    if self._outcome.found:
                        return self._outcome
                elsewhere += max(sum(pair[side].seconds for pair in pairs) for side in (0, 1))
                is_idle = self._work - self._last_news > _IDLE_SHARE * seconds
                is_late = time.thread_time() - began + elsewhere > _CLOCK_SHARE * seconds
                if self._work > _WORK_SHARE * seconds or is_idle or is_late:
                    break
        return self._outcome

    def _batch(self, pending: deque[_Attempt], without_parents: int) -> dict[str, _Attempt]:
        batch: dict[str, _Attempt] = {}

        def add(attempt: _Attempt) -> None:
            source, function = "\n".join(attempt.case.lines), attempt.case.functions[-1]
            if source not in self._sources and self._doubts[function] < _MOST_DOUBTS:
                self._sources.add(source)
                batch[source] = attempt

        while pending and len(batch) < (_SEEDS_IN_A_BATCH if self._parents else without_parents):
            add(pending.popleft())
        for parent in self._parents.draw(self._random, 4 * _BATCH):
            if len(batch) < _BATCH:
                parent.children += 1
                if case := next(parent.first, None) or self._variations.vary(parent.case):
                    add(_Attempt(case, parent, parent.is_matched))
        return batch

    def _take(self, attempt: _Attempt, base: Trial, candidate: Trial) -> None:
        case, outcome, endings = attempt.case, self._outcome, (base.ending, candidate.ending)
        function = case.functions[-1]
        work = _CASE + _SOURCE * sum(map(len, case.lines)) + _ANSWER * len(base.answer)
        work += (
            _SECONDS_A_CASE if Ending.HUNG in endings else _STEP * max(base.steps, candidate.steps)
        )
        self._work += work
        agreement = held_against(base, candidate, self._tolerance, _SECONDS_A_CASE).agreement
        if agreement == Agreement.DIFFERENT and self._doubts[function] < _MOST_DOUBTS:
            outcome.found = self._confirmation.confirm(case, self._tried)
            self._doubts[function] += 1
        if base.ending == Ending.RETURNED:
            self._tried.append(case)
        if not (base.arcs or candidate.arcs or self._changes.is_beyond_functions):
            return
        if not attempt.parent:
            outcome.stopped += Ending.STOPPED in endings
            self._variations.learn(case)
        if agreement == Agreement.SAME:
            outcome.agreed += 1
            outcome.reached.update((place, line) for place, _, line, _ in candidate.arcs)
        elif attempt.parent or base.ending != Ending.HUNG:
            return  # A recorded call that is only too slow may have smaller variations.
        arcs: set[Hashable] = {
            (side, place, before, line, min(times, 3))
            for side, trial in enumerate((base, candidate))
            for place, before, line, times in trial.arcs
        }
        way = frozenset({*arcs, (*base.classes[:1], attempt.is_matched)})
        # A call that does little but the changed code is varied to most effect.
        inside = sum(times for *_, times in candidate.arcs)
        promise = max(inside / max(candidate.steps, 1), 0.02) * (10 if attempt.is_matched else 1)
        promise *= 1 if base.ending == Ending.RETURNED else 0.3
        if self._parents.offer(
            Parent(case, way, work, promise, attempt.is_matched), not attempt.parent
        ):
            self._last_news = self._work
