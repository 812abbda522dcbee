"""The sequential rule: after each planned look, a verdict or what to measure next.

A gain or a loss is *shown* by a strict interval, whose 1% error is split among the looks and the
benchmarks. Giving up on a question needs only a plain 95% interval, since that never commits.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import Wanted
from pytest_autoresearch.model.settings import Amount, Guard
from pytest_autoresearch.stats.evidence import Estimate, Series

ERROR_RATE = 0.01
PLAIN_ERROR_RATE = 0.05
DEFAULT_MAX_PAIRS = 61
# Most runs end at the first look, so it gets more of the error than any later one.
_FIRST_LOOKS_SHARE = 0.3
# A benchmark stays open while its plain interval reaches this many times the limit.
_REACH = 1.75
# Measuring goes on while a gain is plausible of `min_effect` and this share more of it (at most
# of 1%).
_WORTH_FINDING = 0.7
# An expected change is taken to be there, or not, at these log-odds, and with at least this spread.
_CLEAR_ODDS, _LEAST_SPREAD = 7, 0.02
# Now and then one pair is far off, and alone it cannot show that.
_LEAST_SPREAD_OF_ONE = 0.04


@dataclass(frozen=True)
class Rule:
    metric: str = "time"
    higher_is_better: bool = False
    min_effect: Amount = field(default=Amount(0.01))
    max_regression: Amount = field(default=Amount(0.05))
    # By benchmark, where it has one of its own.
    limits: Mapping[str, Amount] = field(default_factory=dict)
    guards: tuple[Guard, ...] = ()
    max_pairs: int = DEFAULT_MAX_PAIRS
    first_look: int = 4
    accept_neutral: bool = False
    # A comparison asks only whether anything is worse than `max_regression`.
    is_comparison: bool = False
    # As in `Search`: by benchmark, the logarithm of the expected ratio, and its spread.
    is_search: bool = False
    expected: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def looks(self) -> list[int]:
        """The numbers of pairs after which the evidence is looked at."""
        if self.expected:
            return list(range(1, self.max_pairs + 1))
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
class Decision:
    """A comparison ends as `guard` (a regression), `no_effect` (a pass) or `inconclusive`."""

    reason: Reason
    # The benchmarks that decided it, and the guard that they broke, if one did.
    named: tuple[str, ...] = ()
    guard: Guard | None = None
    improved: bool = False


@dataclass(frozen=True)
class _Reading:
    """An estimate turned so that a positive `loss` is bad, with the rule's limits on its scale."""

    loss: float
    strict: float
    plain: float
    min_gain: float
    min_loss: float
    worth_finding: float
    clear_gain: float
    max_loss: float

    @classmethod
    def of(
        cls, estimate: Estimate, rule: Rule, questions: int = 1, limit: Amount | None = None
    ) -> "_Reading":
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


def assess(
    rule: Rule, evidence: Mapping[str, Series], unscored: Collection[str], final: bool
) -> Decision | Wanted:
    """Decide, or say what is still open. A final look always decides."""
    series = evidence[rule.metric]
    if rule.is_search:
        return (_expected_or_none if rule.expected else _moved)(rule, series, final)
    sources = series.sources
    scored = [source for source in sources if source not in unscored]
    score = _Reading.of(series.score(scored), rule)
    each = {
        s: _Reading.of(series.estimate(s), rule, len(sources), rule.limits.get(s)) for s in sources
    }
    if rule.limits:
        # The score may lose what its benchmarks may.
        allowed = [each[s].max_loss if s in rule.limits else score.max_loss for s in scored]
        score = replace(score, max_loss=fmean(allowed, [series.weights.get(s, 1) for s in scored]))
    if not all(math.isfinite(reading.loss) for reading in (score, *each.values())):
        return Decision(Reason.INCONCLUSIVE)

    limits = {
        source: min(reading.min_loss, reading.max_loss)
        if source in unscored and not rule.is_comparison and source not in rule.limits
        else reading.max_loss
        for source, reading in each.items()
    }
    regressed = tuple(s for s in sources if each[s].shown_worse_than(limits[s]))
    suspects = {s for s in sources if each[s].leans_worse_than(limits[s])}
    unsafe = suspects | {source for source in sources if each[source].may_regress}
    winners = tuple(source for source in scored if each[source].wins)
    narrow_gain = bool(winners) and not score.shown_worse_than(0) and score.loss < score.min_loss
    improved = score.better or narrow_gain
    broken, unguarded = _check_guards(rule, evidence, final)

    if rule.is_comparison:
        if regressed or score.shown_worse_than(score.max_loss):
            return Decision(Reason.GUARD, regressed)
        if broken:
            return broken
        if score.may_regress:
            unsafe |= set(scored)
        if final:
            return Decision(
                Reason.INCONCLUSIVE if unsafe else Reason.NO_EFFECT,
                tuple(sorted(unsafe)),
                improved=improved,
            )
        if score.may_gain and not improved:
            unsafe |= set(scored)
        return _wanted(rule, unsafe, unguarded) or Decision(Reason.NO_EFFECT, improved=improved)

    neutral = rule.accept_neutral and score.loss + score.plain <= score.min_loss
    if score.worse and not neutral:
        return Decision(Reason.WORSE)
    if regressed:
        return Decision(Reason.GUARD, regressed)
    if broken:
        return broken

    if improved or neutral:
        kept = Decision(
            Reason.IMPROVED if improved else Reason.NEUTRAL,
            () if score.better else winners,
            None,
            improved,
        )
        if final:
            return Decision(Reason.INCONCLUSIVE, tuple(sorted(suspects))) if suspects else kept
        return _wanted(rule, unsafe, unguarded) or kept

    hopeful = {source for source in scored if each[source].may_win}
    undecided = score.may_gain or rule.accept_neutral
    if final:
        promising = any(-each[s].loss - each[s].plain > each[s].clear_gain for s in hopeful)
        return Decision(Reason.INCONCLUSIVE if undecided or promising else Reason.NO_EFFECT)
    # Either way it is discarded, but "no effect" would misname what looks like a real loss.
    looks_worse = score.leans_worse_than(0) and score.loss > 2 * score.min_loss
    if undecided or looks_worse or (winners and score.strict and not score.shown_worse_than(0)):
        return _wanted(rule, set(sources), unguarded)
    return _wanted(rule, hopeful - set(winners) | suspects, {}) or Decision(Reason.NO_EFFECT)


def _moved(rule: Rule, series: Series, final: bool) -> Decision | Wanted:
    """A change need only be shown to be there. That it is above the limit would take longer."""
    each = {s: _Reading.of(series.estimate(s), rule, len(series.sources)) for s in series.sources}
    sizes = {source: replace(reading, loss=abs(reading.loss)) for source, reading in each.items()}
    moved = {s for s, size in sizes.items() if size.worse and size.loss >= size.max_loss}
    unsettled = {source for source, size in sizes.items() if size.may_regress} - moved
    if unsettled and not final:
        return _wanted(rule, unsettled, {})
    if worse := tuple(source for source in each if source in moved and each[source].loss > 0):
        return Decision(Reason.GUARD, worse)
    return Decision(Reason.INCONCLUSIVE if unsettled else Reason.NO_EFFECT)


def _expected_or_none(rule: Rule, series: Series, final: bool) -> Decision | Wanted:
    """Wald's sequential test between the two. A large change takes one pair."""
    known = [source for source in series.sources if source in rule.expected]
    if not known:
        return Decision(Reason.INCONCLUSIVE)
    found = [series.estimate(source) for source in known]
    step = fmean(rule.expected[source][0] for source in known)
    spread = max(
        fmean(rule.expected[source][1] for source in known),
        fmean(each.spread if math.isfinite(each.spread) else 0.0 for each in found),
        _LEAST_SPREAD if len(series.rounds) > 1 else _LEAST_SPREAD_OF_ONE,
    )
    past_half = fmean(each.difference for each in found) - step / 2
    odds = min(each.pairs for each in found) * past_half * step / spread**2
    if abs(odds) < _CLEAR_ODDS and not final:
        return _wanted(rule, set(known), {})
    return Decision(Reason.GUARD if odds > 0 else Reason.NO_EFFECT)


def _wanted(rule: Rule, sources: set[str], unguarded: Wanted) -> Wanted:
    wanted = unguarded | {rule.metric: sources | unguarded.get(rule.metric, set())}
    return {metric: found for metric, found in wanted.items() if found}


def _check_guards(
    rule: Rule, evidence: Mapping[str, Series], final: bool
) -> tuple[Decision | None, Wanted]:
    unsettled: Wanted = {}
    for guard in rule.guards:
        series = evidence[guard.metric]
        sources, broken = series.sources, []
        for source in sources:
            allowed = [(_allowed(guard, old), new) for old, new in series.pairs(source)]
            estimate = Estimate.of(allowed, logarithmic=False)
            excess = estimate.difference if guard.is_upper else -estimate.difference
            excess -= abs(estimate.base) * 1e-12
            # With no more evidence to come, a limit that looks broken is not waved through.
            sure = not final or rule.is_comparison
            if excess > (rule.margin(estimate, len(sources)) if sure else 0):
                broken.append(source)
            elif excess + estimate.margin(PLAIN_ERROR_RATE) > 0:
                unsettled.setdefault(guard.metric, set()).add(source)
        if broken:
            return Decision(Reason.GUARD, tuple(broken), guard), {}
    return None, unsettled


def _allowed(guard: Guard, base: float) -> float:
    return base + abs(base) * guard.limit.value if guard.limit.relative else guard.limit.value
