"""Turn the findings of the sampling loop into the figures of a verdict."""

import math
from typing import Any

from msgspec import structs

from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import MEMORY
from pytest_autoresearch.model.verdict import Change, Measurement, Row
from pytest_autoresearch.stats.evidence import Estimate, Series
from pytest_autoresearch.stats.rule import Rule
from pytest_autoresearch.stats.sampling import Findings


def measurement(findings: Findings, recorded: float | None) -> Measurement:
    rule, plan, decision = findings.rule, findings.plan, findings.decision
    if not findings.scored:
        return Measurement(metric=0, pairs=0, new=plan.new, removed=plan.removed)
    series = findings.evidence[rule.metric]
    score, guards = series.score(findings.scored), plan.guards
    value = rule.in_series(score, recorded)

    def change(estimate: Estimate) -> dict[str, Any]:
        return structs.asdict(_change(estimate, rule)) if decision else {}

    table = {}
    for source in series.sources:
        estimate = series.estimate(source)
        table[source] = Row(
            base=_value(estimate.base, series) if decision else None,
            candidate=_value(estimate.candidate, series),
            pairs=estimate.pairs if decision else None,
            role="guard" if source in guards else None,
            **change(estimate),
        )
    others = {
        metric: _value(each.score(each.rounds[0]).candidate, each)
        for metric, each in findings.evidence.items()
        if metric != rule.metric
    }
    is_by_one = (
        decision and decision.reason in (Reason.GUARD, Reason.IMPROVED) and not decision.guard
    )
    named = decision.named if decision and is_by_one and len(table) > 1 else ()
    is_single = rule.max_pairs == 1
    # Of one commit, the spread that a pair would have if its sides had nothing in common.
    unpaired: dict[str, Any] = (
        {} if decision else {"spread": _rounded(2**0.5 * findings.spread_over_seeds or None, 2)}
    )
    return Measurement(
        metric=_value(value, series),
        score=_value(score.candidate, series),
        metrics={metric: value for metric, value in others.items() if value is not None},
        pairs=findings.pairs,
        unconfirmed=is_single and decision is not None,
        seed=findings.seed if is_single else None,
        values={
            metric: {source: each.estimate(source).candidate for source in each.sources}
            for metric, each in findings.evidence.items()
            if is_single and metric in plan.wanted
        },
        benchmarks=table,
        decided_by=max(named, key=lambda t: abs(series.estimate(t).difference), default=None),
        measured=plan.benchmarks,
        seconds={test: [t.typical[-1] for t in each] for test, each in findings.timings.items()},
        new=plan.new,
        removed=plan.removed,
        newly_loaded=sorted(findings.newly_loaded),
        is_open=decision is not None and decision.reason == Reason.INCONCLUSIVE,
        improved=decision is not None and decision.improved,
        **change(score) | unpaired,
    )


def _change(estimate: Estimate, rule: Rule) -> Change:
    margin = rule.margin(estimate) if estimate.pairs > 1 or estimate.noise else math.inf
    low, high = estimate.difference - margin, estimate.difference + margin
    interval = _ends(estimate.as_ratio(low), estimate.as_ratio(high))
    # One that has room for a hundredth and for no change says nothing.
    is_void = interval is not None and low < 0 < high and interval[0] < interval[1] / 100
    return Change(
        ratio=_rounded(estimate.ratio),
        interval=interval if math.isfinite(margin) and not is_void else None,
        delta=None if estimate.logarithmic else _rounded(estimate.difference),
        delta_interval=None if estimate.logarithmic else _ends(low, high),
        spread=_rounded(estimate.spread or None, 2) if rule.metric != MEMORY else None,
    )


def _ends(low: float | None, high: float | None) -> tuple[float, float] | None:
    low, high = _rounded(low), _rounded(high)
    return None if low is None or high is None else (low, high)


def _value(value: float, series: Series) -> float | None:
    return _rounded(value, 6 if series.logarithmic else 12)


def _rounded(value: float | None, digits: int = 6) -> float | None:
    """Whole numbers, such as sizes, keep every digit."""
    if value is None or not math.isfinite(value):
        return None
    return value if value == round(value) else float(f"{value:.{digits}g}")
