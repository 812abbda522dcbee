"""Paired observations, and what they say about a difference."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean

from pytest_autoresearch.model.seeds import Noise
from pytest_autoresearch.model.settings import Amount
from pytest_autoresearch.stats.student import critical_value

# Base and candidate, from one fresh pair of processes.
Pair = tuple[float, float]

# With fewer pairs, equal differences may be luck, as they often are with a coarse metric.
FEWEST_FOR_SPREAD = 4
SCORE = ""
# An expected spread counts for as much as this many more pairs would, in judging the noise alone.
PRIOR_FREEDOM = 4
# A spread this many times the expected one shows that the expectation does not apply.
_SURPRISE = 2
_BEYOND_NOISE = 10
_FEWEST_PEERS = 4


@dataclass(frozen=True)
class Estimate:
    """Candidate minus base: of their logarithms for times and sizes, else of the values."""

    base: float
    candidate: float
    pairs: int
    difference: float
    standard_error: float
    logarithmic: bool
    # That of the pairs alone, and the degrees of freedom that an expectation has added.
    spread: float = 0.0
    more_freedom: int = 0
    # What the session has shown of a metric of the project's own.
    noise: Noise | None = None

    @classmethod
    def of(cls, pairs: Sequence[Pair], logarithmic: bool) -> "Estimate":
        average = geometric_mean if logarithmic else fmean
        differences = [math.log(new / old) if logarithmic else new - old for old, new in pairs]
        mean, count = fmean(differences), len(pairs)
        if len(set(pairs)) == 1:
            return cls(*pairs[0], count, differences[0], 0.0, logarithmic)
        error = math.sqrt(sum((each - mean) ** 2 for each in differences) / (count - 1) / count)
        if not error and count < FEWEST_FOR_SPREAD:
            error = math.inf
        base, candidate = (average(values) for values in zip(*pairs, strict=True))
        return cls(base, candidate, count, mean, error, logarithmic, error * math.sqrt(count))

    def expecting(self, spread: float | None) -> "Estimate":
        """A few pairs say little about their noise. The error never falls below their own."""
        if not spread or not 0 < self.spread <= _SURPRISE * spread:
            return self
        # Noise can grow unseen, so an expectation may not be what shows a small change.
        if 2 * self.standard_error < abs(self.difference) < _BEYOND_NOISE * spread:
            return self
        own = self.pairs - 1
        pooled = (own * self.spread**2 + PRIOR_FREEDOM * spread**2) / (own + PRIOR_FREEDOM)
        error = max(self.standard_error, math.sqrt(pooled / self.pairs))
        return replace(self, standard_error=error, more_freedom=PRIOR_FREEDOM)

    @property
    def own_spread(self) -> float:
        return self.spread if math.isfinite(self.spread) else 0.0

    def margin(self, error_rate: float) -> float:
        """The session's noise counts, unless these pairs are far noisier, or enough without it."""
        if not self.noise or self.own_spread > _SURPRISE * self.noise.spread:
            return self._own_margin(error_rate)
        (spread, more), own = self.noise, self.pairs - 1
        pooled = math.sqrt((own * self.own_spread**2 + more * spread**2) / (own + more))
        error = max(pooled, self.own_spread) / math.sqrt(self.pairs)
        alone = self._own_margin(error_rate) if self.pairs >= FEWEST_FOR_SPREAD else math.inf
        return min(critical_value(error_rate, own + more) * error, alone)

    def _own_margin(self, error_rate: float) -> float:
        if not self.standard_error:
            return 0.0
        return critical_value(error_rate, self.pairs - 1 + self.more_freedom) * self.standard_error

    def size_of(self, amount: Amount, rise: bool) -> float:
        """How large `difference` is when the value rises, or falls, by an amount."""
        if not self.logarithmic:
            return amount.value * abs(self.base) if amount.relative else amount.value
        share = amount.value if amount.relative else amount.value / self.base
        if rise:
            return math.log1p(share)
        return -math.log1p(-share) if share < 1 else math.inf

    def as_ratio(self, difference: float) -> float | None:
        if self.logarithmic:
            return math.exp(max(-50.0, min(difference, 50.0)))
        return 1 + difference / self.base if self.base > 0 and self.candidate > 0 else None

    @property
    def ratio(self) -> float | None:
        return self.as_ratio(self.difference)


@dataclass
class Series:
    """One metric's pairs so far, each by the test or script that reported it."""

    logarithmic: bool
    rounds: list[Mapping[str, Pair]] = field(default_factory=list)
    weights: Mapping[str, float] = field(default_factory=dict)
    # The spreads to expect, by source and for the SCORE. None where sources are not alike.
    spreads: Mapping[str, float] | None = None
    # That of the score.
    noise: Noise | None = None
    # Sources that sat out some rounds, in which the score has their other pairs in turn.
    resting: set[str] = field(default_factory=set)
    _estimates: tuple[int, dict[str, Estimate]] = field(default_factory=lambda: (0, {}))

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for found in self.rounds for source in found))

    @property
    def varies(self) -> bool:
        return any(each != self.rounds[0] for each in self.rounds)

    def pairs(self, source: str) -> list[Pair]:
        return [found[source] for found in self.rounds if source in found]

    def estimate(self, source: str) -> Estimate:
        if self._estimates[0] != len(self.rounds):
            self._estimates = (len(self.rounds), self._estimate_all())
        return self._estimates[1][source]

    def _estimate_all(self) -> dict[str, Estimate]:
        own = {source: Estimate.of(self.pairs(source), self.logarithmic) for source in self.sources}
        if self.noise and len(own) == 1:
            return {source: replace(each, noise=self.noise) for source, each in own.items()}
        if self.spreads is None:
            return own
        # One that has no past is expected to be as noisy as the noisier of its peers.
        peers = sorted(each.spread for each in own.values() if math.isfinite(each.spread))
        usual = peers[len(peers) * 3 // 4] if len(peers) >= _FEWEST_PEERS else None
        return {s: each.expecting(self.spreads.get(s, usual)) for s, each in own.items()}

    def score(self, sources: Collection[str]) -> Estimate:
        found = Estimate.of(self.score_pairs(sources), self.logarithmic)
        found = found.expecting((self.spreads or {}).get(SCORE))
        return replace(found, noise=self.noise) if self.noise else found

    def score_pairs(self, sources: Collection[str]) -> list[Pair]:
        """The average over some sources, from the rounds that measured them all."""
        weights = [self.weights.get(source, 1) for source in sources]

        def average(values: list[float]) -> float:
            if len(values) == 1:
                return values[0]
            if self.logarithmic:
                return math.exp(fmean(list(map(math.log, values)), weights))
            return fmean(values, weights)

        spare = {source: self.pairs(source) for source in self.resting}
        rounds = (
            {source: pairs[n % len(pairs)] for source, pairs in spare.items()} | dict(found)
            for n, found in enumerate(self.rounds)
        )
        return [
            (average([found[s][0] for s in sources]), average([found[s][1] for s in sources]))
            for found in (rounds if spare else self.rounds)
            if all(source in found for source in sources)
        ]
