"""What the sequential rules share: planned looks, and how an estimate stands to the limits.

A gain or a loss is *shown* by a strict interval, whose 1% error is split among the looks and the
benchmarks. Giving up on a question needs only a plain 95% interval, since that never commits.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason
from pytest_autoresearch.model.samples import Wanted
from pytest_autoresearch.model.seeds import Noise
from pytest_autoresearch.model.settings import Amount, Guard
from pytest_autoresearch.stats.evidence import Estimate, Series

ERROR_RATE = 0.01
PLAIN_ERROR_RATE = 0.05
DEFAULT_MAX_PAIRS = 61
# The default time limit: this long, or this many times the first pair.
_SECONDS, _FIRST_PAIRS = 60.0, 12
# Most runs end at the first look, so it gets more of the error than any later one.
_FIRST_LOOKS_SHARE = 0.3
# A benchmark stays open while its plain interval reaches this many times the limit.
_REACH = 1.75
# Measuring goes on while a gain is plausible of `min_effect` and this share more of it (at most
# of 1%).
_WORTH_FINDING = 0.7
# A loss that is this much beyond its limit is serious.
SERIOUS = Amount(0.1)

Evidence = Mapping[str, Series]


def moved_on(value: float, ratio: float | None, difference: float) -> float:
    return value * ratio if ratio and value > 0 else value + difference


@dataclass(frozen=True)
class Decision:
    """A comparison ends as `guard` (a regression), `no_effect` (a pass) or `inconclusive`."""

    reason: Reason
    # The benchmarks that decided it, and the guard that they broke, if one did.
    named: tuple[str, ...] = ()
    guard: Guard | None = None
    improved: bool = False
    # The benchmarks, and the guards by their text, that were not shown to be within their limits.
    open_limits: tuple[str, ...] = ()
    open_guards: tuple[str, ...] = ()
    # Those of them in which that is put down to noise.
    tolerated: frozenset[str] = frozenset()

    @property
    def is_settled(self) -> bool:
        return self.tolerated.issuperset((*self.open_limits, *self.open_guards))

    @property
    def is_keep(self) -> bool:
        return self.reason in KEPT_FOR and self.is_settled


@dataclass(frozen=True)
class Rule(ABC):
    """When to stop. `stopping.py` has one for each question."""

    metric: str = "time"
    higher_is_better: bool = False
    min_effect: Amount = field(default=Amount(0.01))
    max_regression: Amount = field(default=Amount(0.05))
    # By benchmark, where it has one of its own.
    limits: Mapping[str, Amount] = field(default_factory=dict)
    guards: tuple[Guard, ...] = ()
    max_pairs: int = DEFAULT_MAX_PAIRS
    first_look: int = 4
    noise: Noise | None = None
    # The metric's level varies with the machine or the seed, so it goes on from the base's.
    goes_on: bool = False

    @abstractmethod
    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        """Decide, or say what is still open. A final look always decides."""

    def in_series(self, score: Estimate, recorded: float | None) -> float:
        """The candidate, on the scale of the session's series."""
        if not (recorded and self.goes_on):
            return score.candidate
        return moved_on(recorded, score.ratio, score.difference)

    def patience(self, first_pair: float) -> float:
        """The seconds of measuring, where no setting limits them."""
        return max(_SECONDS, _FIRST_PAIRS * first_pair)

    def needs_proof(self, decision: Decision) -> bool:
        """A coarse metric repeats twice by chance. That may end a run, but not commit or alarm."""
        return decision.improved or decision.reason == Reason.GUARD

    def needs_totals(self, decision: Decision) -> bool:
        """Whether it would be wrong if a median hid rare slow calls."""
        return False

    def foresees_totals(self, score: Estimate) -> bool:
        """The same, guessed before the first look."""
        return False

    def claimed_gains(self, series: Series, scored: Collection[str]) -> set[str]:
        """The benchmarks that a keep would rest on."""
        return set()

    @cached_property
    def looks(self) -> list[int]:
        """The numbers of pairs after which the evidence is looked at."""
        planned = [self.first_look, 7, 9, 13, 19, 27, 41, 61]
        while planned[-1] < self.max_pairs:
            planned.append(planned[-1] * 3 // 2)
        return [*(look for look in planned if look < self.max_pairs), self.max_pairs]

    def margin(self, estimate: Estimate, questions: int = 1) -> float:
        """That of the strict interval."""
        later = len(self.looks) - 1
        share = _FIRST_LOOKS_SHARE if later else 1.0
        if later and estimate.pairs > self.first_look:
            share = (1 - _FIRST_LOOKS_SHARE) / later
        return estimate.margin(ERROR_RATE * share / questions)


@dataclass(frozen=True)
class Reading:
    """An estimate turned so that a positive `loss` is bad, with the rule's limits on its scale."""

    loss: float
    strict: float
    plain: float
    min_gain: float
    min_loss: float
    worth_finding: float
    clear_gain: float
    max_loss: float
    # How far beyond `max_loss` a loss is serious, and the standard error.
    serious: float
    error: float

    @classmethod
    def of(
        cls, estimate: Estimate, rule: Rule, questions: int = 1, limit: Amount | None = None
    ) -> "Reading":
        up = rule.higher_is_better
        min_gain = estimate.size_of(rule.min_effect, rise=up)
        step = estimate.size_of(Amount(0.01), rise=up)
        return cls(
            loss=-estimate.difference if up else estimate.difference,
            strict=rule.margin(estimate, questions),
            plain=estimate.margin(PLAIN_ERROR_RATE),
            min_gain=min_gain,
            min_loss=estimate.size_of(rule.min_effect, rise=not up),
            worth_finding=min_gain + _WORTH_FINDING * min(min_gain or step, step or min_gain),
            clear_gain=max(min_gain, estimate.size_of(rule.max_regression, rise=up)),
            max_loss=estimate.size_of(limit or rule.max_regression, rise=not up),
            serious=estimate.size_of(SERIOUS, rise=not up),
            error=estimate.standard_error,
        )

    def shown_worse_than(self, limit: float) -> bool:
        return self.loss - self.strict > limit * (1 + 1e-9)

    def leans_worse_than(self, limit: float) -> bool:
        return self.loss - self.plain > limit * (1 + 1e-9)

    @property
    def may_regress(self) -> bool:
        unsettled = self.loss > self.max_loss or self.loss + self.plain > _REACH * self.max_loss
        return unsettled and self.strict > 0

    @property
    def is_alarming(self) -> bool:
        """A loss is still likely, or the pairs say nothing. Noise of 10% a pair is neither."""
        is_serious = self.loss > self.max_loss + self.serious
        says_nothing = self.error > self.max_loss + self.serious
        return is_serious or says_nothing or self.leans_worse_than(self.max_loss)

    @property
    def better(self) -> bool:
        return self.loss + self.strict < 0 and -self.loss >= self.min_gain * (1 - 1e-9)

    @property
    def worse(self) -> bool:
        return self.shown_worse_than(0) and (self.loss >= self.min_loss or not self.strict)

    @property
    def may_gain(self) -> bool:
        plausible = -self.loss >= self.min_gain or self.plain - self.loss >= self.worth_finding
        return plausible and self.strict > 0

    @property
    def wins(self) -> bool:
        return -self.loss - self.strict > self.clear_gain

    @property
    def may_win(self) -> bool:
        reach = self.plain - self.loss > _REACH * self.clear_gain
        return (-self.loss > self.clear_gain or reach) and self.strict > 0
