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
    Check.SAME_TESTS: ("the tests ran all that they did before", "what the tests run"),
    Check.LIMITS: ("no benchmark lost more than its limit", "the limit on losses"),
    Check.GUARDS: ("the guards held", "the guards"),
    Check.CACHING: ("no cache of the input made the gain", "caching"),
    Check.MOVED_COSTS: ("no cost was moved out of the call", "moved costs"),
    Check.DRIFT: ("the losses since the baseline are within the limits", "losses that add up"),
    Check.VETO: ("no hook objected", "the veto hook"),
}


def of_one(results: Results) -> str:
    return of_each([results]) if results else ""


def in_brief(results: Results) -> str:
    """For under a verdict: what shows that the change is right, and every gap in that."""
    passed = {each.check: each for each in results if each.outcome == Outcome.PASSED}
    gate, others, lines = map(passed.get, (Check.GATE, Check.OTHER_INPUTS, Check.COVERAGE))
    parts = [count(gate.count, "test")] if gate and gate.count else []
    parts += [count(len(gate.subjects), "command")] if gate and gate.subjects else []
    unread = [r for r in results if (r.check, r.outcome) == (Check.ANSWERS, Outcome.NOT_DONE)]
    if Check.ANSWERS in passed:
        number = sum(len(each.subjects) for each in unread)
        parts.append(f"all answers but {number}" if unread else "the answers")
        results = [each for each in results if each not in unread]
    parts += [count(others.count, "other input")] if others else []
    parts += [_WORDS[Check.SAME_TESTS][1]] if Check.SAME_TESTS in passed else []
    sentences = [f"Checked: {', '.join(parts)}."] if parts else []
    by_tests, by_inputs = (each.unreached if each else "" for each in (lines, others))
    if by_tests and by_tests == by_inputs:
        sentences.append(f"None reached {by_tests}.")
    else:
        sentences += [f"No test ran {by_tests}."] if by_tests else []
        sentences += [f"No other input reached {by_inputs}."] if by_inputs else []
    return " ".join([*sentences, *_gaps(results, with_names=False)])


def of_each(verdicts: Sequence[Results]) -> str:
    """Only what holds for every one is claimed. An early release's keep logged no results."""
    everything = [each for results in verdicts for each in results or ()]
    shown = [
        _shown(check, everything, is_single=len(verdicts) == 1)
        for check in _WORDS
        if verdicts and all(_has_passed(check, results) for results in verdicts)
    ]
    sentences = [f"Checked: {'; '.join(shown)}."] if shown else []
    sentences += _gaps(everything)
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


def _gaps(results: Results, with_names: bool = True) -> list[str]:
    titles = {Outcome.FAILED: "Failed", Outcome.NOT_DONE: "Not checked"}
    found = {
        title: _topics(results, outcome, with_names or outcome == Outcome.FAILED)
        for outcome, title in titles.items()
    }
    return [f"{title}: {'; '.join(topics)}." for title, topics in found.items() if topics]


def _topics(everything: Results, outcome: Outcome, with_names: bool) -> list[str]:
    subjects: dict[Check, dict[str, None]] = {}
    for each in everything:
        if each.outcome == outcome:
            subjects.setdefault(each.check, {}).update(dict.fromkeys(each.subjects))
    return [
        _WORDS[check][1] + (f" ({some(names)})" if names and with_names else "")
        for check, names in subjects.items()
    ]
