"""What was measured, and whether it is a gain, in words."""

import math

from pytest_autoresearch.model.job import ComparisonJob
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.referee import policy
from pytest_autoresearch.stats.evidence import Estimate
from pytest_autoresearch.stats.rule import PLAIN_ERROR_RATE, Decision
from pytest_autoresearch.stats.sampling import Findings
from pytest_autoresearch.text import change, count, quantity, some

_WIDEST_FACTOR = 10
NOTHING_IN_COMMON = "Warning: nothing was compared, because no benchmark runs on both sides."


def value_alone(findings: Findings, settings: Settings) -> str:
    now = quantity(
        findings.evidence[settings.metric].score(findings.scored).candidate, settings.unit
    )
    if spread := findings.spread_over_seeds:
        noise = quantity(float(f"{spread:.2g}"), settings.unit)
        return f"{settings.metric} is {now} ± {noise} over {count(findings.pairs, 'seed')}."
    return f"{settings.metric} is {now} over {count(len(findings.scored), 'benchmark')}."


def headline(findings: Findings, job: ComparisonJob, noun: str = "pair") -> str:
    settings, decision = job.rules.settings, findings.decision
    if not decision:
        return NOTHING_IN_COMMON
    score = findings.evidence[settings.metric].score(findings.scored)
    before, now = (quantity(value, settings.unit) for value in (score.base, score.candidate))
    sentences = [
        f"{settings.metric} went from {before} to {now} ({amount(score)}) over "
        f"{count(findings.pairs, noun)}."
    ]
    if policy.seeks_gain(job):
        sentences.append(_gain(decision, findings, score, settings))
    if findings.by_totals:
        names = some(sorted(findings.by_totals))
        sentences.append(f"Rare slow calls count here: {names} was judged on totals.")
    if findings.rule.max_pairs == 1:
        sentences.append("It is one sample, and so unconfirmed.")
    return " ".join(filter(None, sentences))


def carried_over(findings: Findings) -> list[str]:
    """What the guard benchmarks, which no one had reason to tune for, show of a gain."""
    series = findings.evidence[findings.rule.metric]
    guards = findings.plan.guards.intersection(series.sources)
    if not (guards and findings.decision and findings.decision.improved):
        return []
    gain, held_out = series.score(findings.scored), series.score(guards)
    share = held_out.difference / gain.difference if gain.difference else 0
    if share <= 0 or abs(held_out.difference) <= held_out.margin(PLAIN_ERROR_RATE):
        return [f"On the guards it is {amount(held_out)}: no gain is shown to carry over."]
    if held_out.ratio and gain.ratio:
        share = (held_out.ratio - 1) / (gain.ratio - 1)
    part = "all" if share >= 1 else f"{share:.0%}"
    return [f"On the guards it is {amount(held_out)}: {part} of the gain carries over."]


def amount(estimate: Estimate) -> str:
    return change(estimate.ratio) if estimate.ratio else f"{estimate.difference:+.4g}"


def how_to_see_more(findings: Findings) -> str:
    setting = "autoresearch_max_time" if findings.out_of_time else "autoresearch_max_pairs"
    return f"Raise {setting} to see more."


def _gain(decision: Decision, findings: Findings, score: Estimate, settings: Settings) -> str:
    match decision.reason:
        case Reason.IMPROVED if decision.named:
            return f"{some(decision.named)} is clearly better."
        case Reason.NEUTRAL:
            return f"That is no worse than autoresearch_min_effect ({settings.min_effect})."
        case Reason.NO_EFFECT:
            return f"No gain of autoresearch_min_effect ({settings.min_effect}) was shown."
        case Reason.INCONCLUSIVE:
            margin = findings.rule.margin(score)
            if score.logarithmic and margin > math.log(_WIDEST_FACTOR):
                return f"It is too noisy so far to show any change. {how_to_see_more(findings)}"
            visible = f"{math.expm1(margin):.1%}" if score.logarithmic else f"{margin:.3g}"
            return (
                "It is still open: the smallest change that could have been seen is "
                f"{visible}. {how_to_see_more(findings)}"
            )
    return ""
