"""Which remembered runs still hold, by what became of those that were repeated."""

import math
from collections.abc import Collection, Iterable

from pytest_autoresearch.model.seeds import Noise, SeedRun
from pytest_autoresearch.model.settings import TIME

# A value is checked again after so many other trees have run, or after so long.
_TREES, _SECONDS, _RUN_LENGTHS = 6, 6 * 3600.0, 20
# A training that is not deterministic may come out this many spreads apart.
_SPREADS = 2.5
# Working for less than this share of its earlier time, it must have stopped by the clock.
_SHORTER = 0.75
# At half the speed, a guard's metric that depends on speed moves by far more than this.
_GUARD_SHARE = 0.05
# A run this quick whose value changes is most likely a timing, and is cheap to make again.
_QUICK_SECONDS = 2.5
_LEAST_GAP_SECONDS = 10.0


class SeedMemory:
    def __init__(
        self,
        runs: Iterable[SeedRun],
        metric: str,
        guarded: Collection[str] = (),
        noise: Noise | None = None,
    ) -> None:
        self._metric, self._guarded, self._noise = metric, guarded, noise
        self._by_tree: dict[str, dict[int, SeedRun]] = {}
        self._in_pairs: dict[str, dict[int, SeedRun]] = {}
        self._last_check: SeedRun | None = None
        self._checked: set[str] = set()
        self._since: set[str] = set()
        self._was_exact = False
        # Whether the metric is the same at another speed, and whether the guards' are too.
        self.holds = self.all_hold = False
        for run in runs:
            self.add(run)

    def of(self, tree: str) -> dict[int, SeedRun]:
        """By seed, the oldest first."""
        return self._by_tree.get(tree, {})

    def of_pairs(self, tree: str) -> dict[int, SeedRun]:
        """Also those that hold only beside the run that was made with them."""
        return self._in_pairs.get(tree, {})

    def can_use(self, run: SeedRun) -> bool:
        return run.is_check or run.has([self._metric, *self._guarded])

    @property
    def has_failed(self) -> bool:
        return bool(self._last_check) and not self.holds

    @property
    def is_quick(self) -> bool:
        return bool(self._last_check and self._last_check.seconds < _QUICK_SECONDS)

    def add(self, run: SeedRun) -> None:
        if not run.is_check:
            self._by_tree.setdefault(run.tree, {})[run.seed] = run
            self._in_pairs.setdefault(run.tree, {})[run.seed] = run
            self._since.add(run.tree)
        elif before := self.of(run.tree).get(run.seed):
            had_failed, self.holds = self.has_failed, self._repeats(before, run)
            if not (self.holds or had_failed):
                self._in_pairs = {}
            self.all_hold = (
                self.holds
                and TIME not in self._guarded
                and all(
                    abs(new - old) <= _GUARD_SHARE * abs(old)
                    for metric in self._guarded
                    for old, new in _both(before, run, metric)
                )
            )
            self._was_exact = before.values[self._metric] == run.values.get(self._metric)
            self._last_check, self._since = run, set()
            self._checked.add(run.tree)
            if not self.holds:
                self._by_tree, self._checked = {}, set()

    def is_check_due(self, tree: str, now: float) -> bool:
        if not (self.of(tree) and (last := self._last_check)):
            return bool(self.of(tree))
        is_old = now - last.ended > max(_SECONDS, _RUN_LENGTHS * last.seconds)
        is_unchecked = self.holds and (tree not in self._checked or is_old)
        return is_unchecked or len(self._since - {tree}) >= _TREES

    def _repeats(self, before: SeedRun, again: SeedRun) -> bool:
        if before.values[self._metric] == again.values.get(self._metric):
            return True
        is_short = again.seconds < max(_QUICK_SECONDS, _SHORTER * before.seconds)
        if self._was_exact or is_short or not self._noise:
            return False
        most = _SPREADS * self._noise.spread
        return all(abs(new - old) <= most for old, new in _both(before, again, self._metric))


def _both(before: SeedRun, again: SeedRun, metric: str) -> list[tuple[float, float]]:
    now = again.values.get(metric, {})
    return [(old, now.get(s, math.nan)) for s, old in before.values.get(metric, {}).items()]


def is_followed_by(run: SeedRun, began: float) -> bool:
    """Whether a run that began then meets the machine much as this one did."""
    return began - run.ended <= max(run.seconds, _LEAST_GAP_SECONDS)
