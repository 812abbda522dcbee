"""Paired observations, and what they say about a difference."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean

from pytest_autoresearch.model.settings import Amount
from pytest_autoresearch.stats.student import critical_value

# Base and candidate, from one fresh pair of processes.
Pair = tuple[float, float]

# With fewer pairs, equal differences may be luck, as they often are with a coarse metric.
FEWEST_FOR_SPREAD = 4


@dataclass(frozen=True)
class Estimate:
    """Candidate minus base: of their logarithms for times and sizes, else of the values."""

    base: float
    candidate: float
    pairs: int
    difference: float
    standard_error: float
    logarithmic: bool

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
        return cls(base, candidate, count, mean, error, logarithmic)

    def margin(self, error_rate: float) -> float:
        if not self.standard_error:
            return 0.0
        return critical_value(error_rate, self.pairs - 1) * self.standard_error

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

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for found in self.rounds for source in found))

    def pairs(self, source: str) -> list[Pair]:
        return [found[source] for found in self.rounds if source in found]

    def estimate(self, source: str) -> Estimate:
        return Estimate.of(self.pairs(source), self.logarithmic)

    def score(self, sources: Collection[str]) -> Estimate:
        """The average over some sources, from the rounds that measured them all."""
        weights = [self.weights.get(source, 1) for source in sources]

        def average(values: list[float]) -> float:
            if len(values) == 1:
                return values[0]
            if self.logarithmic:
                return math.exp(fmean(list(map(math.log, values)), weights))
            return fmean(values, weights)

        pairs = [
            (average([found[s][0] for s in sources]), average([found[s][1] for s in sources]))
            for found in self.rounds
            if all(source in found for source in sources)
        ]
        return Estimate.of(pairs, self.logarithmic)
