"""Every view's account of what was checked, made from the logged results."""

from collections.abc import Sequence

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.text import count, some

Results = Sequence[CheckResult]

# What a pass shows, and what the check is about.
_WORDS = {
    Check.GATE: ("the tests passed", "the tests"),
    Check.NAMES: ("no name was left undefined", "undefined names"),
    Check.DEPENDENCIES: ("each side had the versions that it pins", "the pinned versions"),
    Check.ANSWERS: ("the benchmarks' answers were the base's", "the answers"),
    Check.OTHER_INPUTS: ("other inputs had the base's answers too", "other inputs"),
    Check.COVERAGE: ("a test or an answer depends on the change", "a test of the change"),
    Check.LIMITS: ("no benchmark lost more than its limit", "the limit on losses"),
    Check.GUARDS: ("the guards held", "the guards"),
    Check.CACHING: ("no cache of the input made the gain", "caching"),
    Check.MOVED_COSTS: ("no cost was moved out of the call", "moved costs"),
    Check.DRIFT: ("the losses since the baseline are within the limits", "losses that add up"),
    Check.VETO: ("no hook objected", "the veto hook"),
}


def of_one(results: Results) -> str:
    return of_each([results]) if results else ""


def of_each(verdicts: Sequence[Results]) -> str:
    """Only what holds for every one is claimed. An early release's keep logged no results."""
    everything = [each for results in verdicts for each in results or ()]
    shown = [
        _shown(check, everything, is_single=len(verdicts) == 1)
        for check in _WORDS
        if verdicts and all(_has_passed(check, results) for results in verdicts)
    ]
    parts = {
        "Checked": shown,
        "Failed": _topics(everything, Outcome.FAILED),
        "Not checked": _topics(everything, Outcome.NOT_DONE),
    }
    sentences = [f"{title}: {'; '.join(found)}." for title, found in parts.items() if found]
    if not all(verdicts):
        sentences.append("What else was checked is not in the log.")
    return " ".join(sentences)


def _has_passed(check: Check, results: Results) -> bool:
    if not results:
        return check == Check.GATE  # No release has kept without it.
    return any((each.check, each.outcome) == (check, Outcome.PASSED) for each in results)


def _shown(check: Check, everything: Results, is_single: bool) -> str:
    words, own = _WORDS[check][0], [each for each in everything if each.check == check]
    passed = [each for each in own if each.outcome == Outcome.PASSED]
    if is_single and passed and check == Check.GATE:
        commands = [f"`{line}`" for line in passed[0].subjects]
        words = f"{some([count(passed[0].count, 'test'), *commands], 10)} passed"
    if is_single and passed and check == Check.OTHER_INPUTS:
        words = f"{count(passed[0].count, 'other input')} had the base's answer too"
    if is_single and check == Check.GUARDS:
        return f"{some((f'`{line}`' for each in passed for line in each.subjects), 10)} held"
    return words if len(passed) == len(own) else f"{words}, except as follows"


def _topics(everything: Results, outcome: Outcome) -> list[str]:
    subjects: dict[Check, dict[str, None]] = {}
    for each in everything:
        if each.outcome == outcome:
            subjects.setdefault(each.check, {}).update(dict.fromkeys(each.subjects))
    return [
        _WORDS[check][1] + (f" ({some(names)})" if names else "")
        for check, names in subjects.items()
    ]
