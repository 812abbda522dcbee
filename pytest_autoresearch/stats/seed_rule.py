"""When to stop where each value costs a whole training, and what noise a session has shown."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low

from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import Wanted
from pytest_autoresearch.model.seeds import Noise
from pytest_autoresearch.model.settings import Amount
from pytest_autoresearch.stats.evidence import FEWEST_FOR_SPREAD, Estimate
from pytest_autoresearch.stats.rule import Decision, Evidence, Reading
from pytest_autoresearch.stats.stopping import GainRule

DEFAULT_MAX_SEEDS = 9
FIRST_PROOF = 3
# For each look up to so many pairs, and for all later ones together. Half of it is a false gain.
_ERROR_RATE, _EARLY_LOOKS = 0.005, 5
# A gain is within reach if all the pairs allowed would put it this many standard errors from none.
_REACH = 6
# It is given up once it is this many standard errors short of that.
_SHORT = 2
# So many of its own standard errors show a candidate that is less noisy than the others were.
_PRECISE = 2
# Candidates differ in their noise, so a long session does not make it certain.
_MOST_FREEDOM = 12
_WILDEST = 4
_LAST_RUNS = 20


@dataclass(frozen=True)
class SeedRule(GainRule):
    """It looks after every pair. The first ones can only end in a discard."""

    # Pairs of the screen that all gave the same two values.
    exact_pairs: int = 0

    @cached_property
    def looks(self) -> list[int]:
        return list(range(1, self.max_pairs + 1))

    def margin(self, estimate: Estimate, questions: int = 1) -> float:
        rate = _ERROR_RATE
        if estimate.pairs > _EARLY_LOOKS:
            rate /= self.max_pairs - _EARLY_LOOKS
        return estimate.margin(rate / questions)

    def patience(self, first_pair: float) -> float:
        return math.inf

    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        series = evidence[self.metric]
        if dropped := self.drops(evidence, unscored):
            return dropped
        pairs, enough = len(series.rounds), FIRST_PROOF if self.noise else FEWEST_FOR_SPREAD
        if pairs > 1 and not series.varies:
            pairs += self.exact_pairs
        found = super().assess(evidence, unscored, final) if final or pairs >= enough else None
        needed = {self.metric, *(guard.metric for guard in self.guards)}
        if isinstance(found, Decision):
            return found
        return {metric: set(evidence[metric].sources) for metric in needed}

    def drops(self, evidence: Evidence, unscored: Collection[str]) -> Decision | None:
        """If no gain that the pairs allowed could show is still likely."""
        series = evidence[self.metric]
        scored = [source for source in series.sources if source not in unscored]
        score = series.score(scored)
        reading, each = Reading.of(score, self), [series.estimate(source) for source in scored]
        # One of several may gain enough, whatever the score does.
        singles = [Reading.of(one, self) for one in each] if len(each) > 1 else []
        if any(-one.loss > one.clear_gain for one in singles):
            return None
        if score.pairs > 1 and not (series.varies or self.noise):
            is_short = not reading.better
        elif self.noise:
            spread = max(self.noise.spread, score.own_spread)
            gain, root = -reading.loss, math.sqrt(score.pairs)
            is_precise = score.pairs > 1 and gain * root > _PRECISE * score.own_spread
            is_short = gain + _SHORT * spread / root <= self._reach(reading, spread) * (1 + 1e-9)
            is_short = is_short and not (is_precise and gain >= reading.min_gain)
        else:
            return None
        if not is_short:
            return None
        return Decision(Reason.WORSE if reading.worse else Reason.NO_EFFECT)

    def is_promising(self, score: Estimate) -> bool:
        """Whether a further seed of the screen could hardly drop it."""
        reading = Reading.of(score, self)
        return bool(self.noise and -reading.loss > self._reach(reading, self.noise.spread))

    def _reach(self, reading: Reading, spread: float) -> float:
        return max(reading.min_gain, _REACH * spread / math.sqrt(self.max_pairs))


def pooled(paired: Sequence[Noise], unpaired: Noise | None) -> Noise | None:
    """From comparisons. Until they say enough, the baseline's spread over seeds stands in."""
    found = list(paired[-_LAST_RUNS:])
    if unpaired and sum(each.freedom for each in found) < FIRST_PROOF:
        found.append(unpaired)
    if (freedom := sum(each.freedom for each in found)) < FIRST_PROOF:
        return None
    # One training that diverged must not blind the session.
    most = _WILDEST * median_low(each.spread for each in found for _ in range(each.freedom))
    most = max(most, unpaired.spread if unpaired else 0.0)
    squares = sum(each.freedom * min(each.spread, most) ** 2 for each in found)
    return Noise(math.sqrt(squares / freedom), min(freedom, _MOST_FREEDOM))


def fitting_min_effect(value: float, unpaired: float) -> Amount:
    """A tenth of one run's standard deviation over seeds, and at most the usual 1%."""
    share = unpaired / math.sqrt(2) / 10 / abs(value) if value else math.inf
    return Amount(min(float(f"{share:.1g}"), 0.01))
