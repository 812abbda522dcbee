"""Whether each benchmark stayed within its limit, and each guard held."""

from collections.abc import Iterator

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.referee.explanation import amount, how_to_see_more
from pytest_autoresearch.stats.rule import Decision
from pytest_autoresearch.stats.sampling import Findings
from pytest_autoresearch.stats.stopping import LossRule
from pytest_autoresearch.text import short, some

TOLERATED = " No serious loss is likely, so that passes."


def check(findings: Findings, settings: Settings) -> list[CheckResult]:
    if not (decision := findings.decision):
        return []
    if decision.reason == Reason.GUARD:
        return [_broken(decision, findings, settings)]
    # A candidate that shows no gain is given up before its limits are settled.
    if decision.reason not in KEPT_FOR and not isinstance(findings.rule, LossRule):
        return []
    results = list(_not_settled(decision, findings))
    if set(findings.evidence[settings.metric].sources).difference(decision.open_limits):
        results.append(CheckResult(Check.LIMITS, Outcome.PASSED, _spared(findings, settings)))
    guards = findings.rule.guards
    if new := [each.text for each in settings.guards if each not in guards]:
        evidence = f"Only one side reports the metric of {some(f'`{text}`' for text in new)}."
        results.append(CheckResult(Check.GUARDS, Outcome.NOT_DONE, evidence, new, waived=True))
    if held := [each.text for each in guards if each.text not in decision.open_guards]:
        results.append(CheckResult(Check.GUARDS, Outcome.PASSED, subjects=held))
    return results


def _broken(decision: Decision, findings: Findings, settings: Settings) -> CheckResult:
    names, own = some(decision.named), findings.rule.limits.get(next(iter(decision.named), ""))
    if guard := decision.guard:
        evidence = f"{names} breaks the guard `{guard.text}`."
        return CheckResult(Check.GUARDS, Outcome.FAILED, evidence, [guard.text])
    limit = f"autoresearch_max_regression ({settings.max_regression})"
    if own:
        limit = f"its marker's max_regression ({own})"
    evidence = f"{names or 'The score'} got worse by more than {limit}."
    if not own and findings.plan.guards.intersection(decision.named):
        evidence = f"{names} got worse, which a guard benchmark must not."
    return CheckResult(Check.LIMITS, Outcome.FAILED, evidence, list(decision.named))


def _not_settled(decision: Decision, findings: Findings) -> Iterator[CheckResult]:
    series, more = findings.evidence[findings.rule.metric], how_to_see_more(findings)
    sign = 1 if findings.rule.higher_is_better else -1
    worst_first = sorted(decision.open_limits, key=lambda t: sign * series.estimate(t).difference)
    for waived in (False, True):
        more = more + TOLERATED if waived else more
        if tests := [test for test in worst_first if (test in decision.tolerated) == waived]:
            names = some(f"{short(test, 120)} ({amount(series.estimate(test))})" for test in tests)
            evidence = f"It is still open whether {names} got worse than the limit allows. {more}"
            yield CheckResult(Check.LIMITS, Outcome.NOT_DONE, evidence, tests, waived)
        if guards := [g for g in decision.open_guards if (g in decision.tolerated) == waived]:
            names = some(f"`{guard}`" for guard in guards)
            evidence = f"It is still open whether the guard {names} holds. {more}"
            yield CheckResult(Check.GUARDS, Outcome.NOT_DONE, evidence, guards, waived)


def _spared(findings: Findings, settings: Settings) -> str:
    """A pull request can give a benchmark any limit, so a reviewer is told where one mattered."""
    series, is_up = findings.evidence[settings.metric], settings.direction == "lower"
    spared = []
    for test, limit in findings.rule.limits.items():
        if series.pairs(test):
            estimate = series.estimate(test)
            loss = estimate.difference if is_up else -estimate.difference
            if loss > estimate.size_of(settings.max_regression, rise=is_up):
                spared.append(f"{short(test, 120)} ({limit})")
    if not spared:
        return ""
    return f"Worse than autoresearch_max_regression, but held to a marker's own: {some(spared)}."
