"""Why a verdict is what it is, and which setting bears on it."""

import math

from pytest_autoresearch.model.job import Job, Purpose
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import TIME, Settings
from pytest_autoresearch.stats.evidence import Estimate
from pytest_autoresearch.stats.rule import Decision
from pytest_autoresearch.stats.sampling import Findings
from pytest_autoresearch.text import change, count, quantity, short, some


def explain(findings: Findings, job: Job, with_cause: bool = True) -> str:
    settings, decision = job.rules.settings, findings.decision
    if not decision and job.purpose != Purpose.BASELINE:
        return "Warning: nothing was compared, because no benchmark runs on both sides."
    score = findings.evidence[settings.metric].score(findings.scored)
    # A time is told on the scale of the session's series, as the log and METRIC have it.
    recorded = (
        job.recorded.metric if job.recorded and decision and settings.metric == TIME else None
    )
    scale = recorded / score.base if recorded else 1.0
    now = quantity(score.candidate * scale, settings.unit)
    if not decision:
        return f"{settings.metric} is {now} over {count(len(findings.scored), 'benchmark')}."
    by = change(score.ratio) if score.ratio else f"{score.difference:+.4g}"
    sentences = [
        f"{settings.metric} went from {quantity(score.base * scale, settings.unit)} to {now} "
        f"({by}) over {count(findings.pairs, 'pair')}.",
        _cause(decision, findings, score, settings) if with_cause else "",
    ]
    if findings.by_totals:
        names = some(sorted(findings.by_totals))
        sentences.append(f"Rare slow calls count here: {names} was judged on totals.")
    if findings.rule.max_pairs == 1:
        sentences.append("It is one sample, and so unconfirmed.")
    return " ".join(filter(None, sentences))


def memo_notes(findings: Findings) -> list[str]:
    if not findings.plan.new_memos:
        return []
    fact = f"In {some(findings.plan.new_memos)}, {_memos(findings)} remembers the input of a call"
    if findings.forgotten:
        return [f"{fact}, so it was emptied before each one that was timed."]
    return [f"{fact}. Repeated calls find it cached, so they overstate any gain."]


def limit_notes(findings: Findings, settings: Settings) -> list[str]:
    """A pull request can give a benchmark any limit, so a reviewer is told where one mattered."""
    series, is_up = findings.evidence.get(settings.metric), settings.direction == "lower"
    spared = []
    for test, limit in findings.rule.limits.items():
        if (
            series
            and findings.decision
            and series.pairs(test)
            and test not in findings.decision.named
        ):
            estimate = series.estimate(test)
            loss = estimate.difference if is_up else -estimate.difference
            if loss > estimate.size_of(settings.max_regression, rise=is_up):
                spared.append(f"{short(test, 120)} ({limit})")
    return (
        [f"Worse than autoresearch_max_regression, but held to a marker's own: {some(spared)}."]
        if spared
        else []
    )


def _memos(findings: Findings) -> str:
    names = dict.fromkeys(name for found in findings.plan.new_memos.values() for name in found)
    return some(f"`{name}`" for name in names)


def _cause(decision: Decision, findings: Findings, score: Estimate, settings: Settings) -> str:
    names, is_comparison = some(decision.named), findings.rule.is_comparison
    too_much = f"by more than autoresearch_max_regression ({settings.max_regression})"
    if own := [findings.rule.limits[t] for t in decision.named[:1] if t in findings.rule.limits]:
        too_much = f"by more than its marker's max_regression ({own[0]})"
    match decision.reason:
        case Reason.IMPROVED if names:
            return f"{names} is clearly better, and nothing is worse."
        case Reason.NEUTRAL:
            return f"That is no worse than autoresearch_min_effect ({settings.min_effect})."
        case Reason.NO_EFFECT if is_comparison:
            return f"Nothing got worse {too_much}."
        case Reason.NO_EFFECT:
            return f"No gain of autoresearch_min_effect ({settings.min_effect}) was shown."
        case Reason.GUARD if decision.guard:
            return f"{names} breaks the guard `{decision.guard.text}`."
        case Reason.GUARD if not own and findings.plan.guards.intersection(decision.named):
            return f"{names} got worse, which a guard benchmark must not."
        case Reason.GUARD:
            return f"{names or 'The score'} got worse {too_much}."
        case Reason.CACHED if findings.forgotten:
            return (
                f"In {names} the gain comes from {_memos(findings)}, which remembers the "
                "benchmark's own input: emptied before each call, it shows none. If that is the "
                "goal, set autoresearch_allow_caching."
            )
        case Reason.CACHED:
            return (
                f"In {names} only repeated calls got faster, not the first: the answer is "
                "remembered. If that is the goal, set autoresearch_allow_caching."
            )
        case Reason.INCONCLUSIVE:
            setting = "autoresearch_max_time" if findings.out_of_time else "autoresearch_max_pairs"
            margin = findings.rule.margin(score)
            visible = f"{math.expm1(min(margin, 50)):.1%}" if score.logarithmic else f"{margin:.3g}"
            return (
                f"It is still open{f' whether {names} got worse' if names else ''}: the smallest "
                f"change that could have been seen is {visible}. Raise {setting} to see more."
                + (" An open comparison passes." if is_comparison else "")
            )
    return ""
