"""When to stop measuring: one rule for each question that a job can ask."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason
from pytest_autoresearch.model.samples import Wanted
from pytest_autoresearch.model.settings import Guard
from pytest_autoresearch.stats.evidence import SCORE, Estimate, Series
from pytest_autoresearch.stats.rule import (
    PLAIN_ERROR_RATE,
    SERIOUS,
    Decision,
    Evidence,
    Reading,
    Rule,
)

# An expected change is taken to be there, or not, at these log-odds, and with at least this spread.
_CLEAR_ODDS, _LEAST_SPREAD = 7, 0.02
# Now and then one pair is far off, and alone it cannot show that.
_LEAST_SPREAD_OF_ONE = 0.04
# No gain is hidden behind a loss of this logarithm in one pair, or of half of it in each of two.
_PLAIN_LOSS = 0.4
# With fewer standard errors than this, giving up early would cost small gains their chance.
_EARLY_ERRORS = 2.5
# A quoted interval reaches at most this share of the gain to either side, and ten points.
_QUOTED_SHARE = 0.25


@dataclass(frozen=True)
class GainRule(Rule):
    """Is it worth keeping? Every limit has to be shown to hold."""

    accept_neutral: bool = False

    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        look, guards = _Look(self, evidence, unscored), _Guards(self, evidence)
        score, each = look.score, look.each
        if not look.is_finite:
            return Decision(Reason.INCONCLUSIVE)
        # A guard benchmark may lose next to nothing.
        limits = {
            source: min(reading.min_loss, reading.max_loss)
            if source in unscored and source not in self.limits
            else reading.max_loss
            for source, reading in each.items()
        }
        neutral = self.accept_neutral and score.loss + score.plain <= score.min_loss
        if score.worse and not neutral:
            return Decision(Reason.WORSE)
        if regressed := tuple(s for s in each if each[s].shown_worse_than(limits[s])):
            return Decision(Reason.GUARD, regressed)
        if guards.broken:
            return guards.broken

        suspects = {source for source in each if each[source].leans_worse_than(limits[source])}
        if look.improved or neutral:
            unsafe = suspects | look.may_regress
            if not final and (wanted := _wanted(self, unsafe, guards.wanted)):
                return wanted
            return Decision(
                Reason.IMPROVED if look.improved else Reason.NEUTRAL,
                () if score.better else look.winners,
                improved=look.improved,
                open_limits=tuple(sorted(unsafe)),
                open_guards=tuple(guards.open),
            )

        hopeful = {source for source in look.scored if each[source].may_win}
        undecided = score.may_gain or self.accept_neutral
        if final:
            promising = any(-each[s].loss - each[s].plain > each[s].clear_gain for s in hopeful)
            return Decision(Reason.INCONCLUSIVE if undecided or promising else Reason.NO_EFFECT)
        # Either way it is discarded, but "no effect" would misname what looks like a real loss.
        looks_worse = score.leans_worse_than(0) and score.loss > 2 * score.min_loss
        has_winners = look.winners and score.strict and not score.shown_worse_than(0)
        if undecided or looks_worse or has_winners:
            return _wanted(self, set(each), guards.wanted)
        still_open = hopeful - set(look.winners) | suspects
        return _wanted(self, still_open, {}) or Decision(Reason.NO_EFFECT)

    def early_discard(self, evidence: Evidence, unscored: Collection[str]) -> Decision | None:
        """From the first pairs. It commits nothing, and so needs no proof."""
        series, look = evidence[self.metric], _Look(self, evidence, unscored)
        losses = [math.log(new / old) for old, new in series.score_pairs(look.scored)]
        if not self.higher_is_better and min(losses) > _PLAIN_LOSS / len(losses):
            return Decision(Reason.WORSE)
        if len(losses) < 2:
            return None
        found = self.assess(evidence, unscored, final=False)
        if isinstance(found, Decision) and found.reason in (Reason.WORSE, Reason.GUARD):
            return found
        if not (expected := (series.spreads or {}).get(SCORE)):
            return None
        # The session's spread stands in for the degrees of freedom that so few pairs lack.
        spread = max(expected, series.score(look.scored).own_spread)
        most_gain = _EARLY_ERRORS * spread / math.sqrt(len(losses)) - look.score.loss
        is_level = all(abs(each.loss) < each.max_loss / 2 for each in look.each.values())
        return (
            Decision(Reason.NO_EFFECT)
            if is_level and most_gain < look.score.worth_finding
            else None
        )

    def looks_like_a_gain(self, evidence: Evidence, unscored: Collection[str], times: int) -> bool:
        """Whether the estimate is so many `times` what a keep takes."""
        look = _Look(self, evidence, unscored)
        has_a_winner = any(
            -look.each[s].loss > times * look.each[s].clear_gain for s in look.scored
        )
        return has_a_winner or -look.score.loss >= times * look.score.min_gain * (1 - 1e-9)

    def needs_proof(self, decision: Decision) -> bool:
        return decision.reason in KEPT_FOR

    def needs_totals(self, decision: Decision) -> bool:
        return decision.is_keep

    def foresees_totals(self, score: Estimate) -> bool:
        return score.difference + (score.margin(0.05) if score.pairs > 2 else 0.05) < -0.02

    def claimed_gains(self, series: Series, scored: Collection[str]) -> set[str]:
        gains = {test: -series.estimate(test).difference for test in scored}
        largest = max(gains.values())
        claimed = {t for t, gain in gains.items() if self.accept_neutral or gain > largest / 8}
        if self.accept_neutral or fmean(gains.values()) > largest / 8:
            return claimed
        # Beside a few winners, some of the many others lead by chance, as no stretch would.
        return {t for t in claimed if gains[t] >= min(largest / 2, 4 * series.estimate(t).spread)}


@dataclass(frozen=True)
class LossRule(Rule):
    """Is anything worse? A limit that stays open counts only where the figures are alarming."""

    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        look, guards = _Look(self, evidence, unscored), _Guards(self, evidence)
        score, each = look.score, look.each
        if not look.is_finite:
            return Decision(Reason.INCONCLUSIVE, open_limits=tuple(each))
        regressed = tuple(s for s in each if each[s].shown_worse_than(each[s].max_loss))
        if regressed or score.shown_worse_than(score.max_loss):
            return Decision(Reason.GUARD, regressed)
        if guards.broken:
            return guards.broken

        unsafe, alarming = look.may_regress, {s for s in each if each[s].is_alarming}
        if score.may_regress and score.loss > score.max_loss:
            unsafe |= set(look.scored)
        if score.leans_worse_than(score.max_loss):
            alarming |= set(look.scored)
        if final:
            return Decision(
                Reason.INCONCLUSIVE if unsafe or guards.open else Reason.NO_EFFECT,
                improved=look.improved,
                open_limits=tuple(sorted(unsafe)),
                open_guards=tuple(guards.open),
                tolerated=frozenset({*unsafe, *guards.open} - alarming - guards.alarming),
            )
        # Whether there is a gain can wait until no loss is open.
        if wanted := _wanted(self, unsafe, guards.wanted):
            return wanted
        if score.may_gain and not look.improved:
            return _wanted(self, set(look.scored), {})
        return Decision(Reason.NO_EFFECT, improved=look.improved)

    def needs_totals(self, decision: Decision) -> bool:
        return decision.reason != Reason.GUARD and decision.is_settled

    def foresees_totals(self, score: Estimate) -> bool:
        return True


@dataclass(frozen=True)
class QuoteRule(LossRule):
    """The same, and a gain is measured until its interval is narrow enough to quote."""

    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        found = super().assess(evidence, unscored, final)
        if not (isinstance(found, Decision) and found.improved):
            return found
        look = _Look(self, evidence, unscored)
        if look.score.better or look.score.loss < -look.score.clear_gain:
            wide = set(look.scored) if _is_too_wide(look.score) else set()
        else:
            wide = {source for source in look.winners if _is_too_wide(look.each[source])}
        return found if final or not wide else _wanted(self, wide, {})


def _is_too_wide(gain: Reading) -> bool:
    return gain.strict > min(-gain.loss * _QUOTED_SHARE, gain.serious)


@dataclass(frozen=True)
class MoveRule(Rule):
    """Which benchmarks moved, up or down? That a change is above the limit would take longer."""

    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        series = evidence[self.metric]
        sources = series.sources
        each = {s: Reading.of(series.estimate(s), self, len(sources)) for s in sources}
        sizes = {s: replace(reading, loss=abs(reading.loss)) for s, reading in each.items()}
        moved = {s for s, size in sizes.items() if size.worse and size.loss >= size.max_loss}
        unsettled = {source for source, size in sizes.items() if size.may_regress} - moved
        if unsettled and not final:
            return _wanted(self, unsettled, {})
        if worse := tuple(source for source in each if source in moved and each[source].loss > 0):
            return Decision(Reason.GUARD, worse)
        return Decision(Reason.INCONCLUSIVE if unsettled else Reason.NO_EFFECT)


@dataclass(frozen=True)
class ExpectedRule(Rule):
    """Is it nearer to a known change than to none? By Wald's test, a large one takes one pair."""

    # By benchmark, the logarithm of the expected ratio, and its spread.
    expected: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def looks(self) -> list[int]:
        return list(range(1, self.max_pairs + 1))

    def assess(
        self, evidence: Evidence, unscored: Collection[str], final: bool
    ) -> Decision | Wanted:
        series = evidence[self.metric]
        known = [source for source in series.sources if source in self.expected]
        if not known:
            return Decision(Reason.INCONCLUSIVE)
        found = [series.estimate(source) for source in known]
        step = fmean(self.expected[source][0] for source in known)
        spread = max(
            fmean(self.expected[source][1] for source in known),
            fmean(each.spread if math.isfinite(each.spread) else 0.0 for each in found),
            _LEAST_SPREAD if len(series.rounds) > 1 else _LEAST_SPREAD_OF_ONE,
        )
        past_half = fmean(each.difference for each in found) - step / 2
        odds = min(each.pairs for each in found) * past_half * step / spread**2
        if abs(odds) < _CLEAR_ODDS and not final:
            return _wanted(self, set(known), {})
        return Decision(Reason.GUARD if odds > 0 else Reason.NO_EFFECT)


class _Look:
    """The metric's evidence at one look, for the score and for each benchmark."""

    def __init__(self, rule: Rule, evidence: Evidence, unscored: Collection[str]) -> None:
        series = evidence[rule.metric]
        sources = series.sources
        self.scored = scored = [source for source in sources if source not in unscored]
        self.each = each = {
            s: Reading.of(series.estimate(s), rule, len(sources), rule.limits.get(s))
            for s in sources
        }
        score = Reading.of(series.score(scored), rule)
        if rule.limits:
            # The score may lose what its benchmarks may.
            allowed = [each[s].max_loss if s in rule.limits else score.max_loss for s in scored]
            weights = [series.weights.get(s, 1) for s in scored]
            score = replace(score, max_loss=fmean(allowed, weights))
        self.score = score
        self.is_finite = all(math.isfinite(reading.loss) for reading in (score, *each.values()))
        self.may_regress = {source for source in sources if each[source].may_regress}
        self.winners = tuple(source for source in scored if each[source].wins)
        is_no_worse = not score.shown_worse_than(0) and score.loss < score.min_loss
        self.improved = score.better or (bool(self.winners) and is_no_worse)


class _Guards:
    """The evidence on the guards at one look. Each is known by its text."""

    def __init__(self, rule: Rule, evidence: Evidence) -> None:
        self.broken: Decision | None = None
        self.wanted: Wanted = {}
        self.open: dict[str, None] = {}
        self.alarming: set[str] = set()
        for guard in rule.guards:
            series = evidence[guard.metric]
            sources, broken = series.sources, []
            for source in sources:
                allowed = [(_allowed(guard, old), new) for old, new in series.pairs(source)]
                estimate = Estimate.of(allowed, logarithmic=False)
                excess = estimate.difference if guard.is_upper else -estimate.difference
                excess -= abs(estimate.base) * 1e-12
                plain = estimate.margin(PLAIN_ERROR_RATE)
                if excess > rule.margin(estimate, len(sources)):
                    broken.append(source)
                elif excess + plain > 0:
                    self.wanted.setdefault(guard.metric, set()).add(source)
                    self.open[guard.text] = None
                    if excess > min(plain, estimate.size_of(SERIOUS, rise=True)):
                        self.alarming.add(guard.text)
            if broken:
                self.broken = Decision(Reason.GUARD, tuple(broken), guard)
                return


def _allowed(guard: Guard, base: float) -> float:
    return base + abs(base) * guard.limit.value if guard.limit.relative else guard.limit.value


def _wanted(rule: Rule, sources: set[str], unguarded: Wanted) -> Wanted:
    wanted = unguarded | {rule.metric: sources | unguarded.get(rule.metric, set())}
    return {metric: found for metric, found in wanted.items() if found}
