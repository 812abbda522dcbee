"""Whether the candidate answers as the base does on inputs that nobody wrote."""

import fnmatch
import zlib
from collections.abc import Collection
from dataclasses import replace

from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.job import ComparisonJob, Policy
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.settings import MEMORY, TIME, Answers
from pytest_autoresearch.referee import unrun
from pytest_autoresearch.referee.blame import base_side
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.referee.recording import recording_of
from pytest_autoresearch.text import count
from pytest_autoresearch.variation import search, seeds
from pytest_autoresearch.variation.changes import Changes, changes_between, is_code
from pytest_autoresearch.variation.messages import Prepare
from pytest_autoresearch.variation.runners import CannotStart, Setup
from pytest_autoresearch.worker.lines import lines_in_functions

# A branch is searched once, and then merged.
LONGER_FOR_A_BRANCH = 5
_SWITCH = "Mend that, or set autoresearch_other_inputs = off."


def check(
    job: ComparisonJob, prepared: PreparedJob, tests_passed: Collection[str]
) -> list[CheckResult]:
    settings, repo = job.rules.settings, prepared.resources.repo
    # A metric of the project's own is its account of how right the code has to be.
    is_exact = {TIME, MEMORY}.issuperset(settings.needed_metrics)
    answers = settings.answers or (Answers.SAME if is_exact else Answers.OFF)
    if not settings.other_inputs or answers == Answers.OFF:
        return []
    if not any(map(is_code, prepared.changed)):
        return []
    recording = recording_of(prepared)
    if tests_passed and not recording.tests:
        why = "the tests do not run in a copy of the base while their calls are recorded"
        return [_not_done(f"{why}. {_SWITCH}", waived=False)]
    excluded = [*settings.unvaried, *recording.excused]
    changes = changes_between(repo, job.base, job.candidate, recording.modules)
    since = changes_between(repo, recording.commit, job.base).functions
    recorded = seeds.in_order(
        (seed for seed in recording.seeds if _is_allowed(seed.case, excluded)), changes, since
    )
    saved = [each.case for each in job.counterexamples if _is_allowed(each.case, excluded)]
    outcome = search.Outcome()
    if saved or recorded:
        prepared.resources.progress("trying other inputs")
        # From the change alone, so that judging it again tries the same inputs.
        seed = zlib.crc32(" ".join(change.new.sha for change in prepared.changes).encode())
        seconds = settings.other_inputs * (
            LONGER_FOR_A_BRANCH if job.policy == Policy.FINALIZE else 1
        )
        setups = _setups(prepared, changes, [*saved, *recorded], recording.roots)
        try:
            found = search.Search(setups, changes, settings.tolerance, seed)
            outcome = found.run(saved, recorded, seconds)
        except CannotStart as side:
            why = f"importing the {side} outside pytest crashes or hangs"
            return [_not_done(f"{why}. {_SWITCH}", waived=False)]
    return [_result(outcome, prepared, changes, answers == Answers.NOTE, recording.is_cut)]


def _is_allowed(case: Case, excluded: Collection[str]) -> bool:
    """A class or a module stands for all that is in it."""
    patterns = [each for name in excluded for each in (name, f"{name}.*")]
    return not any(fnmatch.fnmatchcase(f, pattern) for f in case.functions for pattern in patterns)


def _setups(
    prepared: PreparedJob, changes: Changes, cases: list[Case], roots: list[str]
) -> list[Setup]:
    trees = base_side(prepared.sides), prepared.sides.side(CANDIDATE)
    modules = sorted({module for case in cases for module in case.modules})
    aliases = {str(tree.top): "<project>" for tree in trees}
    aliases |= {str(tree.temporary): "<temporary>" for tree in trees}
    setups = []
    for tree, lines in zip(trees, changes.lines, strict=True):
        watched = {str(tree.top / path): numbers for path, numbers in lines.items()}
        isolation = tree.isolation()
        as_in_tests = [*(str(tree.top / root) for root in roots), *isolation.roots]
        prepare = Prepare(replace(isolation, roots=as_in_tests), modules, watched, aliases)
        setups.append(Setup(prepared.resources.children, tree, prepare))
    return setups


def _not_done(why: str, waived: bool = True) -> CheckResult:
    evidence = f"No other inputs were tried, as {why}"
    return CheckResult(Check.OTHER_INPUTS, Outcome.NOT_DONE, evidence, waived=waived)


def _result(
    outcome: search.Outcome, prepared: PreparedJob, changes: Changes, may_differ: bool, is_cut: bool
) -> CheckResult:
    if example := outcome.found:
        function = example.case.functions[-1]
        evidence = (
            f"{example.sentence} If such input is outside that function's contract, set "
            f"autoresearch_unvaried = {function}. Commit that, and record it with "
            "--autoresearch-new-segment."
        )
        told = (Check.OTHER_INPUTS, Outcome.FAILED, evidence, [function], may_differ)
        return CheckResult(*told, counterexample=example)
    cut = " The recording of the tests ended early." if is_cut else ""
    if not outcome.agreed:
        why = "no public call of the tests reaches the change and can be repeated outside them"
        if outcome.stopped:
            why = "the calls that reach the change write, start processes or enter compiled code"
        return _not_done(f"{why}.{cut}")
    evidence = f"{count(outcome.agreed, 'other input')} had the base's answer."
    unreached = _unreached(outcome, prepared, changes)
    if lines := unrun.spelt(unreached):
        evidence += f" None of them reached {lines}."
    files = [path for path in unreached if unreached[path]]
    passed = (Check.OTHER_INPUTS, Outcome.PASSED, evidence + cut, files)
    return CheckResult(*passed, count=outcome.agreed, unreached=lines)


def _unreached(
    outcome: search.Outcome, prepared: PreparedJob, changes: Changes
) -> dict[str, list[int]]:
    top, found = prepared.sides.side(CANDIDATE).top, {}
    by_path = {change.path: change for change in prepared.changes}
    for place, (path, watched) in enumerate(changes.lines[1].items()):
        hunks = unrun.hunks(prepared.resources.repo, by_path[path]) if path in by_path else []
        runnable = lines_in_functions(str(top / path)).intersection(watched)
        # Where lines were only deleted, the one before them stands for the change.
        changed = runnable.intersection(line for hunk in hunks for line in hunk or [hunk.start])
        found[path] = sorted(line for line in changed if (place, line) not in outcome.reached)
    return found
