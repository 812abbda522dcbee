"""Turn what was measured into the fields of a log entry, and into one sentence."""

import math

from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.compare import Outcome
from pytest_autoresearch.settings import Settings
from pytest_autoresearch.text import change, count, quantity, some
from pytest_autoresearch.verdict.evidence import Estimate

NOT_MEASURED: Entry = {"metric": 0, "metrics": {}, "ratio": None, "interval": None, "pairs": 0}


def rounded(value: float | None, digits: int = 6) -> float | None:
    """Whole numbers, such as sizes, keep every digit."""
    if value is None or not math.isfinite(value):
        return None
    return value if value == round(value) else float(f"{value:.{digits}g}")


def _difference(estimate: Estimate, error_rate: float) -> Entry:
    margin = estimate.margin(error_rate)
    ends = (estimate.difference - margin, estimate.difference + margin)
    is_bounded = estimate.pairs > 1 and math.isfinite(margin)
    ratio = rounded(estimate.ratio)
    fields: Entry = {
        "ratio": ratio,
        "interval": [rounded(estimate.as_ratio(e)) for e in ends] if is_bounded and ratio else None,
    }
    if not estimate.logarithmic:
        fields["delta"] = rounded(estimate.difference)
        fields["delta_interval"] = list(map(rounded, ends)) if is_bounded else None
    return fields


def measured(outcome: Outcome) -> Entry:
    """`metric` here is the raw score of the candidate."""
    rule, compared = outcome.rule, outcome.verdict is not None
    if not outcome.scored:
        return dict(NOT_MEASURED)
    series = outcome.evidence[rule.metric]
    digits = 6 if series.logarithmic else 12
    table = {}
    for source in series.sources:
        estimate = series.estimate(source)
        row: Entry = {"base": None, "candidate": rounded(estimate.candidate, digits)}
        if compared:
            row |= {"base": rounded(estimate.base, digits), "pairs": estimate.pairs}
            row |= _difference(estimate, rule.error_rate)
        else:
            row |= {"ratio": None, "interval": None}
        table[source] = row | ({"role": "guard"} if source in outcome.meter.unscored else {})
    score = series.score(outcome.scored)
    others = {
        metric: rounded(each.score(each.rounds[0]).candidate, 12 - 6 * each.logarithmic)
        for metric, each in outcome.evidence.items()
        if metric != rule.metric
    }
    fields = NOT_MEASURED | {"metric": rounded(score.candidate, digits), "pairs": outcome.pairs}
    fields["metrics"] = {metric: value for metric, value in others.items() if value is not None}
    if compared:
        fields |= _difference(score, rule.error_rate)
    if rule.max_pairs == 1:
        # The next single sample is held against these.
        fields["seed"] = outcome.seed
        fields["values"] = {
            metric: {source: each.estimate(source).candidate for source in each.sources}
            for metric, each in outcome.evidence.items()
            if metric in outcome.meter.sources
        }
        fields |= {"unconfirmed": True} if compared else {}
    return fields | {"benchmarks": table}


def explain(outcome: Outcome, settings: Settings) -> str:
    """Why the verdict is what it is, and which setting bears on it."""
    assert outcome.verdict
    verdict, rule, metric = outcome.verdict, outcome.rule, settings.metric
    score = outcome.evidence[metric].score(outcome.scored)
    names, limits = some(verdict.named), settings.pinned()
    by = change(score.ratio) if score.ratio else f"{score.difference:+.4g}"
    moved = (
        f"{metric} went from {quantity(score.base, settings.unit)} "
        f"to {quantity(score.candidate, settings.unit)} ({by}) over {count(outcome.pairs, 'pair')}"
    )
    too_much = f"by more than autoresearch_max_regression ({limits['max_regression']})"
    if verdict.guard:
        broken = f"{names} breaks the guard `{verdict.guard.text}`."
    elif set(verdict.named) & outcome.meter.unscored:
        broken = f"{names} got worse, which a guard benchmark must not."
    else:
        broken = f"{names or 'The score'} got worse {too_much}."
    setting = "autoresearch_max_time" if outcome.out_of_time else "autoresearch_max_pairs"
    margin = score.margin(rule.error_rate)
    visible = f"{math.expm1(min(margin, 50)):.1%}" if score.logarithmic else f"{margin:.3g}"
    still_open = (
        f"It is still open{f' whether {names} got worse' if names else ''}: the smallest change "
        f"that could have been seen is {visible}. Raise {setting} to see more."
    )
    sentence = {
        "improved": f"{names} is clearly better, and nothing is worse." if names else "",
        "neutral": f"That is no worse than autoresearch_min_effect ({limits['min_effect']}).",
        "no_effect": f"No gain of autoresearch_min_effect ({limits['min_effect']}) was shown.",
        "worse": "",
        "guard": broken,
        "regression": broken,
        "cached": f"In {names} only repeated calls got faster, not the first: the answer is "
        "remembered. If that is the goal, set autoresearch_allow_caching.",
        "inconclusive": still_open,
        "open": f"{still_open} An open comparison passes.",
        "pass": f"Nothing got worse {too_much}.",
    }[verdict.reason]
    totals = f"Rare slow calls count here: {some(sorted(outcome.by_totals))} was judged on totals."
    single = "It is one sample, and so unconfirmed."
    parts = (
        f"{moved}.",
        sentence,
        totals * bool(outcome.by_totals),
        single * (rule.max_pairs == 1),
    )
    return " ".join(filter(None, parts))
